"""Find which atom is which in two copies of one structure, after a DFT code has sorted, wrapped or moved them."""

import numpy as np

from storehouse.geometry.lattice import minimum_image
from storehouse.geometry.layout import is_molecular
from storehouse.geometry.structures import Structure

SAME_CELL = 1e-3  # Å
SAME_PLACE = 2e-4  # Å, the rounding of input files


def has_same_cell(first: Structure, second: Structure) -> bool:
    """A cell vector may be turned round, as VASP demands of a left-handed cell."""
    apart = np.minimum(*(np.abs(first.cell - sign * second.cell).max(axis=1) for sign in (1, -1)))
    return bool(apart.max() <= SAME_CELL)


def signature(structure: Structure) -> np.ndarray:
    """Three numbers that neither the order of the atoms nor their wrapping changes, to rule out most twins quickly."""
    waves = np.cos(2 * np.pi * structure.positions @ np.linalg.pinv(structure.cell))
    return np.asarray(np.cos(structure.numbers.astype(float)) @ waves / len(structure))


def moves_to(copy: Structure, original: Structure, order: np.ndarray) -> np.ndarray:
    """From each atom of the original to the nearest image of its twin."""
    return minimum_image(copy.positions[order] - original.positions, copy)


def twin_order(copy: Structure, original: Structure) -> tuple[np.ndarray, float] | None:
    """For each atom of the original its twin in the copy, and the farthest that any lies from it."""
    if copy.formula != original.formula or not has_same_cell(copy, original):
        return None

    def farthest(order: np.ndarray) -> float:
        return float(np.linalg.norm(moves_to(copy, original, order), axis=1).max())

    # Sorting by element mostly keeps the order within each.
    kept = np.empty(len(copy), dtype=int)
    kept[np.argsort(original.numbers, kind="stable")] = np.argsort(copy.numbers, kind="stable")
    if farthest(kept) <= SAME_PLACE:
        return kept, farthest(kept)
    nearest = _nearest_order(copy, original)
    # A molecule that has turned can be nearer to its own atoms' places in another order, which would break its bonds.
    is_kept = all(map(is_molecular, original.subset(nearest != kept).composition)) and farthest(nearest) > SAME_PLACE
    return (kept, farthest(kept)) if is_kept else (nearest, farthest(nearest))


def _nearest_order(copy: Structure, original: Structure) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment

    order = np.empty(len(copy), dtype=int)
    for number in np.unique(original.numbers):
        own, others = np.flatnonzero(original.numbers == number), np.flatnonzero(copy.numbers == number)
        apart = minimum_image(copy.positions[others][None] - original.positions[own][:, None], copy)
        order[own] = others[linear_sum_assignment(np.square(apart).sum(axis=2))[1]]
    return order
