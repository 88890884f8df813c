"""Slabs and their sites."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row, select, update

from storehouse.geometry.structures import Structure
from storehouse.hashing import content_key
from storehouse.records import Site
from storehouse.store import tables
from storehouse.store.codec import decode_vectors, encode_geometry, structure_key
from storehouse.store.rows import chunked, find_or_insert

_slabs = tables.slabs


def slabs_with_formula(connection: Connection, formula: str) -> Sequence[Row[Any]]:
    return connection.execute(select(_slabs).where(_slabs.c.formula == formula).order_by(_slabs.c.id)).all()


def slab_arrays(row: Row[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Atomic numbers, positions and cell."""
    return np.frombuffer(row.numbers, "u1").copy(), decode_vectors(row.positions), decode_vectors(row.cell)


def add_slab(connection: Connection, slab: Structure, area: float, facet: str | None, job_id: int) -> int:
    row = {
        "key": structure_key(slab),
        "formula": slab.formula,
        "alloy": slab.reduced_formula,
        "facet": facet,
        "area": area,
        "job_id": job_id,
    }
    return find_or_insert(connection, _slabs, [row | encode_geometry(slab)])[0]


def fill_in_facet(connection: Connection, slab_id: int, facet: str) -> None:
    connection.execute(
        update(_slabs).where(_slabs.c.id == slab_id, _slabs.c.facet.is_(None)).values(facet=facet)
    )


def site_ids(
    connection: Connection, places: Sequence[tuple[int | None, Site | None]], job_id: int
) -> list[int | None]:
    """The row of each (slab id, site); None where either is."""
    distinct = list(dict.fromkeys((slab_id, site) for slab_id, site in places if slab_id and site))
    slab_keys: dict[int, str] = {}
    for chunk in chunked({slab_id for slab_id, _ in distinct}):
        slab_keys.update(
            connection.execute(select(_slabs.c.id, _slabs.c.key).where(_slabs.c.id.in_(chunk))).all()
        )
    rows = [
        {"key": content_key(slab_keys[slab_id], site.label), "slab_id": slab_id, "job_id": job_id}
        | site._asdict()
        for slab_id, site in distinct
    ]
    ids: dict[Any, int] = dict(zip(distinct, find_or_insert(connection, tables.sites, rows), strict=True))
    return [ids.get(place) for place in places]
