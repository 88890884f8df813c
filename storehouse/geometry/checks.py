"""Geometric sanity checks, after AdsorbML's, with bonds from covalent radii."""

from typing import NamedTuple

import numpy as np
from ase.data import chemical_symbols, covalent_radii

from storehouse.geometry.lattice import displacements
from storehouse.geometry.layout import Layout
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch

# Limits are multiples of two atoms' summed covalent radii.
COLLIDED = 0.65  # DFT puts N at 0.70 from La, and N2 is at 0.77
BONDED = 1.25
BROKEN = 1.5  # a bond within the adsorbate, or its last one to the slab
SLAB_BROKEN = 1.75  # soft metals stretch to 1.5 around a strong adsorbate and stay whole
_NEIGHBOURS, _CUTOFF = 14, 6.5


class Verdict(NamedTuple):
    check: str
    reason: str


class _Contacts:
    """The near neighbours of some atoms, measured in this geometry and, after `moves`, in another."""

    def __init__(self, batch: Batch, layout: Layout, centres: np.ndarray, moves: np.ndarray) -> None:
        self.batch, self.centres = batch, centres
        self.others, vectors, self.here = nearest_neighbours(batch, centres, _NEIGHBOURS, _CUTOFF)
        self.there = np.linalg.norm(vectors + moves[self.others] - moves[centres, None], axis=2)
        radii = covalent_radii[batch.numbers]
        self.bond = radii[centres, None] + radii[self.others]
        own, other = layout.adsorbate[centres, None], layout.adsorbate[self.others]
        self.within_adsorbate, self.within_slab, self.binding = own & other, ~own & ~other, own & ~other
        self.bonded = self.here < BONDED * self.bond

    def broken_in_adsorbate(self) -> np.ndarray:
        """Bonds here that are none in the other geometry."""
        return self.within_adsorbate & self.bonded & (self.there > BROKEN * self.bond)

    def broken_in_slab(self) -> np.ndarray:
        return self.within_slab & self.bonded & (self.there > SLAB_BROKEN * self.bond)

    def first_per_structure(self, contacts: np.ndarray, distances: np.ndarray) -> dict[int, str]:
        rows, slots = np.nonzero(contacts)
        structures, first = np.unique(self.batch.owners[self.centres[rows]], return_index=True)
        return {
            structure: f"{self._name(self.centres[row])} and {self._name(self.others[row, slot])} "
            f"are {distances[row, slot]:.2f} Å apart"
            for structure, row, slot in zip(structures.tolist(), rows[first], slots[first], strict=True)
        }

    def _name(self, atom: int) -> str:
        index = atom - self.batch.offsets[self.batch.owners[atom]]
        return f"{chemical_symbols[self.batch.numbers[atom]]} (atom {index})"


def check_structures(ends: Batch, layout: Layout, starts: Batch | None = None) -> list[list[Verdict]]:
    """The checks that each structure fails. Changes of bonding need the `starts`."""
    verdicts: list[list[Verdict]] = [[] for _ in range(len(ends))]

    def record(check: str, pairs: dict[int, str], remark: str = "") -> None:
        for structure, pair in pairs.items():
            if all(verdict.check != check for verdict in verdicts[structure]):
                verdicts[structure].append(Verdict(check, pair + remark))

    moves = np.zeros_like(ends.positions) if starts is None else displacements(starts, ends.positions)
    centres = np.flatnonzero(~ends.fixed | layout.adsorbate)
    after = _Contacts(ends, layout, centres, -moves)
    record("collision", after.first_per_structure(after.here < COLLIDED * after.bond, after.here))

    # A hydrogen left behind does not hold the rest, nor does the slab's underside.
    top = ends.max(np.where(layout.adsorbate, -np.inf, layout.height))[ends.owners]
    bottom = -ends.max(np.where(layout.adsorbate, -np.inf, -layout.height))[ends.owners]
    can_hold = (ends.numbers != 1) | ~ends.max(layout.adsorbate & (ends.numbers != 1))[ends.owners]
    holds = (after.binding & (after.here < BROKEN * after.bond)).any(axis=1)
    holds &= (can_hold & (layout.height > bottom) & (layout.height < top + _CUTOFF))[centres]
    loose = np.setdiff1d(np.flatnonzero(layout.anchor >= 0), ends.owners[centres[holds]]).tolist()
    record("desorbed", dict.fromkeys(loose, "the adsorbate is not bonded to the surface"))

    # Fixed atoms count as buried only under a free layer that is still above them.
    free_top = ends.max(np.where(~ends.fixed & ~layout.adsorbate, layout.height, -np.inf))[ends.owners]
    buried = ends.fixed & (layout.height < free_top - 1.0)
    sunk = (layout.height < free_top - 0.5)[centres, None]
    touching = after.binding & after.bonded & buried[after.others] & sunk
    record("intercalated", after.first_per_structure(touching, after.here), ", under the surface")

    if starts is not None:
        before = _Contacts(starts, layout, centres, moves)
        for check, lost, made in (
            ("dissociated", before.broken_in_adsorbate(), after.broken_in_adsorbate()),
            ("reconstructed", before.broken_in_slab(), after.broken_in_slab()),
        ):
            record(check, before.first_per_structure(lost, before.there), " but were bonded")
            record(check, after.first_per_structure(made, after.here), " but were not bonded")
    return verdicts
