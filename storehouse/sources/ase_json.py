"""One structure as ASE's JSON text, which is how the hub and its bulk copy hold them."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from storehouse.errors import InputError
from storehouse.records import Frame
from storehouse.sources.limits import checked_structure

_BARE_GEOMETRY = {"numbers", "positions", "cell", "pbc", "constraints", "ctime", "mtime", "unique_id", "user"}


def frame_of_json(text: str, energy: float | None) -> Frame:
    """A bare geometry is read without ASE, at a fraction of the cost."""
    # orjson is three times as fast, but takes no NaN.
    content = json.loads(text) if "NaN" in text or "Infinity" in text else orjson.loads(text)
    (row_id,) = content["ids"]
    row = content[str(row_id)]
    constraints = row.get("constraints") or []
    if not row.keys() <= _BARE_GEOMETRY or any(each["name"] != "FixAtoms" for each in constraints):
        from storehouse.sources.atoms import to_frame
        from storehouse.sources.databases import json_rows

        frame = to_frame(next(json_rows(text)).toatoms())
        return frame if energy is None else replace(frame, energy=energy)
    structure = checked_structure(
        _array(row["numbers"], int),
        _array(row["positions"], float).reshape(-1, 3),
        _array(row["cell"], float).reshape(3, 3),
        _array(row["pbc"], bool).reshape(3),
    )
    if len(structure.positions) != len(structure):
        raise InputError("it has more or fewer positions than atoms")
    for constraint in constraints:
        structure.fixed[_array(constraint["kwargs"]["indices"], int)] = True
    return Frame(structure, energy=energy)


def _array(value: Any, kind: type) -> np.ndarray:
    if isinstance(value, dict):
        return _array(value["array"] if "array" in value else value["__ndarray__"][2], kind)
    return np.array(value, dtype=kind)
