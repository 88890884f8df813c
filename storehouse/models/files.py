"""Model files: safetensors, with the model's description in the header. Nothing here imports torch."""

import json
from functools import cache
from pathlib import Path

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from storehouse.errors import InputError
from storehouse.files import replacing
from storehouse.records import Model

FORMAT = 1
LARGEST = 2**29  # bytes


def shipped_path(kind: str) -> Path:
    """`kind` is bridge, sites or classifier."""
    return Path(__file__).parent / "weights" / f"{kind}.safetensors"


def write_model(model: Model, path: Path) -> None:
    if model.weights is None:
        raise InputError(f"A {model.kind} has no weights to save.")
    header = {"format": FORMAT, "kind": model.kind, "settings": model.settings, "training": model.training}
    with replacing(path) as partial:
        partial.write_bytes(
            safetensors.numpy.save(safetensors.numpy.load(model.weights), {"storehouse": json.dumps(header)})
        )


def read_model(path: Path) -> Model:
    try:
        if path.stat().st_size > LARGEST:
            raise InputError(f"{path} is larger than the limit of {LARGEST // 2**20} MB for a model.")
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})["storehouse"])
            if header["format"] > FORMAT:
                raise InputError(f"{path} was written by a newer storehouse. Upgrade storehouse to use it.")
            weights = safetensors.numpy.save({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        return Model(header["kind"], header["settings"], weights, header["training"])
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        raise InputError(f"{path} is not a storehouse model file ({type(error).__name__}: {error}).") from error


@cache
def shipped(kind: str) -> Model:
    return read_model(shipped_path(kind))
