"""Write and read structures, with their energies and verdicts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlalchemy import Connection, Row, exists, func, select

from storehouse.hashing import content_key
from storehouse.records import Course, Frame
from storehouse.store import tables
from storehouse.store.codec import decode_structure, decode_vectors, encode_structure, encode_vectors
from storehouse.store.models import StoredModel, model_name
from storehouse.store.rows import Values, append, chunked, find_or_insert, ids_by_key
from storehouse.store.trust import is_flagged

if TYPE_CHECKING:
    from storehouse.geometry.checks import Verdict

_structures, _energies = tables.structures, tables.energies

GEOMETRY = tuple(_structures.c["numbers", "positions", "cell", "fixed", "pbc"])  # what `decode_structure` reads
PASSED_CHECKS = ~exists().where(tables.verdicts.c.structure_id == _structures.c.id)


@dataclass
class NewStructure:
    key: str
    frame: Frame
    stage: str
    origin: str
    kind: str
    adsorbate: str | None = None
    slab_id: int | None = None
    site_id: int | None = None
    parent_id: int | None = None
    model_id: int | None = None
    task_id: int | None = None
    source_id: int | None = None
    verdicts: Sequence["Verdict"] = ()


_COPIED = [field.name for field in fields(NewStructure) if field.name in _structures.c]
_copied = attrgetter(*_COPIED)


def known_ids(connection: Connection, keys: Sequence[str]) -> dict[str, int]:
    return ids_by_key(connection, _structures, keys)


def add_structures(connection: Connection, new: Sequence[NewStructure], job_id: int) -> list[int]:
    starts = _start_ids(connection, {item.parent_id for item in new if item.parent_id})
    rows = [_values(item, starts.get(item.parent_id), job_id) for item in new]
    ids = find_or_insert(connection, _structures, rows)
    verdicts = [(own, verdict) for own, item in zip(ids, new, strict=True) for verdict in item.verdicts]
    add_verdicts(connection, verdicts, job_id)
    return ids


def add_verdicts(connection: Connection, verdicts: Iterable[tuple[int, "Verdict"]], job_id: int) -> None:
    """Flag each structure, by its id."""
    rows = [
        {"structure_id": structure_id, "check_name": check, "reason": reason, "job_id": job_id}
        for structure_id, (check, reason) in verdicts
    ]
    append(connection, tables.verdicts, rows)


def _start_ids(connection: Connection, ids: Iterable[int]) -> dict[int | None, int]:
    """The first ancestor of each structure, or the structure itself."""
    statement = select(_structures.c.id, func.coalesce(_structures.c.start_id, _structures.c.id))
    return {
        own: start
        for chunk in chunked(ids)
        for own, start in connection.execute(statement.where(_structures.c.id.in_(chunk)))
    }


def _values(item: NewStructure, start_id: int | None, job_id: int) -> Values:
    frame, structure = item.frame, item.frame.structure
    fixed_count, box_length = structure.setting if item.stage == "relaxed" else (None, None)
    values = encode_structure(structure)
    values.update(zip(_COPIED, _copied(item), strict=True))
    values.update(
        start_id=start_id,
        formula=structure.formula,
        atom_count=len(structure.numbers),
        source_index=frame.index,
        info=frame.info,
        constraints=frame.constraints,
        arrays=frame.arrays,
        fixed_count=fixed_count,
        box_length=box_length,
        job_id=job_id,
    )
    return values


def add_total_energies(
    connection: Connection, frames: Sequence[tuple[int, str, Frame]], model: StoredModel, job_id: int
) -> int:
    """Store the energy of each (structure id, structure key, frame). Returns how many were new."""
    rows = {}
    for structure_id, structure_key, frame in frames:
        key = content_key(f"{structure_key} {model.key} total {frame.energy}".encode())
        rows[key] = {
            "key": key,
            "structure_id": structure_id,
            "model_id": model.id,
            "kind": "total",
            "energy": frame.energy,
            "extrapolated": False,
            "forces": None if frame.forces is None else encode_vectors(frame.forces),
            "results": frame.results,
            "job_id": job_id,
        }
    known = ids_by_key(connection, _energies, rows)
    append(connection, _energies, [row for key, row in rows.items() if key not in known])
    return len(rows) - len(known)


def load_rows(connection: Connection, ids: Sequence[int]) -> list[Row[Any]]:
    """Whole rows, with facts of their slab and site, in the order of `ids`."""
    slabs, sites = tables.slabs, tables.sites
    joined = (
        select(
            _structures,
            slabs.c.alloy,
            slabs.c.facet,
            slabs.c.prototype,
            slabs.c.lattice_a,
            slabs.c.lattice_c,
            slabs.c.key.label("slab_key"),
            sites.c.label.label("site"),
        )
        .outerjoin(slabs, slabs.c.id == _structures.c.slab_id)
        .outerjoin(sites, sites.c.id == _structures.c.site_id)
    )
    found = {
        row.id: row for chunk in chunked(ids) for row in connection.execute(joined.where(_structures.c.id.in_(chunk)))
    }
    return [found[structure_id] for structure_id in ids]


def load_positions(connection: Connection, ids: Sequence[int]) -> np.ndarray:
    """Of all their atoms, in the order of `ids`."""
    statement, found = select(_structures.c.id, _structures.c.positions), dict[int, bytes]()
    for chunk in chunked(ids):
        found.update(connection.execute(statement.where(_structures.c.id.in_(chunk))).all())
    return decode_vectors(b"".join(found[each] for each in ids))


@dataclass(frozen=True)
class StoredFrame:
    frame: Frame
    labels: dict[str, Any]  # id, stage, parent and model
    source_info: str | None  # its start's


def load_frames(connection: Connection, ids: Sequence[int]) -> list[StoredFrame]:
    """Structures as they are exported. Computed ones take constraints and arrays from their start."""
    start, other = _structures.alias(), _energies.alias()
    # The energy of the model that made the structure or, for a start, the first one stored.
    own_energy = (
        select(func.min(other.c.id))
        .where(other.c.structure_id == _structures.c.id, other.c.kind == "total")
        .where(other.c.model_id == func.coalesce(_structures.c.model_id, other.c.model_id))
        .scalar_subquery()
    )
    statement = (
        select(
            _structures,
            *(start.c[name].label(f"start_{name}") for name in ("info", "constraints", "arrays")),
            *(_energies.c[name] for name in ("energy", "forces", "results")),
            model_name(func.coalesce(_structures.c.model_id, _energies.c.model_id)).label("model"),
            is_flagged(connection, _structures.c.id).label("flagged"),
        )
        .outerjoin(start, start.c.id == _structures.c.start_id)
        .outerjoin(_energies, _energies.c.id == own_energy)
        .where(_structures.c.id.in_(ids))
        .order_by(_structures.c.id)
    )
    return [_stored_frame(row) for row in connection.execute(statement)]


def _stored_frame(row: Row[Any]) -> StoredFrame:
    computed = row.origin == "computed"
    frame = Frame(
        decode_structure(row),
        info=row.info,
        constraints=row.start_constraints if computed else row.constraints,
        arrays=row.start_arrays if computed else row.arrays,
        energy=row.energy,
        forces=None if row.forces is None else decode_vectors(row.forces),
        results=row.results,
    )
    labels = {
        "id": row.id,
        "stage": row.stage,
        "parent": row.parent_id,
        "model": row.model,
        "flagged": bool(row.flagged),
    }
    return StoredFrame(frame, {name: value for name, value in labels.items() if value is not None}, row.start_info)


def add_relaxations(connection: Connection, courses: Mapping[int, Course]) -> None:
    """How each structure, by its id, was relaxed."""
    rows = [course._asdict() | {"structure_id": structure_id} for structure_id, course in courses.items()]
    append(connection, tables.relaxations, rows)


def existing_ids(connection: Connection, ids: Sequence[int], stage: str) -> list[int]:
    return list(
        connection.scalars(select(_structures.c.id).where(_structures.c.id.in_(ids), _structures.c.stage == stage))
    )


def structure_ids(connection: Connection, stage: str | None) -> list[int]:
    statement = select(_structures.c.id).order_by(_structures.c.id)
    return list(connection.scalars(statement.where(_structures.c.stage == stage) if stage else statement))
