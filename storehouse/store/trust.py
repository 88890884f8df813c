"""How far generated structures are to be trusted, and which have yet to be refined."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, CompoundSelect, Connection, Select, case, exists, func, select

from storehouse.store import tables
from storehouse.store.models import StoredModel, recency_by_id
from storehouse.store.rows import append
from storehouse.store.work import Task, among, has_not_failed

_structures, _classifications = tables.structures, tables.classifications


def unclassified(model: StoredModel, task: Task) -> Select[Any]:
    own = (_classifications.c.structure_id == _structures.c.id) & (_classifications.c.model_id == model.id)
    return select(_structures.c.id).where(
        _structures.c.stage.in_(["generated", "sampled"]),
        _structures.c.kind == "adsorbate",
        ~exists().where(own),
        has_not_failed(task.id),
    )


def add_classifications(
    connection: Connection, results: Sequence[tuple[int, float]], model: StoredModel, threshold: float, job_id: int
) -> None:
    rows = [
        {
            "structure_id": structure_id,
            "model_id": model.id,
            "probability": p,
            "is_outlier": p >= threshold,
            "job_id": job_id,
        }
        for structure_id, p in results
    ]
    append(connection, _classifications, rows)


def is_flagged(connection: Connection, structure_id: ColumnElement[Any]) -> ColumnElement[bool]:
    """By a check, or by the newest classifier that has judged it."""
    own = _classifications.alias()
    newest = select(own.c.is_outlier).where(own.c.structure_id == structure_id).limit(1)
    if len(recency := recency_by_id(connection, "classifier")) > 1:
        newest = newest.order_by(case(recency, value=own.c.model_id).desc())
    failed = exists().where(tables.verdicts.c.structure_id == structure_id)
    return failed | func.coalesce(newest.scalar_subquery(), False)


def flagged_ids(connection: Connection) -> CompoundSelect[Any]:
    doubted = _classifications.c.structure_id
    return select(tables.verdicts.c.structure_id).union(
        select(doubted).where(_classifications.c.is_outlier, is_flagged(connection, doubted))
    )


def trusted_results(connection: Connection, model_key: str, limit: int) -> Sequence[Any]:
    """Id and start of unflagged adsorption structures that a bridge generated. Their keys shuffle them."""
    statement = select(_structures.c.id, _structures.c.start_id).join(
        tables.models, tables.models.c.id == _structures.c.model_id
    )
    statement = statement.where(
        tables.models.c.key == model_key,
        _structures.c.stage == "generated",
        _structures.c.kind == "adsorbate",
        ~is_flagged(connection, _structures.c.id),
    )
    return connection.execute(statement.order_by(_structures.c.key).limit(limit)).all()


def unrefined(ids: Sequence[int], task: Task) -> Select[Any]:
    child = _structures.alias()
    return select(_structures.c.id).where(
        among(ids),
        ~exists().where(child.c.parent_id == _structures.c.id, child.c.task_id == task.id),
        has_not_failed(task.id),
    )
