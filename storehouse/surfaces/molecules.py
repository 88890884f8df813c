"""Adsorbates to place: the binding atom first and at the origin, the surface below."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from storehouse.errors import InputError
from storehouse.geometry.adsorbates import upright
from storehouse.geometry.lattice import minimum_image
from storehouse.geometry.layout import VACUUM, find_layout
from storehouse.geometry.structures import UP, Batch, Structure
from storehouse.surfaces.adsorbates import binding_rank, name_adsorbate, piece_count

_OTHER_ATOMS: dict[str, list[tuple[str, float, float, float]]] = {
    **{atom: [] for atom in "HCNOS"},
    "CH": [("H", 0, 0, 1.10)],
    "CH2": [("H", 0.63, 0.63, 0.63), ("H", -0.63, -0.63, 0.63)],
    "CH3": [("H", 1.03, 0, 0.37), ("H", -0.515, 0.892, 0.37), ("H", -0.515, -0.892, 0.37)],
    "NH": [("H", 0, 0, 1.03)],
    "OH": [("H", 0, 0, 0.97)],
    "SH": [("H", 0, 0, 1.35)],
    "H2O": [("H", 0.57, 0.77, 0.15), ("H", 0.57, -0.77, 0.15)],
    "CO": [("O", 0, 0, 1.16)],
    "NO": [("O", 0, 0, 1.18)],
    "OOH": [("O", 1.28, 0, 0.66), ("H", 1.30, 0.93, 0.98)],
}
_SYNONYMS = {"HO": "OH", "HS": "SH", "HN": "NH", "OH2": "H2O", "HO2": "OOH", "O2H": "OOH", "HOO": "OOH", "HCO": "CHO"}
BUILT_IN = tuple(_OTHER_ATOMS)


def standard_name(name: str) -> str:
    """HO, OH* and *OH are OH."""
    bare = name.strip().strip("*")
    return _SYNONYMS.get(bare, bare)


def spellings(name: str) -> list[str]:
    return [name, *(other for other, standard in _SYNONYMS.items() if standard == name)]


@dataclass(frozen=True, eq=False)
class Molecule:
    name: str
    numbers: np.ndarray
    arms: np.ndarray  # (atoms, 3) from the binding atom

    def standing_on(self, normal: np.ndarray) -> Self:
        return self if normal[2] == 1 else replace(self, arms=upright(self.arms, UP, normal))

    @classmethod
    def named(cls, name: str) -> Self:
        name = standard_name(name)
        if name not in _OTHER_ATOMS:
            raise InputError(
                f"There is no adsorbate {name!r}. Choose from {', '.join(BUILT_IN)}, or give a structure file."
            )
        atoms = [("O" if name == "H2O" else name[0], 0, 0, 0), *_OTHER_ATOMS[name]]
        numbers = np.array([atomic_numbers[atom[0]] for atom in atoms], dtype="u1")
        return cls(name, numbers, np.array([atom[1:] for atom in atoms], dtype=float))

    @classmethod
    def of(cls, structure: Structure, binding: str | None = None) -> Self:
        """The user's own. It binds through the element or atom index `binding`, else through C, N, O or S."""
        if find_layout(Batch.of([structure])).dimensions[0]:
            raise InputError(f"{structure.formula} is periodic, or has under {VACUUM:g} Å of vacuum: not a molecule")
        symbols = [chemical_symbols[number] for number in structure.numbers]
        choices = [atom for atom, symbol in enumerate(symbols) if binding in (None, symbol, str(atom))]
        if not choices:
            raise InputError(f"{structure.formula} has no atom {binding!r} to bind through")
        anchor = min(choices, key=lambda atom: binding_rank(symbols[atom]))
        if symbols[anchor] == "H" and set(symbols) != {"H"}:
            raise InputError(f"{structure.formula} cannot bind through hydrogen")
        order = np.argsort(np.arange(len(symbols)) != anchor, kind="stable")
        reach = minimum_image(structure.positions[order] - structure.positions[anchor], structure)
        if np.linalg.norm(reach.sum(axis=0)) > 0.1:
            reach = upright(reach, reach.sum(axis=0), UP)
        else:  # bound through its middle, like CO2 through C: it lies flat
            reach = upright(reach, np.linalg.svd(reach)[2][-1], UP)
        placed = Structure(
            structure.numbers[order],
            reach,
            np.zeros(len(order), dtype=bool),
            np.zeros((3, 3)),
            np.zeros(3, dtype=bool),
        )
        name = name_adsorbate(placed, reach[:, 2])
        if piece_count(name) > 1:
            raise InputError(f"{structure.formula} is not one molecule, but {name}")
        return cls(name, placed.numbers, reach.round(8))
