"""Read a table of adsorption energies: slab, adsorbate, energy and, if known, site, equation and facet."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from storehouse.errors import InputError
from storehouse.records import Skip
from storehouse.sources.packing import File
from storehouse.sources.tables import read_table

_COLUMNS = {
    "slab": ("slab", "alloy", "surface"),
    "adsorbate": ("adsorbate",),
    "energy": ("energy", "reaction_energy", "adsorption_energy", "reactionenergy", "adsorptionenergy"),
    "site": ("site",),
    "equation": ("equation",),
    "facet": ("facet",),
    "method": ("method", "model", "functional"),
    "unit": ("unit", "units", "energy_unit"),
}
_REQUIRED = ("slab", "adsorbate", "energy")
_UNIT = re.compile(r"[(\[]?([A-Za-z/ ]+)[)\]]?")


class TableRow(NamedTuple):
    where: str
    slab: str
    adsorbate: str
    energy: float  # eV
    site: str | None
    equation: str | None
    facet: str | None


def read_energy_table(file: File, sheet: str | None) -> Iterator[TableRow | Skip]:
    table = read_table(file, _COLUMNS, _REQUIRED, sheet)
    rows, unit = table.rows, table.units.get("energy", "eV")
    if rows and "slab" not in rows[0].cells and (beneath := _UNIT.fullmatch(rows[0].cells.get("energy", ""))):
        rows, unit = rows[1:], beneath[1]  # a row of units under the header
    for each in (unit, *(row.cells.get("unit", unit) for row in rows)):
        if each.lower() != "ev":
            raise InputError(f"{file.name} has its energies in {each}. Convert them to eV")
    if len(methods := sorted({row.cells["method"] for row in table.rows if "method" in row.cells})) > 1:
        raise InputError(f"{file.name} mixes the methods {', '.join(methods[:5])}. Ingest each from a table of its own")
    read_energy = table.number_reader("energy")
    for where, cells, is_too_long, _ in rows:
        try:
            # In `Pt,O,1,4` the decimals have become the site.
            if is_too_long or re.fullmatch(r"-?\d+ \d+", f"{cells.get('energy')} {cells.get('site')}"):
                raise InputError(
                    "it has more cells than the header; is a comma both its separator and its decimal mark?"
                )
            if not all(map(cells.get, _REQUIRED)):
                raise InputError("its slab, adsorbate or energy is empty")
            # pandas writes 111.0 where some rows have no facet.
            optional = (
                cells.get("site"),
                cells.get("equation"),
                re.sub(r"(?<=\d\d\d)[.,]0$", "", cells.get("facet", "")) or None,
            )
            yield TableRow(where, cells["slab"], cells["adsorbate"], read_energy(cells["energy"]), *optional)
        except InputError as error:
            yield Skip(where, str(error))
