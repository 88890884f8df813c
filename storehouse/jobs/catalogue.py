"""The models that a store can use: find, list and save them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from storehouse.errors import InputError
from storehouse.models.files import read_model, shipped, write_model
from storehouse.records import Model
from storehouse.store.database import Database
from storehouse.store.models import describe_models, find_model, names_of_kind
from storehouse.vocabulary import CLASSIFIER, SHIPPED, SITES

if TYPE_CHECKING:
    import pyarrow as pa

_SHIPPED_AS = {"bridge": SHIPPED, "sites": SITES, "classifier": CLASSIFIER}


class NamedModel(NamedTuple):
    name: str
    model: Model


def look_up(database: Database, name: str, kind: str) -> NamedModel | None:
    """A shipped model of this kind, any name in the store, or a file. Those from a file are named with their hash."""
    if name == _SHIPPED_AS[kind]:
        model = shipped(kind)
        with database.reading() as connection:
            known = find_model(connection, name)
        # `sites` and `classifier` keep their plain names in a store until a release ships other weights.
        is_plain = kind != "bridge" and (known is None or known.key == model.key)
        return NamedModel(name if is_plain else f"{name}-{model.key[:8]}", model)
    with database.reading() as connection:
        if known := find_model(connection, name):
            return NamedModel(name, known)
    if name.endswith(".safetensors"):
        model = read_model(Path(name).expanduser())
        return NamedModel(f"{Path(name).stem}-{model.key[:8]}", model)
    return None


def choose_model(database: Database, name: str, kind: str) -> NamedModel:
    found = look_up(database, name, kind)
    if found is None or found.model.kind != kind:
        with database.reading() as connection:
            known = [_SHIPPED_AS[kind], *names_of_kind(connection, kind)]
        raise InputError(f"There is no {kind} named {name!r}. Choose from: {', '.join(known)}.")
    return found


def list_models(database: Database) -> "pa.Table":
    import pyarrow as pa

    with database.reading() as connection:
        rows = describe_models(connection)
    for name, model in filter(None, (look_up(database, name, kind) for kind, name in _SHIPPED_AS.items())):
        if all(row["key"] != model.key for row in rows):
            rows.append(vars(model) | {"name": name, "key": model.key, "parent": None})

    def summary(row: dict[str, Any]) -> dict[str, Any]:
        training = row["training"] or {}
        return {
            "name": row["name"],
            "kind": row["kind"],
            "key": row["key"][:12],
            "parent": row["parent"],
            "training_pairs": training.get("pairs", {}).get("training"),
            "validation_dmae": (training.get("validation") or {}).get("dmae"),
            "validation_mae": (training.get("validation") or {}).get("mae"),
            "elements": " ".join(row["settings"].get("elements", ())) or None,
        }

    return pa.Table.from_pylist([summary(row) for row in rows])


def save_model(database: Database, name: str, path: Path, force: bool) -> None:
    if path.suffix != ".safetensors":
        raise InputError(f"A model file's name ends in .safetensors, unlike {path}.")
    database.check_output(path, force)
    found = look_up(database, name, next((kind for kind, own in _SHIPPED_AS.items() if own == name), "bridge"))
    if found is None:
        raise InputError(f"There is no model named {name!r}. `storehouse models` lists them.")
    write_model(found.model, path)
