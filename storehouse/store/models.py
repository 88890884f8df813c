"""Models, their names, and what training leaves behind."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, ScalarSelect, delete, func, select

from storehouse.errors import InputError
from storehouse.records import Model
from storehouse.store import tables
from storehouse.store.rows import Values, append, find_or_insert
from storehouse.vocabulary import CLASSIFIER, PLAIN_POTENTIALS, SHIPPED, SITES

_models, _names, _checkpoints = tables.models, tables.model_names, tables.checkpoints


class StoredModel(NamedTuple):
    id: int
    key: str


def model_name(model_id: ColumnElement[Any]) -> ScalarSelect[Any]:
    """The name that a model goes by: its first, as in the views."""
    names = _names.alias()
    return select(names.c.name).where(names.c.model_id == model_id).order_by(names.c.job_id).limit(1).scalar_subquery()


def name_of_key(connection: Connection, key: str) -> str:
    return str(connection.scalar(select(model_name(_models.c.id)).where(_models.c.key == key)))


def name_of_id(connection: Connection, model_id: int) -> str:
    return str(connection.scalar(select(model_name(_models.c.id)).where(_models.c.id == model_id)))


def oldest_first(connection: Connection, kind: str) -> list[int]:
    """Ids in the order of `recency` in the view `models`, which says why."""
    jobs, own, merge, kin = tables.jobs, tables.jobs.alias(), tables.jobs.alias(), _models.alias()
    first_use = select(func.min(jobs.c.started_at)).join_from(jobs, kin, kin.c.key == jobs.c.model_key)
    is_unmerged = select(merge.c.id).where(merge.c.id == jobs.c.merged_by, merge.c.state == "removed").exists()
    first_use = first_use.where(
        (kin.c.id == _models.c.id) | (kin.c.parent_id == _models.c.id), (jobs.c.state != "removed") | ~is_unmerged
    )
    statement = select(_models.c.id).join(own, own.c.id == _models.c.job_id).where(_models.c.kind == kind)
    since = func.coalesce(first_use.scalar_subquery(), own.c.started_at)
    return list(connection.scalars(statement.order_by(since, _models.c.id)))


def recency_by_id(connection: Connection, kind: str) -> dict[int, int]:
    return {model_id: place for place, model_id in enumerate(oldest_first(connection, kind))}


def add_model(
    connection: Connection, model: Model, name: str, job_id: int, parent_id: int | None = None
) -> StoredModel:
    """Find or insert the model and give it `name`. A name never moves, so it always means one model."""
    key = model.key
    taken = connection.scalar(select(_models.c.key).join(_names).where(_names.c.name == name))
    if taken not in (None, key):
        raise _name_taken(name)
    row = vars(model) | {"key": key, "parent_id": parent_id, "job_id": job_id}
    (model_id,) = find_or_insert(connection, _models, [row])
    append(connection, _names, [{"name": name, "model_id": model_id, "job_id": job_id}])
    return StoredModel(model_id, key)


def checked_name(name: str) -> str:
    name = name.strip()
    if not name or not name.isprintable():
        raise InputError("A name cannot be empty or hold control characters.")
    if name in (SHIPPED, SITES, CLASSIFIER, *PLAIN_POTENTIALS) or name.startswith(("mace:", "uma:", "ase:")):
        raise InputError(f"The name {name!r} is kept for a model that comes with storehouse.")
    return name


def finished_training(connection: Connection, name: str, run: str) -> dict[str, Any] | None:
    """The record of `run` if it already made the model `name`. Refuses a name that means anything else."""
    existing = find_model(connection, name)
    if existing and (existing.training or {}).get("run") != run:
        raise _name_taken(name)
    return existing.training if existing else None


def _name_taken(name: str) -> InputError:
    return InputError(f"The name {name!r} already belongs to another model. Choose a new name.")


def find_model(connection: Connection, name: str) -> Model | None:
    row = connection.execute(select(_models).join(_names).where(_names.c.name == name)).first()
    return None if row is None else Model(row.kind, row.settings, row.weights, row.training)


def find_stored_model(connection: Connection, name: str) -> StoredModel | None:
    row = connection.execute(select(_models.c.id, _models.c.key).join(_names).where(_names.c.name == name)).first()
    return None if row is None else StoredModel(*row)


def names_of_kind(connection: Connection, kind: str) -> list[str]:
    statement = select(_names.c.name).join(_models).where(_models.c.kind == kind)
    return list(connection.scalars(statement.order_by(_models.c.id, _names.c.name)))


def describe_models(connection: Connection) -> list[Values]:
    """Every model under each of its names, without the weights."""
    described = [_names.c.name, *(_models.c[name] for name in ("kind", "key", "settings", "training"))]
    statement = select(*described, model_name(_models.c.parent_id).label("parent")).join_from(_models, _names)
    return [row._asdict() for row in connection.execute(statement.order_by(_models.c.id, _names.c.name))]


def list_pairs(connection: Connection) -> Sequence[Any]:
    """Every relaxed slab, clean or not, that descends from a start, with its first failed check."""
    end, start, verdicts = tables.structures, tables.structures.alias(), tables.verdicts
    failed = select(func.min(verdicts.c.check_name)).where(verdicts.c.structure_id == end.c.id).scalar_subquery()
    return connection.execute(
        select(
            end.c.id,
            end.c.key,
            end.c.start_id,
            end.c.origin,
            end.c.adsorbate,
            tables.slabs.c.alloy,
            tables.slabs.c.facet,
            _models.c.settings,
            model_name(end.c.model_id).label("method"),
            failed.label("failed_check"),
        )
        .join_from(end, start, start.c.id == end.c.start_id)
        .join(tables.slabs, tables.slabs.c.id == end.c.slab_id)
        .outerjoin(_models, _models.c.id == end.c.model_id)
        .where(end.c.stage == "relaxed", start.c.stage == "initial")
        .order_by(end.c.key)
    ).all()


def add_training_pairs(connection: Connection, model: StoredModel, pairs: Sequence[Values]) -> None:
    append(connection, tables.training_pairs, [pair | {"model_id": model.id} for pair in pairs])


def load_checkpoint(connection: Connection, key: str) -> Row[Any] | None:
    return connection.execute(select(_checkpoints).where(_checkpoints.c.key == key)).first()


def save_checkpoint(connection: Connection, key: str, state: bytes, history: list[Any], job_id: int) -> None:
    drop_checkpoint(connection, key)
    append(connection, _checkpoints, [{"key": key, "state": state, "history": history, "job_id": job_id}])


def drop_checkpoint(connection: Connection, key: str) -> None:
    connection.execute(delete(_checkpoints).where(_checkpoints.c.key == key))
