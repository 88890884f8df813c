"""The models that a store can use: find, list and save them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from storehouse.errors import InputError
from storehouse.files import refuse_to_overwrite
from storehouse.models.files import read_model, shipped_bridge, write_model
from storehouse.records import Model
from storehouse.store.database import Database
from storehouse.store.models import describe_models, find_model, names_of_kind
from storehouse.vocabulary import SHIPPED

if TYPE_CHECKING:
    import pyarrow as pa


class NamedModel(NamedTuple):
    name: str
    model: Model


def choose_bridge(database: Database, name: str) -> NamedModel:
    """`shipped`, a name in the store, or a model file. Those from outside are named with their hash."""
    if name == SHIPPED:
        return NamedModel(f"{SHIPPED}-{shipped_bridge().key[:8]}", shipped_bridge())
    with database.reading() as connection:
        model, known = find_model(connection, name), names_of_kind(connection, "bridge")
    if model is None and name.endswith(".safetensors"):
        model = read_model(Path(name).expanduser())
        name = f"{Path(name).stem}-{model.key[:8]}"
    if model is None or model.kind != "bridge":
        raise InputError(f"There is no bridge named {name!r}. Choose from: {', '.join([SHIPPED, *known])}.")
    return NamedModel(name, model)


def list_models(database: Database) -> "pa.Table":
    import pyarrow as pa

    shipped = choose_bridge(database, SHIPPED)
    with database.reading() as connection:
        rows = describe_models(connection)
    if all(row["key"] != shipped.model.key for row in rows):
        rows.insert(0, vars(shipped.model) | {"name": shipped.name, "key": shipped.model.key, "parent": None})

    def summary(row: dict[str, Any]) -> dict[str, Any]:
        training = row["training"] or {}
        return {
            "name": row["name"],
            "kind": row["kind"],
            "key": row["key"][:12],
            "parent": row["parent"],
            "training_pairs": training.get("pairs", {}).get("training"),
            "validation_dmae": (training.get("validation") or {}).get("dmae"),
            "elements": " ".join(row["settings"].get("elements", ())) or None,
        }

    return pa.Table.from_pylist([summary(row) for row in rows])


def save_model(database: Database, name: str, path: Path, force: bool) -> None:
    if path.suffix != ".safetensors":
        raise InputError(f"A model file's name ends in .safetensors, unlike {path}.")
    if not force:
        refuse_to_overwrite(path)
    write_model(choose_bridge(database, name).model, path)
