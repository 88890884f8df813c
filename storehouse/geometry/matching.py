"""Lay one slab on another, whatever their rotation, mirror image, shift, wrapping or atom order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from storehouse.geometry.lattice import dot, dual_basis, nearest_image, reduce_lattice
from storehouse.geometry.layout import Layout
from storehouse.geometry.structures import UP, Batch, Structure

CELL_TOLERANCE = 0.01  # Å between the in-plane cell vectors of one slab
_IN_PLANE = np.array([True, True, False])
_STEPS = np.array([step for step in product((1, 0, -1), repeat=2) if any(step)], dtype=float)
_FIRST, _CLOSER, _EVERY = range(3)  # which alignments a search keeps
_Found = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Sheet:
    """A slab in one piece, periodic in its plane alone."""

    numbers: np.ndarray
    positions: np.ndarray
    frame: np.ndarray  # the two shortest in-plane vectors, then the unit normal

    @staticmethod
    def of(structure: Structure, axis: int, normal: np.ndarray, height: np.ndarray) -> "Sheet":
        """With all of its atoms. `axis`, `normal` and `height` come from the structure's layout."""
        whole = Layout(
            np.array([2]), np.array([axis]), normal[None], np.array([-1]), height, np.zeros(len(height), bool)
        )
        return slab_sheets(Batch.of([structure]), whole, [0])[0]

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
        (a, b, c), (d, e, f), (g, h, i) = self.frame.tolist()
        return abs(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))


def slab_sheets(batch: Batch, layout: Layout, structures: Iterable[int]) -> list[Sheet]:
    """The slabs of these structures, without their adsorbates."""
    if not (structures := list(structures)):
        return []
    rows, owners, slab = np.arange(len(batch)), batch.owners, ~layout.adsorbate
    across = batch.cells[rows, layout.axis] * batch.pbc[rows, layout.axis, None]
    rise = (across * layout.normal).sum(axis=1)
    crossings = (layout.height - (batch.positions * layout.normal[owners]).sum(axis=1)) / np.where(rise, rise, 1)[
        owners
    ]
    first = -batch.max(np.where(slab, -np.arange(len(slab)), 1 - len(slab)))
    positions = (batch.positions + np.rint(crossings - crossings[first][owners])[:, None] * across[owners])[slab]
    numbers, offsets = batch.numbers[slab], np.cumsum([0, *batch.sum(slab * 1)]).tolist()
    return [
        Sheet(
            numbers[offsets[index] : offsets[index + 1]],
            positions[offsets[index] : offsets[index + 1]],
            _frame(batch.cells[index], layout.axis[index], layout.normal[index]),
        )
        for index in structures
    ]


@njit(cache=True)
def _frame(cell: np.ndarray, axis: int, normal: np.ndarray) -> np.ndarray:
    basis, _ = reduce_lattice(cell, np.arange(3) != axis)
    frame = np.empty((3, 3))
    for c in range(3):
        frame[0, c], frame[1, c], frame[2, c] = basis[int(axis == 0), c], basis[2 - (axis == 2), c], normal[c]
    return frame


class Alignment(NamedTuple):
    rotation: np.ndarray  # a vector `v` of the moving slab becomes `v @ rotation`
    order: np.ndarray  # for each atom of the target, its twin in the moving slab
    misfit: np.ndarray  # (atoms, 3) from each atom of the target to its twin


def alignments(moving: Sheet, target: Sheet, tolerance: float) -> Iterator[Alignment]:
    """Every way to put each atom within `tolerance` of a twin, with the same side up."""
    return map(Alignment._make, _search(moving, target, tolerance, _EVERY))


def align(moving: Sheet, target: Sheet, tolerance: float, closest: bool = False) -> Alignment | None:
    """One of the `alignments`: the first, or the `closest`."""
    found = _search(moving, target, tolerance, _CLOSER if closest else _FIRST)
    return Alignment(*found[-1]) if found else None


def _search(moving: Sheet, target: Sheet, tolerance: float, wanted: int) -> list[_Found]:
    if len(moving.numbers) != len(target.numbers):
        return []
    arrays = (moving.numbers, moving.positions, moving.frame, target.numbers, target.positions, target.frame)
    return _align(*arrays, tolerance, wanted)


@njit(cache=True)
def _align(
    numbers: np.ndarray,
    positions: np.ndarray,
    frame: np.ndarray,
    target_numbers: np.ndarray,
    target: np.ndarray,
    target_frame: np.ndarray,
    tolerance: float,
    wanted: int,
) -> list[_Found]:
    basis, dual = reduce_lattice(target_frame, _IN_PLANE.copy())
    # The lowest atoms move least in a relaxation, so they set the shift.
    pivot = np.argmin(_times(target, target_frame.T.copy())[:, 2])
    height = _times(positions, frame.T.copy())[:, 2]
    twins = np.flatnonzero((numbers == target_numbers[pivot]) & (height < height.min() + tolerance))
    order, misfit = np.empty(len(numbers), dtype=np.int64), np.empty_like(target)
    least, found = np.inf, []
    for rotation in _rotations(frame, target_frame):
        turned = _times(positions, rotation)
        for twin in twins:
            shift = target[pivot] - turned[twin]
            total = _pair(
                numbers,
                turned,
                shift,
                target_numbers,
                target,
                basis,
                dual,
                target_frame[2],
                tolerance,
                least,
                order,
                misfit,
            )
            if total < least:
                found.append((rotation, order.copy(), misfit.copy()))
                if wanted == _FIRST:
                    return found
                if wanted == _CLOSER:
                    least = total - 1e-12
    return found


@njit(cache=True)
def _times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`rows @ matrix`, which in Numba would load SciPy's BLAS."""
    product = np.zeros((len(rows), 3))
    for i in range(len(rows)):
        for j in range(3):
            for k in range(len(matrix)):
                product[i, j] += rows[i, k] * matrix[k, j]
    return product


@njit(cache=True)
def _rotations(moving: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
    vectors = _times(_STEPS.copy(), moving[:2])
    across = target[0] - target[1]
    lengths = np.sqrt(dot(target[0], target[0])), np.sqrt(dot(target[1], target[1])), np.sqrt(dot(across, across))
    rotations = []
    for first in vectors:
        if abs(np.sqrt(dot(first, first)) - lengths[0]) >= CELL_TOLERANCE:
            continue
        for second in vectors:
            diagonal = np.sqrt(abs(dot(first, first) + dot(second, second) - 2 * dot(first, second)))
            side = np.sqrt(dot(second, second))
            if abs(side - lengths[1]) < CELL_TOLERANCE and abs(diagonal - lengths[2]) < 2 * CELL_TOLERANCE:
                axes = np.empty((3, 3))
                for c in range(3):
                    axes[0, c], axes[1, c], axes[2, c] = first[c], second[c], moving[2, c]
                rotations.append(_times(dual_basis(axes, np.ones(3, dtype=np.bool_)).T.copy(), target))
    return rotations


@njit(cache=True)
def _pair(
    numbers: np.ndarray,
    positions: np.ndarray,
    shift: np.ndarray,
    target_numbers: np.ndarray,
    target: np.ndarray,
    basis: np.ndarray,
    dual: np.ndarray,
    normal: np.ndarray,
    tolerance: float,
    to_beat: float,
    order: np.ndarray,
    misfit: np.ndarray,
) -> float:
    """The summed squares of the misfit, or infinity if an atom has no twin or the sum reaches `to_beat`."""
    count, total, reach = len(numbers), 0.0, tolerance * np.sqrt(dot(dual[0], dual[0]))
    taken = np.zeros(count, dtype=np.bool_)
    for i in range(count):
        for step in range(count):
            j = (i + step) % count  # copies mostly keep their order
            if taken[j] or numbers[j] != target_numbers[i]:
                continue
            x = positions[j, 0] + shift[0] - target[i, 0]
            y = positions[j, 1] + shift[1] - target[i, 1]
            z = positions[j, 2] + shift[2] - target[i, 2]
            # Most atoms are in another layer, or too far along a cell vector for any image to be near.
            if abs(x * normal[0] + y * normal[1] + z * normal[2]) >= tolerance:
                continue
            along = x * dual[0, 0] + y * dual[0, 1] + z * dual[0, 2]
            if abs(along - np.rint(along)) >= reach:
                continue
            x, y, z = nearest_image(x, y, z, basis, dual)
            if x * x + y * y + z * z < tolerance**2:
                taken[j], order[i] = True, j
                misfit[i, 0], misfit[i, 1], misfit[i, 2] = x, y, z
                total += x * x + y * y + z * z
                break
        else:
            return np.inf
        if total >= to_beat:
            return np.inf
    return total
