"""Read a table of adsorption energies: slab, adsorbate, energy and, if known, site and equation."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from storehouse.errors import InputError
from storehouse.records import Skip
from storehouse.sources.hub import finite
from storehouse.sources.reading import reading

_ALIASES = {"reaction_energy": "energy", "adsorption_energy": "energy"}
_REQUIRED = ("slab", "adsorbate", "energy")


class TableRow(NamedTuple):
    where: str
    slab: str
    adsorbate: str
    energy: float  # eV
    site: str | None
    equation: str | None
    facet: str | None


def read_energy_table(path: Path) -> Iterator[TableRow | Skip]:
    with reading(path, "a CSV table in UTF-8"), path.open(encoding="utf-8-sig", newline="") as file:
        lines = csv.reader(file, skipinitialspace=True)
        rows = (cells for cells in lines if any(cell.strip() for cell in cells))
        typed = next(rows, [])
        header = [_ALIASES.get(name, name) for name in ("_".join(cell.lower().split()) for cell in typed)]
        for name in _REQUIRED:
            if header.count(name) != 1:
                raise InputError(
                    f"{path} needs one comma-separated column {name!r}, but its header is {','.join(typed)!r}"
                )
        for cells in rows:
            where = f"{path}, line {lines.line_num}"
            values = {name: cell.strip() or None for name, cell in zip(header, cells, strict=False)}
            slab, adsorbate, energy = (values.get(name) for name in _REQUIRED)
            if any(cell.strip() for cell in cells[len(header) :]):
                yield Skip(where, "it has more cells than the header; is a comma used as a decimal mark?")
            elif not (slab and adsorbate and energy):
                yield Skip(where, "its slab, adsorbate or energy is empty")
            else:
                try:
                    number = finite(energy.replace("\N{MINUS SIGN}", "-"))
                except ValueError:
                    yield Skip(where, f"its energy {energy!r} is not a number")
                else:
                    yield TableRow(where, slab, adsorbate, number, *map(values.get, ("site", "equation", "facet")))
