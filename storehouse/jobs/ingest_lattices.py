"""A table of lattice constants, read as the bulks that it describes."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from ase import Atoms

from storehouse.errors import InputError
from storehouse.records import Frame
from storehouse.sources.atoms import to_atoms
from storehouse.sources.given import Structures
from storehouse.sources.packing import File
from storehouse.sources.reading import Input
from storehouse.sources.tables import SUFFIXES, NoHeader, Row, read_table
from storehouse.surfaces.bulks import Alloy

_COLUMNS = {"alloy": ("alloy", "name", "formula"), "a": ("a",), "c": ("c",)}
_SENSIBLE = (2.0, 8.0)  # Å, for the four-atom cell of any metal
_LARGEST = 2**24  # bytes; a larger table is an export


def open_lattice_table(given: Structures) -> Input | None:
    """None for any other input."""
    if not (isinstance(given, str | os.PathLike) and os.fspath(given).lower().endswith(SUFFIXES)):
        return None
    file = File.at(Path(given).expanduser())
    if file.size > _LARGEST:
        return None
    try:
        table = read_table(file, _COLUMNS, ("alloy", "a"))
    except NoHeader:
        return None
    readers = {side: table.number_reader(side) for side in "ac"}
    return Input(file.source("lattices"), str(file.name), lambda: (partial(_bulk, row, readers) for row in table.rows))


def _bulk(row: Row, readers: dict[str, Callable[[str], float]]) -> Atoms:
    alloy = Alloy.parse(row.cells.get("alloy", ""))
    if row.is_too_long or (alloy.prototype == "L10" and "c" not in row.cells):
        raise InputError("it has more cells than the header" if row.is_too_long else "it is an L10 alloy without c")
    a = readers["a"](row.cells.get("a", ""))
    c = readers["c"](row.cells["c"]) if "c" in row.cells else a
    if not _SENSIBLE[0] < min(a, c) <= max(a, c) < _SENSIBLE[1]:
        raise InputError("its a and c are not those of a four-atom cell in Å")
    return to_atoms(Frame(alloy.bulk(a, c)))
