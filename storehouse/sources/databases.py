"""Read ASE databases without ever writing to them."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import ase.db
from ase import Atoms
from ase.db.row import AtomsRow
from ase.db.sqlite import SQLite3Database

from storehouse.errors import InputError
from storehouse.sources.packing import File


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


def atoms_of(row: AtomsRow) -> Atoms:
    """With the keys, data and calculator settings that `ase.io` drops."""
    atoms = row.toatoms()
    atoms.info = dict(row.data) | row.key_value_pairs
    if atoms.calc is not None:
        atoms.calc.parameters = row.get("calculator_parameters") or {}
    return atoms
