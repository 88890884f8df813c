"""Structures as a Parquet or CSV table, a row each, with nothing lost."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from ase.io.formats import open_with_compression

from storehouse.errors import InputError
from storehouse.geometry.structures import Structure
from storehouse.records import Frame
from storehouse.sources.atoms import to_atoms, to_frame
from storehouse.sources.packing import File
from storehouse.sources.spreadsheets import write_csv
from storehouse.sources.tables import NoHeader, Row, read_table

if TYPE_CHECKING:
    import pyarrow as pa

FORMATS = ("csv", "parquet")
_LISTS = ("symbols", "positions", "cell", "pbc", "fixed", "forces")  # JSON in a CSV file
_REQUIRED = ("total_energy", *_LISTS)
_TEXTS = ("info", "constraints", "arrays", "results")
_ROWS = 1000  # held at a time


def write_table(path: Path, described: pa.Table, images: Iterable[Atoms], file_format: str) -> None:
    """`described` has the columns that come first, with a row for each image."""
    import pyarrow as pa
    import pyarrow.parquet

    vectors, flags = pa.list_(pa.list_(pa.float64())), pa.list_(pa.bool_())
    types = [pa.float64(), pa.list_(pa.string()), vectors, vectors, flags, flags, vectors, *[pa.string()] * len(_TEXTS)]
    schema = pa.schema([*described.schema, *map(pa.field, (*_REQUIRED, *_TEXTS), types)])
    contents = map(_content, images)
    batches = ([row | next(contents) for row in batch.to_pylist()] for batch in described.to_batches(_ROWS))
    if file_format == "parquet":
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for rows in batches:
                writer.write_table(pa.Table.from_pylist(rows, schema))
        return
    with open_with_compression(str(path), "wb") as packed, io.TextIOWrapper(packed, "utf-8", newline="") as file:
        write_csv(file, [schema.names])
        for rows in batches:
            write_csv(file, ([_as_cell(row[name]) for name in schema.names] for row in rows))


def _content(atoms: Atoms) -> dict[str, Any]:
    frame = to_frame(atoms)
    return {
        "total_energy": frame.energy,
        "symbols": atoms.get_chemical_symbols(),
        **{name: getattr(frame.structure, name).tolist() for name in ("positions", "cell", "pbc", "fixed")},
        "forces": None if frame.forces is None else frame.forces.tolist(),
        **{name: getattr(frame, name) for name in _TEXTS},
    }


def _as_cell(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, list) else value


def read_entries(file: File, file_format: str) -> Iterator[Callable[[], Atoms]]:
    try:
        yield from (_parquet_entries if file_format == "parquet" else _csv_entries)(file)
    except NoHeader:
        raise InputError(
            f"{file.name} is not a table of structures from `export`: it lacks the columns {', '.join(_REQUIRED)}. "
            "For adsorption energies, use `ingest energies`"
        ) from None


def _parquet_entries(file: File) -> Iterator[Callable[[], Atoms]]:
    import pyarrow.parquet

    with file.open() as stream:
        table = pyarrow.parquet.ParquetFile(stream)
        if not set(table.schema_arrow.names) >= set(_REQUIRED):
            raise NoHeader
        for batch in table.iter_batches(_ROWS):
            yield from (partial(_atoms, row) for row in batch.to_pylist())


def _csv_entries(file: File) -> Iterator[Callable[[], Atoms]]:
    """It may have been through a spreadsheet since."""
    csv.field_size_limit(max(csv.field_size_limit(), 2**24))  # a cell holds all of a structure's positions
    table = read_table(file, {name: (name,) for name in (*_REQUIRED, *_TEXTS, "structure_id")}, _REQUIRED)
    readers = {name: table.number_reader(name) for name in ("total_energy", "structure_id")}

    def atoms_of(row: Row) -> Atoms:
        if row.is_too_long or row.is_too_short:
            raise InputError("it has more or fewer cells than the header")
        lists = {name: json.loads(row.cells.get(name, "null")) for name in _LISTS}
        return _atoms(
            row.cells | lists | {name: read(row.cells[name]) for name, read in readers.items() if name in row.cells}
        )

    yield from (partial(atoms_of, row) for row in table.rows)


def _atoms(row: dict[str, Any]) -> Atoms:
    if empty := [name for name in _LISTS if row[name] is None and name != "forces"]:
        raise InputError(f"it has no {empty[0]}")
    symbols, positions, cell, pbc, fixed, forces = (row[name] for name in _LISTS)
    numbers = np.array([atomic_numbers[symbol] for symbol in symbols])
    frame = Frame(
        Structure(numbers, np.array(positions), np.array(fixed, dtype=bool), np.array(cell), np.array(pbc)),
        energy=row.get("total_energy"),
        forces=forces,
        **{name: row.get(name) or None for name in _TEXTS},
    )
    return to_atoms(frame, {"id": int(row["structure_id"])} if row.get("structure_id") else None)
