"""What a click on a row shows: geometries for the viewer, and their lineage."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from ase.data import chemical_symbols, covalent_radii

from storehouse.geometry.structures import Structure
from storehouse.report.descriptors import typical_bond
from storehouse.report.parts import formula
from storehouse.report.style import element_colours
from storehouse.store.codec import decode_structure
from storehouse.store.database import Database
from storehouse.store.families import read_families
from storehouse.store.lineage import Lineage


def read_exhibits(database: Database, ids: Iterable[int]) -> dict[str, Any]:
    with database.reading() as connection:
        families = read_families(connection, sorted(set(ids)))
    exhibits, numbers = {}, set()
    for structure_id, family in families.items():
        views = []
        for row in family.members:
            stage = "start" if row.stage == "initial" else row.stage
            label = f"{formula(row.adsorbate)}, {stage}" if row.adsorbate else stage
            about = {"id": row.id, "label": label, "formula": row.formula, "flagged": row.id in family.flagged}
            about["colours"] = {str(z): colour for z, colour in element_colours(frozenset(row.numbers)).items()}
            views.append(about | _geometry(decode_structure(row), row.kind == "cluster"))
            numbers.update(row.numbers)
        exhibits[str(structure_id)] = {"views": views, "lineage": _nested(family.lineage)}
    elements = {str(z): {"symbol": chemical_symbols[z], "radius": float(covalent_radii[z])} for z in sorted(numbers)}
    return {"exhibits": exhibits, "elements": elements}


def _geometry(structure: Structure, is_cluster: bool) -> dict[str, Any]:
    geometry = {"numbers": structure.numbers.tolist(), "positions": structure.positions.round(3).tolist()}
    if is_cluster:
        return geometry | {"bond": round(typical_bond(structure.positions), 3)}
    return geometry | {"cell": structure.cell.round(3).tolist(), "across": _vacuum_axis(structure)}


def _vacuum_axis(slab: Structure) -> int:
    """The cell vector that leaves the surface; the viewer repeats the slab along the other two."""
    if not slab.pbc.all():
        return int(np.argmin(slab.pbc))
    inverse = np.linalg.inv(slab.cell)
    fractions = np.sort(slab.positions @ inverse % 1, axis=0)
    gaps = np.diff(fractions, axis=0, append=fractions[:1] + 1).max(axis=0)
    return int(np.argmax(gaps / np.linalg.norm(inverse, axis=0)))


def _nested(lineage: Lineage) -> list[Any]:
    return [lineage.text, *map(_nested, lineage.children)]
