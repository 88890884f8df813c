"""The parts of a frame that are kept as ASE's JSON. Importing `ase.io` takes half a second, so it waits for one."""

import json
from typing import Any

import numpy as np

from storehouse.errors import InputError
from storehouse.records import Frame


def encode(values: dict[str, Any] | list[Any]) -> str | None:
    if not values:
        return None
    from ase.io.jsonio import MyEncoder

    try:
        return json.dumps(values, cls=MyEncoder, sort_keys=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"its info or constraints cannot be stored as JSON: {error}") from error


def decode(text: str | None) -> Any:
    if not text:
        return {}
    from ase.io.jsonio import object_hook

    return json.loads(text, object_hook=object_hook)


def with_each(frame: Frame, numbers: np.ndarray, placements: np.ndarray) -> list[Frame]:
    """A copy for each placement of the same free atoms, which get zeros in its per-atom arrays."""
    arrays = encode(
        {
            name: np.concatenate([values, np.zeros((len(numbers), *values.shape[1:]), values.dtype)])
            for name, values in decode(frame.arrays).items()
            if name != "masses"
        }
    )
    copies = frame.structure.with_each(numbers, placements)
    return [Frame(copy, frame.info, frame.constraints, arrays) for copy in copies]
