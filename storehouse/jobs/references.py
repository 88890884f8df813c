"""The starts of the clean slabs and gases that adsorption energies are counted from."""

from collections import Counter
from typing import Any

import numpy as np
from ase import Atoms
from ase.build import molecule
from sqlalchemy import Row

from storehouse.jobs.intake import lay_out
from storehouse.records import Frame
from storehouse.sources.atoms import to_atoms, to_frame
from storehouse.sources.recipes import periodic
from storehouse.surfaces.bulks import parse_formula


def gas_molecule(gas: str, vacuum: float | None = None) -> Atoms:
    return molecule({"H2S": "SH2"}.get(gas, gas), vacuum=vacuum)


def gas_start(gas: str) -> Frame:
    return Frame(periodic(to_frame(gas_molecule(gas)).structure))


def clean_start(start: Frame, adsorbate: Counter[str]) -> Frame:
    """With the start's cell, fixed atoms and magnetic moments."""
    on_slab = ~lay_out([start.structure], [adsorbate])[1].adsorbate
    atoms = to_atoms(Frame(start.structure, constraints=start.constraints, arrays=start.arrays))
    return to_frame(atoms[np.flatnonzero(on_slab)])


def adsorbed_atoms(row: Row[Any]) -> Counter[str]:
    return parse_formula(row.adsorbate.replace("+", ""))
