"""Lay one slab on another, whatever their rotation, mirror image, shift, wrapping or atom order."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from storehouse.geometry.lattice import nearest_image, reduce_lattice
from storehouse.geometry.structures import UP, Structure

CELL_TOLERANCE = 0.01  # Å between the in-plane cell vectors of one slab
_IN_PLANE = np.array([True, True, False])
_STEPS = np.array([step for step in product((1, 0, -1), repeat=2) if any(step)], dtype=float)


@dataclass(frozen=True, eq=False)
class Sheet:
    """A slab in one piece, periodic in its plane alone."""

    numbers: np.ndarray
    positions: np.ndarray
    frame: np.ndarray  # the two shortest in-plane vectors, then the unit normal

    @classmethod
    def of(cls, structure: Structure, axis: int, normal: np.ndarray, height: np.ndarray) -> Self:
        """`axis`, `normal` and `height` come from the structure's layout."""
        positions = structure.positions
        if structure.pbc[axis]:
            across = structure.cell[axis]
            crossings = (height - positions @ normal) / (across @ normal)
            positions = positions + np.rint(crossings - crossings[0])[:, None] * across
        in_plane = np.arange(3) != axis
        basis, _ = reduce_lattice(np.array(structure.cell), in_plane)
        return cls(np.array(structure.numbers), np.array(positions), np.vstack([basis[in_plane], normal]))

    @classmethod
    def upright(cls, slab: Structure) -> Self:
        """Of a slab that is in one piece and faces along z."""
        basis, _ = reduce_lattice(np.array(slab.cell), _IN_PLANE)
        basis[2] = UP
        return cls(np.array(slab.numbers), np.array(slab.positions), basis)

    def as_structure(self) -> Structure:
        free = np.zeros(len(self.numbers), dtype=bool)
        return Structure(self.numbers, self.positions, free, self.frame, _IN_PLANE)

    @property
    def area(self) -> float:
        return abs(float(np.linalg.det(self.frame)))


class Alignment(NamedTuple):
    rotation: np.ndarray  # a vector `v` of the moving slab becomes `v @ rotation`
    order: np.ndarray  # for each atom of the target, its twin in the moving slab
    misfit: np.ndarray  # (atoms, 3) from each atom of the target to its twin


def alignments(moving: Sheet, target: Sheet, tolerance: float) -> Iterator[Alignment]:
    """Every way to put each atom within `tolerance` of a twin, with the same side up."""
    if len(moving.numbers) != len(target.numbers):
        return
    basis, dual = reduce_lattice(target.frame, _IN_PLANE)
    # The lowest atoms move least in a relaxation, so they set the shift.
    pivot = int(np.argmin(target.positions @ target.frame[2]))
    height = moving.positions @ moving.frame[2]
    twins = np.flatnonzero((moving.numbers == target.numbers[pivot]) & (height < height.min() + tolerance))
    for rotation in _rotations(moving.frame, target.frame):
        turned = moving.positions @ rotation
        for twin in twins:
            placed = turned + (target.positions[pivot] - turned[twin])
            order, misfit = np.empty(len(placed), dtype=np.int64), np.empty_like(placed)
            if _pair(
                moving.numbers,
                placed,
                target.numbers,
                target.positions,
                basis,
                dual,
                tolerance,
                order,
                misfit,
            ):
                yield Alignment(rotation, order, misfit)


def _rotations(moving: np.ndarray, target: np.ndarray) -> Iterator[np.ndarray]:
    vectors = _STEPS @ moving[:2]
    lengths = np.linalg.norm(vectors, axis=1)
    firsts, seconds = (vectors[np.abs(lengths - np.linalg.norm(v)) < CELL_TOLERANCE] for v in target[:2])
    diagonal = np.linalg.norm(target[0] - target[1])
    for first, second in product(firsts, seconds):
        if abs(np.linalg.norm(first - second) - diagonal) < 2 * CELL_TOLERANCE:
            yield np.linalg.solve(np.array([first, second, moving[2]]), target)


@njit(cache=True)
def _pair(
    numbers: np.ndarray,
    positions: np.ndarray,
    target_numbers: np.ndarray,
    target: np.ndarray,
    basis: np.ndarray,
    dual: np.ndarray,
    tolerance: float,
    order: np.ndarray,
    misfit: np.ndarray,
) -> bool:
    count = len(numbers)
    taken = np.zeros(count, dtype=np.bool_)
    for i in range(count):
        for step in range(count):
            j = (i + step) % count  # copies mostly keep their order
            if taken[j] or numbers[j] != target_numbers[i]:
                continue
            x, y, z = nearest_image(
                positions[j, 0] - target[i, 0],
                positions[j, 1] - target[i, 1],
                positions[j, 2] - target[i, 2],
                basis,
                dual,
            )
            if x * x + y * y + z * z < tolerance**2:
                taken[j], order[i] = True, j
                misfit[i, 0], misfit[i, 1], misfit[i, 2] = x, y, z
                break
        else:
            return False
    return True
