"""Minima, and the structures that are instances of them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Select, and_, exists, func, select, true

from storehouse.store import tables
from storehouse.store.cluster_tables import minima, minimum_structures
from storehouse.store.models import StoredModel, model_name
from storehouse.store.rows import append, find_or_insert, ids_by_key
from storehouse.store.structures import GEOMETRY, PASSED_CHECKS
from storehouse.store.work import Task, among, has_not_failed

_structures, _energies, _members = tables.structures, tables.energies, minimum_structures
_OWN_ENERGY = and_(_energies.c.structure_id == _structures.c.id, _energies.c.model_id == _structures.c.model_id)


class Member(NamedTuple):
    structure_id: int
    minimum_key: str
    shape: str


def add_members(connection: Connection, system: str, members: Sequence[Member], job_id: int) -> None:
    """A minimum that is not stored yet begins with its first member."""
    rows = [{"key": m.minimum_key, "system": system, "structure_id": m.structure_id, "job_id": job_id} for m in members]
    links = [
        {"structure_id": member.structure_id, "minimum_id": minimum_id, "shape": member.shape, "job_id": job_id}
        for member, minimum_id in zip(members, find_or_insert(connection, minima, rows), strict=True)
    ]
    append(connection, _members, links)


def _members_with(*columns: Any) -> Select[Any]:
    return (
        select(*columns)
        .select_from(_members)
        .join(minima, minima.c.id == _members.c.minimum_id)
        .join(_structures, _structures.c.id == _members.c.structure_id)
    )


def members_after(connection: Connection, system: str, structure_id: int) -> Sequence[Row[Any]]:
    """Geometry, model, own energy and minimum of the system's structures with higher ids."""
    columns = [_structures.c[name] for name in ("id", "key", "model_id")]
    statement = _members_with(*columns, *GEOMETRY, _energies.c.energy, minima.c.key.label("minimum_key"))
    statement = statement.outerjoin(_energies, _OWN_ENERGY).where(_members.c.structure_id > structure_id)
    # The concatenation keeps SQLite from starting at the system's minima, which are many more than the new rows.
    return connection.execute(statement.where(minima.c.system + "" == system).order_by(_members.c.structure_id)).all()


def systems(connection: Connection) -> list[str]:
    return list(connection.scalars(select(minima.c.system).distinct().order_by(minima.c.system)))


def finders(connection: Connection, system: str) -> list[str]:
    """The models and methods that brought the system's minima in, those that brought most first."""
    counted = (
        _members_with(_structures.c.model_id, func.count().label("found"))
        .where(minima.c.system == system, _structures.c.parent_id.is_(None), _structures.c.model_id.is_not(None))
        .group_by(_structures.c.model_id)
        .subquery()
    )
    names = select(model_name(counted.c.model_id)).select_from(counted)
    return list(connection.scalars(names.order_by(-counted.c.found, counted.c.model_id)))


def lowest_per_model(
    connection: Connection, system: str, count: int, without: StoredModel | None
) -> Sequence[Row[Any]]:
    """Id and geometry of each model's lowest structures, but not of minima that `without` reached in a search."""
    place = func.row_number().over(
        partition_by=_structures.c.model_id, order_by=(_energies.c.energy, _structures.c.key)
    )
    ranked = _members_with(_structures.c.id, place.label("place")).outerjoin(_energies, _OWN_ENERGY)
    ranked = ranked.where(PASSED_CHECKS, ~_found_by(without) if without else true())
    lowest = ranked.where(minima.c.system == system).subquery()
    statement = select(_structures.c.id, *GEOMETRY).join(lowest, lowest.c.id == _structures.c.id)
    return connection.execute(
        statement.where(lowest.c.place <= count).order_by(lowest.c.place, _structures.c.key)
    ).all()


def _found_by(model: StoredModel) -> ColumnElement[bool]:
    """Whether the model reached the structure's minimum in a search of its own."""
    own, other, twin = _members.alias(), _members.alias(), _structures.alias()
    siblings = exists().where(own.c.structure_id == _structures.c.id, other.c.minimum_id == own.c.minimum_id)
    return siblings.where(twin.c.id == other.c.structure_id, twin.c.model_id == model.id, twin.c.parent_id.is_(None))


def not_yet_scored(ids: Sequence[int], model: StoredModel, task: Task) -> Select[Any]:
    is_known = exists().where(_energies.c.structure_id == _structures.c.id, _energies.c.model_id == model.id)
    return select(_structures.c.id).where(among(ids), ~is_known, has_not_failed(task.id))


def not_yet_relaxed(ids: Sequence[int], model: StoredModel, task: Task) -> Select[Any]:
    """Those of these structures whose minimum the model has neither found nor relaxed."""
    own, other, child = _members.alias(), _members.alias(), _structures.alias()
    siblings = exists().where(own.c.structure_id == _structures.c.id, other.c.minimum_id == own.c.minimum_id)
    return select(_structures.c.id).where(
        among(ids),
        _structures.c.model_id.is_distinct_from(model.id),
        ~_found_by(model),
        ~siblings.where(child.c.parent_id == other.c.structure_id, child.c.model_id == model.id),
        has_not_failed(task.id),
    )


def unflagged_below(connection: Connection, system: str, model: StoredModel, floor: float) -> list[int]:
    statement = (
        _members_with(_structures.c.id).join(_energies, _OWN_ENERGY).where(minima.c.system == system, PASSED_CHECKS)
    )
    return list(connection.scalars(statement.where(_structures.c.model_id == model.id, _energies.c.energy < floor)))


def minimum_ids(connection: Connection, keys: Iterable[str]) -> dict[str, int]:
    return ids_by_key(connection, minima, keys)


def minimum_keys(connection: Connection, structure_ids: Sequence[int]) -> dict[int, str]:
    statement = _members_with(_structures.c.id, minima.c.key).where(_structures.c.id.in_(structure_ids))
    return {row.id: row.key for row in connection.execute(statement)}
