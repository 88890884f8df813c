"""Read ASE databases without ever writing to them."""

import io
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import ase.db
import numpy as np
import orjson
from ase import Atoms
from ase.db.row import AtomsRow
from ase.db.sqlite import SQLite3Database

from storehouse.errors import InputError
from storehouse.records import Frame
from storehouse.sources.atoms import checked_structure, to_frame
from storehouse.sources.packing import File

_BARE_GEOMETRY = {"numbers", "positions", "cell", "pbc", "constraints", "ctime", "mtime", "unique_id", "user"}


@contextmanager
def read_only(file: File) -> Iterator[sqlite3.Connection]:
    address = f"{file.plain_path.absolute().as_uri()}?mode=ro" if file.plain_path else ":memory:"
    with closing(sqlite3.connect(address, uri=True)) as connection:
        if not file.plain_path:
            connection.deserialize(file.read())
        yield connection


def table_names(file: File) -> set[str]:
    with read_only(file) as connection:
        return {row[0] for row in connection.execute("SELECT name FROM sqlite_master")}


def database_rows(file: File, file_format: str) -> Iterator[AtomsRow]:
    if file_format == "json":
        yield from json_rows(file.read().decode("utf-8-sig"))
        return
    if "systems" not in table_names(file):
        raise InputError(f"{file.name} is not an ASE database")
    with read_only(file) as connection:
        database: Any = SQLite3Database(file.location, use_lock_file=False)
        database.connection, database.change_count = connection, 0
        yield from database.select()


def json_rows(text: str) -> Iterator[AtomsRow]:
    return ase.db.connect(io.StringIO(text), type="json", use_lock_file=False).select()


def frame_of_json(text: str, energy: float | None) -> Frame:
    """The one structure of ASE's JSON text. A bare geometry is read directly, which is ten times as fast."""
    # orjson is three times as fast, but takes no NaN.
    content = json.loads(text) if "NaN" in text or "Infinity" in text else orjson.loads(text)
    (row_id,) = content["ids"]
    row = content[str(row_id)]
    constraints = row.get("constraints") or []
    if not row.keys() <= _BARE_GEOMETRY or any(each["name"] != "FixAtoms" for each in constraints):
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


def atoms_of(row: AtomsRow) -> Atoms:
    """With the keys, data and calculator settings that `ase.io` drops."""
    atoms = row.toatoms()
    atoms.info = dict(row.data) | row.key_value_pairs
    if atoms.calc is not None:
        atoms.calc.parameters = row.get("calculator_parameters") or {}
    return atoms
