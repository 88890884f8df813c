"""Pending work is a query: the inputs of a task that have no result, no failure and no live claim."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    DateTime,
    Select,
    SelectBase,
    bindparam,
    delete,
    exists,
    func,
    literal,
    select,
)

from storehouse.hashing import content_key
from storehouse.store import jobs, tables
from storehouse.store.models import StoredModel
from storehouse.store.rows import append, find_or_insert, insert_missing

_structures, _claims, _failures = tables.structures, tables.claims, tables.failures


@dataclass(frozen=True)
class Task:
    id: int
    key: str


class Extent(NamedTuple):
    size: int
    first: int  # ids
    last: int


def task_key(kind: str, model_key: str, settings: dict[str, Any]) -> str:
    return content_key(kind, model_key, settings)


def add_task(connection: Connection, kind: str, model: StoredModel, settings: dict[str, Any], job_id: int) -> Task:
    key = task_key(kind, model.key, settings)
    row = {"key": key, "kind": kind, "model_id": model.id, "settings": settings, "job_id": job_id}
    return Task(find_or_insert(connection, tables.tasks, [row])[0], key)


def is_done(
    connection: Connection,
    kind: str,
    model_key: str,
    settings: dict[str, Any],
    inputs: Callable[[StoredModel, Task], Select[Any]],
) -> bool:
    """Whether the store knows this task and has none of its `inputs` pending. It is asked before a model is loaded."""
    key = task_key(kind, model_key, settings)
    row = connection.execute(
        select(tables.tasks.c.id, tables.tasks.c.model_id).where(tables.tasks.c.key == key)
    ).first()
    return row is not None and not has_any(connection, inputs(StoredModel(row.model_id, model_key), Task(row.id, key)))


def among(ids: Sequence[int]) -> ColumnElement[bool]:
    """Written out, since there may be more ids than a statement can have parameters."""
    return _structures.c.id.in_(bindparam(None, ids, expanding=True, literal_execute=True, type_=_structures.c.id.type))


def span_end(connection: Connection, after: int, size: int) -> int | None:
    """The id that ends a span of at most `size` structures after `after`, if any follow. Ids may have wide gaps."""
    first = connection.scalar(select(func.min(_structures.c.id)).where(_structures.c.id > after))
    return None if first is None else first + size - 1


def between(after: int, last: int) -> ColumnElement[bool]:
    return (_structures.c.id > after) & (_structures.c.id <= last)


def has_not_failed(task_id: int) -> ColumnElement[bool]:
    return ~exists().where(_failures.c.structure_id == _structures.c.id, _failures.c.task_id == task_id)


def starts_without_result(task_id: int) -> Select[Any]:
    result = _structures.alias()
    return select(_structures.c.id).where(
        _structures.c.stage == "initial",
        ~exists().where(result.c.parent_id == _structures.c.id, result.c.task_id == task_id),
        # A gas that came in with its DFT result is no work for a bridge.
        _structures.c.slab_id.is_not(None) | ~exists().where(result.c.parent_id == _structures.c.id),
        has_not_failed(task_id),
    )


def count(connection: Connection, inputs: SelectBase) -> int:
    return connection.scalar(select(func.count()).select_from(inputs.subquery())) or 0


def has_any(connection: Connection, inputs: Select[Any]) -> bool:
    return connection.scalar(inputs.limit(1)) is not None


def pending_among(connection: Connection, inputs: Select[Any], ids: Iterable[int]) -> set[int]:
    return set(connection.scalars(inputs.where(among(sorted(ids)))))


def extent(connection: Connection, inputs: Select[Any]) -> Extent:
    ids = inputs.subquery().c.id
    size, first, last = connection.execute(select(func.count(), func.min(ids), func.max(ids))).one()
    return Extent(size, first or 0, last or 0)


def claim(connection: Connection, task: Task, inputs: Select[Any], job_id: int, limit: int) -> list[int]:
    """Lease the first `limit` of `inputs` that no live job holds."""
    now = jobs.now(connection)
    if connection.dialect.name == "postgresql":  # which might else go through all the results for each batch
        connection.exec_driver_sql("SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off")
    unclaimed = ~exists().where(_claims.c.structure_id == _structures.c.id, _claims.c.task_id == task.id)
    rows = (
        inputs.add_columns(literal(task.id), literal(job_id), literal(now + jobs.LEASE, DateTime))
        .where(unclaimed)
        .order_by(_structures.c.id)
        .limit(limit)
    )
    statement = insert_missing(connection, _claims).from_select(
        ["structure_id", "task_id", "job_id", "expires_at"], rows
    )
    return sorted(connection.scalars(statement.returning(_claims.c.structure_id)))


def claimed_by_others(connection: Connection, task: Task, job_id: int) -> list[int]:
    statement = select(_claims.c.structure_id).where(_claims.c.task_id == task.id, _claims.c.job_id != job_id)
    return list(connection.scalars(statement))


def release(connection: Connection, task: Task, inputs: Select[Any], ids: Sequence[int], job_id: int) -> set[int]:
    """Give up one batch's claims. Returns the ids whose results this job may write in the same transaction.

    A claim that lapsed still counts if the structure is pending and no other job has taken it.
    """
    own = delete(_claims).where(_claims.c.task_id == task.id, _claims.c.job_id == job_id)
    statement = own.where(_claims.c.structure_id.in_(ids)).returning(_claims.c.structure_id)
    held = set(connection.scalars(statement))
    if lost := [each for each in ids if each not in held]:
        claim(connection, task, inputs.where(among(lost)), job_id, len(lost))
        held.update(connection.scalars(statement))
    return held


def add_failures(connection: Connection, task: Task, reasons: Mapping[int, str], job_id: int) -> None:
    rows = [
        {"structure_id": structure_id, "task_id": task.id, "reason": reason, "job_id": job_id}
        for structure_id, reason in reasons.items()
    ]
    append(connection, _failures, rows)


def count_failures(connection: Connection, task: Task) -> int:
    return count(connection, select(_failures).where(_failures.c.task_id == task.id))


def clear_failures(connection: Connection, task: Task) -> None:
    connection.execute(delete(_failures).where(_failures.c.task_id == task.id))
