"""Models, their names, and what training leaves behind."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, ScalarSelect, delete, func, select

from storehouse.errors import InputError
from storehouse.records import Model
from storehouse.store import tables
from storehouse.store.rows import Values, append, find_or_insert
from storehouse.vocabulary import SHIPPED

_models, _names, _checkpoints = tables.models, tables.model_names, tables.checkpoints


class StoredModel(NamedTuple):
    id: int
    key: str


def model_name(model_id: ColumnElement[Any]) -> ScalarSelect[Any]:
    """The name that a model goes by: the alphabetically first, as in the views."""
    names = _names.alias()
    return select(func.min(names.c.name)).where(names.c.model_id == model_id).scalar_subquery()


def add_model(
    connection: Connection, model: Model, name: str, job_id: int, parent_id: int | None = None
) -> StoredModel:
    """Find or insert the model and give it `name`. A name never moves, so it always means one model."""
    key = model.key
    taken = connection.scalar(select(_models.c.key).join(_names).where(_names.c.name == name))
    if taken not in (None, key):
        raise name_taken(name)
    row = vars(model) | {"key": key, "parent_id": parent_id, "job_id": job_id}
    (model_id,) = find_or_insert(connection, _models, [row])
    append(connection, _names, [{"name": name, "model_id": model_id, "job_id": job_id}])
    return StoredModel(model_id, key)


def checked_name(name: str) -> str:
    name = name.strip()
    if not name or not name.isprintable():
        raise InputError("A name cannot be empty or hold control characters.")
    if name == SHIPPED:
        raise InputError(f"The name {SHIPPED!r} is kept for the weights that come with storehouse.")
    return name


def name_taken(name: str) -> InputError:
    return InputError(f"The name {name!r} already belongs to another model. Choose a new name.")


def find_model(connection: Connection, name: str) -> Model | None:
    row = connection.execute(select(_models).join(_names).where(_names.c.name == name)).first()
    return None if row is None else Model(row.kind, row.settings, row.weights, row.training)


def names_of_kind(connection: Connection, kind: str) -> list[str]:
    statement = select(_names.c.name).join(_models).where(_models.c.kind == kind)
    return list(connection.scalars(statement.order_by(_models.c.id, _names.c.name)))


def describe_models(connection: Connection) -> list[Values]:
    """Every model under each of its names, without the weights."""
    described = [_names.c.name, *(_models.c[name] for name in ("kind", "key", "settings", "training"))]
    statement = select(*described, model_name(_models.c.parent_id).label("parent")).join_from(_models, _names)
    return [row._asdict() for row in connection.execute(statement.order_by(_models.c.id, _names.c.name))]


def list_pairs(connection: Connection) -> Sequence[Any]:
    """Every relaxed slab, clean or not, that has a start, with its first failed check."""
    end, start, verdicts = tables.structures, tables.structures.alias(), tables.verdicts
    failed = (
        select(func.min(verdicts.c.check_name)).where(verdicts.c.structure_id == end.c.id).scalar_subquery()
    )
    return connection.execute(
        select(
            end.c.id,
            end.c.key,
            end.c.parent_id,
            end.c.adsorbate,
            tables.slabs.c.alloy,
            failed.label("failed_check"),
        )
        .join_from(end, start, start.c.id == end.c.parent_id)
        .join(tables.slabs, tables.slabs.c.id == end.c.slab_id)
        .where(end.c.stage == "relaxed", start.c.stage == "initial")
        .order_by(end.c.key)
    ).all()


def load_final_forces(connection: Connection, ids: Sequence[int]) -> dict[int, bytes]:
    """The forces on relaxed structures under the method that relaxed them, where known."""
    energies, structures = tables.energies, tables.structures
    statement = select(structures.c.id, energies.c.forces).join_from(
        structures, energies, energies.c.structure_id == structures.c.id
    )
    own = (energies.c.model_id == structures.c.model_id) & energies.c.forces.is_not(None)
    return dict(connection.execute(statement.where(own, structures.c.id.in_(ids))).all())


def add_training_pairs(connection: Connection, model: StoredModel, pairs: Sequence[Values]) -> None:
    append(connection, tables.training_pairs, [pair | {"model_id": model.id} for pair in pairs])


def load_checkpoint(connection: Connection, key: str) -> Row[Any] | None:
    return connection.execute(select(_checkpoints).where(_checkpoints.c.key == key)).first()


def save_checkpoint(connection: Connection, key: str, state: bytes, history: list[Any], job_id: int) -> None:
    drop_checkpoint(connection, key)
    append(connection, _checkpoints, [{"key": key, "state": state, "history": history, "job_id": job_id}])


def drop_checkpoint(connection: Connection, key: str) -> None:
    connection.execute(delete(_checkpoints).where(_checkpoints.c.key == key))
