"""What a DFT run needs besides its atoms, in terms that every code shares."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from ase import Atoms
from ase.cell import Cell
from ase.constraints import FixAtoms, FixCartesian, FixedLine, FixedPlane, FixScaled
from ase.data import atomic_numbers

from storehouse.errors import InputError
from storehouse.geometry.layout import VACUUM, find_layout
from storehouse.geometry.structures import Batch, Structure
from storehouse.sources.atoms import allowed_moves

BOX_VACUUM = 12.0  # Å between the images of a molecule or cluster
# In Bohr magnetons. A start above the true moment comes down, but one of zero never leaves it.
_MOMENTS = {"V": 1.0, "Cr": 3.0, "Mn": 4.0, "Fe": 3.0, "Co": 2.0, "Ni": 1.0, "Eu": 7.0, "Gd": 7.0}
_SMALL_MOMENT = 0.2


@dataclass(frozen=True)
class Recipe:
    """The defaults are DBCata's."""

    functional: str = "RPBE"
    cutoff: float = 450.0  # eV
    k_length: float = 30.0  # Å: the k-points along a cell vector, times its length
    fmax: float = 0.05  # eV/Å
    max_steps: int = 300
    spin: bool = True
    pseudopotentials: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)  # the code's own; None takes one out

    def __post_init__(self) -> None:
        for name in ("cutoff", "k_length", "fmax", "max_steps"):
            if not 0 < getattr(self, name) < math.inf:
                raise InputError(f"--{name.replace('_', '-')} must be positive, not {getattr(self, name)}.")
        for element in self.pseudopotentials:
            if not atomic_numbers.get(element):
                raise InputError(f"--pseudopotential takes ELEMENT=NAME, and {element!r} is no element.")
        for name in (self.functional, *self.pseudopotentials.values()):
            if not re.fullmatch(r"[\w.+:,-]+", name):
                raise InputError(f"{name!r} is no name of a functional or pseudopotential.")
        for name in self.settings:
            if not re.fullmatch(r"[A-Za-z]\w*(\([\d,]+\))?", name):
                raise InputError(f"{name!r} is no name of a setting.")


def periodic(structure: Structure) -> Structure:
    """As plane-wave codes need it: periodic all round, in a right-handed cell. Molecules and clusters get a box."""
    cell, positions = structure.cell.copy(), structure.positions
    if not structure.pbc.all():
        room = np.zeros(3)
        if abs(np.linalg.det(cell)) > 1e-6:
            inverse = np.linalg.inv(cell)
            room = (1 - np.ptp(positions @ inverse, axis=0)) / np.linalg.norm(inverse, axis=0)
        if not structure.pbc.any() and room.min() < BOX_VACUUM - 1e-6:
            cell = np.diag(np.ceil(np.ptp(positions, axis=0) + BOX_VACUUM))
            positions = positions + (cell.diagonal() - positions.min(axis=0) - positions.max(axis=0)) / 2
        elif room[~structure.pbc].min() < VACUUM:
            raise InputError(f"its cell leaves less than {VACUUM:g} Å of vacuum where it is not periodic")
    cell[2] *= np.sign(np.linalg.det(cell))
    return replace(structure, positions=positions, cell=cell + 0.0, pbc=np.ones(3, dtype=bool))


def k_mesh(structure: Structure, k_length: float) -> tuple[int, ...]:
    """One point across each vacuum."""
    layout, lengths = find_layout(Batch.of([structure])), Cell(structure.cell).lengths()
    axes, dimensions = np.arange(3), int(layout.dimensions[0])
    is_solid = {0: False, 1: axes == lengths.argmin(), 2: axes != layout.axis[0], 3: True}[dimensions]
    return tuple(np.where(is_solid, np.maximum(1, np.rint(k_length / lengths)), 1).astype(int).tolist())


def starting_moments(atoms: Atoms) -> np.ndarray:
    """The structure's own, if it has any."""
    own = atoms.get_initial_magnetic_moments()
    if own.ndim > 1:
        raise InputError("its magnetic moments are not collinear")
    return own + 0.0 if own.any() else np.array([_MOMENTS.get(symbol, _SMALL_MOMENT) for symbol in atoms.symbols])


def with_flags(atoms: Atoms, along_cell: bool) -> Atoms:
    """A copy whose constraints are three flags per atom: for the cell vectors, or for x, y and z."""
    held = np.zeros((len(atoms), 3), dtype=bool)
    for axis, direction in enumerate(atoms.cell.array if along_cell else np.eye(3)):
        held[:, axis] = np.linalg.norm(allowed_moves(atoms, direction) - direction, axis=1) > 1e-8
    flagged, kind = atoms.copy(), FixScaled if along_cell else FixCartesian
    whole = held.all(axis=1)
    partly = [kind(atom, held[atom]) for atom in np.flatnonzero(held.any(axis=1) & ~whole)]
    flagged.set_constraint([FixAtoms(mask=whole)] * bool(whole.any()) + partly)
    # The flags allow only moves that the constraints allow, so they are the same if they allow as many.
    freedom = sum(allowed_moves(atoms, direction)[:, axis] for axis, direction in enumerate(np.eye(3)))
    is_per_atom = all(
        isinstance(c, FixAtoms | FixCartesian | FixScaled | FixedLine | FixedPlane) for c in atoms.constraints
    )
    if not (is_per_atom and np.allclose(freedom, (~held).sum(axis=1))):
        raise InputError(
            f"its constraints are not along {'cell vectors' if along_cell else 'x, y and z'}, as this code's are"
        )
    return flagged
