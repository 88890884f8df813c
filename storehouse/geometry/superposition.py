"""Whether two clusters are one, whatever their rotation, mirror image, atom order and overall scale."""

from typing import NamedTuple, Self

import numpy as np

from storehouse.geometry.clusters import Survey, System, squared_distance
from storehouse.geometry.structures import Structure
from storehouse.threads import compiled

# The farthest that any atom may lie from its twin, in bonds.
SAME = 0.08  # relaxed under one model
ALIKE = 0.2  # under two
SAME_ENERGY = 0.01  # eV; under one model, only clusters this close are compared


class Outline(NamedTuple):
    """A cluster about its centre, with a root mean square radius of one. Atoms go by element, then outwards."""

    numbers: np.ndarray  # (atoms,)
    points: np.ndarray  # (atoms, 3)
    radii: np.ndarray  # (atoms,) distances from the centre, which no superposition changes
    bond: float  # in the same unit

    @classmethod
    def of(cls, numbers: np.ndarray, positions: np.ndarray, bond: float) -> Self:
        points = positions - positions.mean(axis=0)
        squares = (points * points).sum(axis=1)
        order, size = np.lexsort((squares, numbers)), np.sqrt(squares.mean())
        return cls(numbers[order], points[order] / size, np.sqrt(squares[order]) / size, float(bond / size))


def outline_of(system: System, cluster: Structure, found: Survey) -> Outline:
    return Outline.of(cluster.numbers, cluster.positions, 2 * system.radii().mean() * found.stretch)


@compiled
def shortlist(radii: np.ndarray, others: np.ndarray, among: np.ndarray, tolerance: float) -> np.ndarray:
    """Those of the rows `among` of `others` (clusters, atoms) whose radii could be the same cluster's."""
    found, count = np.empty(len(among), dtype=np.int64), 0
    for row in among:
        atom = 0
        while atom < len(radii) and abs(others[row, atom] - radii[atom]) <= tolerance:
            atom += 1
        if atom == len(radii):
            found[count] = row
            count += 1
    return found[:count]


def misfit(outline: Outline, points: np.ndarray, tolerance: float) -> float:
    """The largest distance between twins, in bonds, after the best fit; infinite if above `tolerance`.

    `points` are those of another outline of the same composition.
    """
    twins = _best_twins(outline.numbers, outline.points, points, tolerance * outline.bond)
    if twins[0] < 0:
        return np.inf
    left, _, right = np.linalg.svd(points[twins].T @ outline.points)
    largest = np.linalg.norm(points[twins] @ left @ right - outline.points, axis=1).max() / outline.bond
    return float(largest) if largest <= tolerance else np.inf


@compiled
def _best_twins(numbers: np.ndarray, own: np.ndarray, other: np.ndarray, tolerance: float) -> np.ndarray:
    """Two atoms fix a frame up to its handedness, so try each pair that could be their twins."""
    count, centre = len(own), np.zeros((1, 3))
    first = second = 0
    for i in range(count):
        first = i if squared_distance(own, i, centre, 0) > squared_distance(own, first, centre, 0) else first
    own_frame, frame = np.empty((count, 3)), np.empty((count, 3))
    _turn(own, first, first, own_frame)
    for i in range(count):
        is_wider = own_frame[i, 1] ** 2 + own_frame[i, 2] ** 2 > own_frame[second, 1] ** 2 + own_frame[second, 2] ** 2
        second = i if is_wider else second
    _turn(own, first, second, own_frame)

    best, twins, lowest = np.full(count, -1), np.empty(count, dtype=np.int64), np.inf
    for i in range(count):
        if numbers[i] != numbers[first] or _gap(own, first, centre, 0, other, i, centre, 0) > tolerance:
            continue
        for j in range(count):
            if numbers[j] != numbers[second] or _gap(own, second, centre, 0, other, j, centre, 0) > tolerance:
                continue
            if _gap(own, first, own, second, other, i, other, j) > 2 * tolerance:
                continue
            _turn(other, i, j, frame)
            for _ in range(2):
                # The frame carries its two atoms' errors, so twins may be farther apart than after the fit.
                squares = _pair_up(numbers, own_frame, frame, 3 * tolerance, twins)
                if squares < lowest:
                    best, lowest = twins.copy(), squares
                if lowest < (tolerance / 2) ** 2:
                    return best
                for k in range(count):
                    frame[k, 2] = -frame[k, 2]
    return best


@compiled
def _gap(a: np.ndarray, i: int, b: np.ndarray, j: int, c: np.ndarray, k: int, d: np.ndarray, m: int) -> float:
    return abs(np.sqrt(squared_distance(a, i, b, j)) - np.sqrt(squared_distance(c, k, d, m)))


@compiled
def _turn(points: np.ndarray, first: int, second: int, turned: np.ndarray) -> None:
    """Put `first` on the x axis and `second` in the xy plane. If they are in line, any plane will do."""
    x, y = points[first].copy(), points[second].copy()
    length = np.sqrt(x[0] ** 2 + x[1] ** 2 + x[2] ** 2)
    for axis, nudge in enumerate((1e-7, 2.7e-7, 1.4e-7)):
        x[axis], y[axis] = x[axis] / length, y[axis] + nudge
    along = x[0] * y[0] + x[1] * y[1] + x[2] * y[2]
    for axis in range(3):
        y[axis] -= along * x[axis]
    length = np.sqrt(y[0] ** 2 + y[1] ** 2 + y[2] ** 2)
    turned[:] = 0
    for axis in range(3):
        z = x[axis - 2] * y[axis - 1] - x[axis - 1] * y[axis - 2]
        for i in range(len(points)):
            turned[i, 0] += points[i, axis] * x[axis]
            turned[i, 1] += points[i, axis] * y[axis] / length
            turned[i, 2] += points[i, axis] * z / length


@compiled
def _pair_up(numbers: np.ndarray, own: np.ndarray, other: np.ndarray, reach: float, twins: np.ndarray) -> float:
    """Give each atom the nearest like atom that is still single. Returns the summed squares, or infinity."""
    is_taken, total = np.zeros(len(own), dtype=np.bool_), 0.0
    for i in range(len(own)):
        nearest = np.inf
        for j in range(len(own)):
            if numbers[i] == numbers[j] and not is_taken[j] and squared_distance(own, i, other, j) < nearest:
                nearest, twins[i] = squared_distance(own, i, other, j), j
        if nearest > reach * reach:
            return np.inf
        is_taken[twins[i]], total = True, total + nearest
    return total
