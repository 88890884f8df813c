"""Runs that were made elsewhere, and the details of their methods."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, exists, func, select

from storehouse.store import tables
from storehouse.store.models import StoredModel
from storehouse.store.rows import Values, append, chunked, ids_by_key
from storehouse.store.structures import GEOMETRY

_details, _structures = tables.method_details, tables.structures


def add_runs(connection: Connection, rows: Sequence[Values]) -> list[bool]:
    """Whether each was new."""
    known = set(ids_by_key(connection, tables.runs, [row["key"] for row in rows]))
    append(connection, tables.runs, rows)
    is_new = []
    for row in rows:
        is_new.append(row["key"] not in known)
        known.add(row["key"])
    return is_new


def details_of(connection: Connection, model_id: int) -> dict[str, str]:
    statement = select(_details.c.subject, _details.c.value).where(_details.c.model_id == model_id)
    return dict(connection.execute(statement).all())


def add_details(connection: Connection, model_id: int, details: dict[str, str], job_id: int) -> None:
    """A subject keeps its first value."""
    rows = [{"model_id": model_id, "subject": key, "value": value, "job_id": job_id} for key, value in details.items()]
    append(connection, _details, rows)


def possible_starts(connection: Connection, formulas: Iterable[str]) -> list[Row[Any]]:
    """Geometries that a run may have begun from. Earlier runs' ends are not, or it would matter which came in first."""
    statement = select(_structures.c.id, _structures.c.formula, *GEOMETRY)
    statement = statement.where((_structures.c.stage != "relaxed") | (_structures.c.origin == "computed"))
    return [
        row
        for chunk in chunked(formulas)
        for row in connection.execute(statement.where(_structures.c.formula.in_(chunk)).order_by(_structures.c.id))
    ]


def converged_results(connection: Connection, model: StoredModel) -> Sequence[Any]:
    """What a method has relaxed to the end, without the geometries."""
    flags = exists().where(tables.verdicts.c.structure_id == _structures.c.id)
    fell_short = flags.where(tables.verdicts.c.check_name.in_(("unrelaxed", "failed")))
    names = ("id", "parent_id", "start_id", "kind", "formula", "slab_id", "fixed_count", "box_length")
    statement = select(*(_structures.c[name] for name in names), flags.label("is_flagged"))
    return connection.execute(
        statement.where(_structures.c.model_id == model.id, _structures.c.stage == "relaxed", ~fell_short)
    ).all()


def scoring_failures(connection: Connection, model_id: int) -> Sequence[Any]:
    """Each reason why a method's structures have no adsorption energy, with their count and the first job to fail."""
    failures, tasks = tables.failures, tables.tasks
    return connection.execute(
        select(failures.c.reason, func.count().label("structures"), func.min(failures.c.job_id).label("job_id"))
        .join_from(failures, tasks, tasks.c.id == failures.c.task_id)
        .where(tasks.c.kind == "score", tasks.c.model_id == model_id)
        .group_by(failures.c.reason)
        .order_by(failures.c.reason)
    ).all()


def jobs_with_references(connection: Connection, model_id: int, kinds: Sequence[str]) -> set[int]:
    """The jobs that brought a method's clean slabs or gases."""
    statement = select(_structures.c.job_id).where(_structures.c.model_id == model_id, _structures.c.kind.in_(kinds))
    return set(connection.scalars(statement.distinct()))
