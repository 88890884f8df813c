"""The nearest periodic images around chosen atoms, as dense arrays."""

from typing import NamedTuple

import numpy as np
from numba import njit

from storehouse.geometry.lattice import image_range, reduce_lattice, shifted
from storehouse.geometry.structures import Batch


class Neighbours(NamedTuple):
    """Nearest first. Unfilled slots name the centre itself, at the cutoff distance."""

    atoms: np.ndarray  # (centres, count) indices into the batch
    vectors: np.ndarray  # (centres, count, 3) from the centre to the image
    distances: np.ndarray  # (centres, count)


def nearest_neighbours(
    batch: Batch, centres: np.ndarray, count: int, cutoff: float, among: np.ndarray | None = None
) -> Neighbours:
    """Up to `count` images within `cutoff` of each atom in `centres`, drawn from the mask `among`."""
    if among is None:
        among = np.ones(len(batch.numbers), dtype=bool)
    atoms = np.repeat(centres[:, None], count, axis=1)
    vectors = np.zeros((len(centres), count, 3))
    vectors[:, :, 0] = cutoff
    squares = np.full((len(centres), count), float(cutoff) ** 2)
    owners = batch.owners[centres]
    _search(
        batch.positions,
        batch.offsets,
        batch.cells,
        batch.pbc,
        centres,
        owners,
        among,
        atoms,
        vectors,
        squares,
    )
    return Neighbours(atoms, vectors, np.sqrt(squares))


@njit(cache=True)
def _search(
    positions: np.ndarray,
    offsets: np.ndarray,
    cells: np.ndarray,
    pbc: np.ndarray,
    centres: np.ndarray,
    owners: np.ndarray,
    among: np.ndarray,
    atoms: np.ndarray,
    vectors: np.ndarray,
    squares: np.ndarray,
) -> None:
    last = atoms.shape[1] - 1
    for row in range(len(centres)):
        i, s = centres[row], owners[row]
        if row == 0 or s != owners[row - 1]:
            basis, dual = reduce_lattice(cells[s], pbc[s])
        for j in range(offsets[s], offsets[s + 1]):
            if not among[j]:
                continue
            x = positions[j, 0] - positions[i, 0]
            y = positions[j, 1] - positions[i, 1]
            z = positions[j, 2] - positions[i, 2]
            reach = np.sqrt(squares[row, last])
            p0, p1 = image_range(x, y, z, dual, 0, reach)
            q0, q1 = image_range(x, y, z, dual, 1, reach)
            r0, r1 = image_range(x, y, z, dual, 2, reach)
            for p in range(p0, p1):
                for q in range(q0, q1):
                    for r in range(r0, r1):
                        a, b, c = shifted(x, y, z, basis, p, q, r)
                        square = a * a + b * b + c * c
                        if square >= squares[row, last] or (i == j and p == 0 and q == 0 and r == 0):
                            continue
                        slot = last
                        while slot > 0 and squares[row, slot - 1] > square:
                            squares[row, slot], atoms[row, slot] = (
                                squares[row, slot - 1],
                                atoms[row, slot - 1],
                            )
                            for axis in range(3):
                                vectors[row, slot, axis] = vectors[row, slot - 1, axis]
                            slot -= 1
                        squares[row, slot], atoms[row, slot] = square, j
                        vectors[row, slot, 0], vectors[row, slot, 1], vectors[row, slot, 2] = a, b, c
