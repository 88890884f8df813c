"""Slabs and their sites."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, exists, func, select, update

from storehouse.geometry.structures import Structure
from storehouse.hashing import content_key
from storehouse.records import Site, SlabFacts
from storehouse.store import tables
from storehouse.store.codec import as_json, decode_vectors, encode_geometry, structure_key
from storehouse.store.rows import chunked, find_or_insert, keys_by_id
from storehouse.store.structures import NewStructure

_slabs = tables.slabs
_IS_INGESTED_RESULT = (tables.structures.c.stage == "relaxed") & (tables.structures.c.origin == "ingested")


def slabs_with_formulas(connection: Connection, formulas: Iterable[str]) -> list[Row[Any]]:
    statement = select(_slabs).order_by(_slabs.c.id)
    return [
        row for chunk in chunked(formulas) for row in connection.execute(statement.where(_slabs.c.formula.in_(chunk)))
    ]


def slab_arrays(row: Row[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Atomic numbers, positions and cell."""
    return np.frombuffer(row.numbers, "u1").copy(), decode_vectors(row.positions), decode_vectors(row.cell)


def add_slabs(connection: Connection, new: Sequence[tuple[Structure, float, SlabFacts]], job_id: int) -> list[int]:
    """Store each (slab, area, facts)."""
    rows = [
        facts._asdict()
        | encode_geometry(slab)
        | {"key": structure_key(slab), "formula": slab.formula, "area": area, "job_id": job_id}
        | {"alloy": facts.alloy or slab.reduced_formula}
        for slab, area, facts in new
    ]
    return find_or_insert(connection, _slabs, rows)


def fill_in(connection: Connection, slab_id: int, facts: SlabFacts) -> None:
    """Add what a later source knows of a slab."""
    names: dict[str, Any] = {
        name: func.coalesce(_slabs.c[name], getattr(facts, name)) for name in ("facet", "termination")
    }
    if facts.is_standard:
        names["is_standard"] = True
    connection.execute(update(_slabs).where(_slabs.c.id == slab_id).values(names))


def ingested_lattices(connection: Connection) -> Sequence[Any]:
    """Alloy, a and c of the ordered slabs that were ingested relaxed."""
    relaxed = exists().where(tables.structures.c.slab_id == _slabs.c.id, _IS_INGESTED_RESULT)
    statement = select(_slabs.c.alloy, _slabs.c.lattice_a, _slabs.c.lattice_c).where(
        _slabs.c.prototype.is_not(None), relaxed
    )
    return connection.execute(statement.order_by(_slabs.c.id)).all()


def ingested_bulks(connection: Connection) -> Sequence[Any]:
    statement = select(tables.structures).where(tables.structures.c.kind == "bulk", _IS_INGESTED_RESULT)
    return connection.execute(statement.order_by(tables.structures.c.id)).all()


def site_key(slab_key: str, label: str) -> str:
    return content_key(as_json(slab_key), as_json(label))


def link_sites(connection: Connection, placed: Sequence[tuple[NewStructure, Site | None]], job_id: int) -> None:
    """Find or insert each structure's site on its slab, and set its `site_id`."""
    distinct = list(dict.fromkeys((new.slab_id, site) for new, site in placed if new.slab_id and site))
    slab_keys = keys_by_id(connection, _slabs, {slab_id for slab_id, _ in distinct})
    rows = [
        {"key": site_key(slab_keys[slab_id], site.label), "slab_id": slab_id, "job_id": job_id} | site._asdict()
        for slab_id, site in distinct
    ]
    ids: dict[Any, int] = dict(zip(distinct, find_or_insert(connection, tables.sites, rows), strict=True))
    for new, site in placed:
        new.site_id = ids.get((new.slab_id, site))
