"""A guess at a cluster's Hessian from its geometry alone: a spring on each bond, stiffer the shorter it is.

After Mones, Ortner and Csányi, Sci. Rep. 8, 13991 (2018). Its unit is the stiffness of a typical bond.
"""

import numpy as np

from storehouse.threads import compiled

DECAY = 9.0  # of a spring's logarithm, per relative stretch
SIDEWAYS = 0.01  # a spring's stiffness across its bond
FLOOR = 0.02  # every atom's tie to its place
REACH = 1.6  # bond lengths
STIFFEST = 10.0


def empty_factor(size: int) -> np.ndarray:
    """The Cholesky factor below the diagonal, zeros from there on, and the diagonal's reciprocals in a last column.

    Loops run on into the zeros, to a multiple of eight, so that none has a scalar tail.
    """
    return np.empty((size, (size + 15) // 8 * 8), dtype=np.float32)


@compiled
def factorise(positions: np.ndarray, radii: np.ndarray, factor: np.ndarray) -> None:
    _assemble(positions, radii, factor)
    for j in range(len(factor)):
        diagonal = factor[j, j]
        factor[j, j:] = 0
        for i in range(j, len(factor)):
            total = np.float32(0)
            for k in range((j + 7) // 8 * 8):
                total += factor[i, k] * factor[j, k]
            if i == j:
                factor[j, -1] = 1 / np.sqrt(diagonal - total)
            else:
                factor[i, j] = (factor[i, j] - total) * factor[j, -1]


@compiled
def solve(factor: np.ndarray, vector: np.ndarray) -> None:
    """Replace a force by the move that it causes. An empty factor leaves it as it is."""
    work = np.zeros(factor.shape[1], dtype=np.float32)
    for i in range(len(factor)):
        total = np.float32(0)
        for k in range((i + 7) // 8 * 8):
            total += factor[i, k] * work[k]
        work[i] = (vector[i] - total) * factor[i, -1]
    for i in range(len(factor) - 1, -1, -1):
        vector[i] = value = work[i] * factor[i, -1]
        for k in range((i + 7) // 8 * 8):
            work[k] -= value * factor[i, k]


@compiled
def _assemble(positions: np.ndarray, radii: np.ndarray, hessian: np.ndarray) -> None:
    count, points = len(radii), positions.reshape(-1, 3)
    ratios, typical = np.empty((count, count)), 0.0
    for i in range(count):
        nearest = np.inf
        for j in range(count):
            x, y, z = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
            ratios[i, j] = np.sqrt(x * x + y * y + z * z) / (radii[i] + radii[j])
            nearest = nearest if i == j else min(nearest, ratios[i, j])
        typical += nearest / count

    hessian[:] = 0
    for i in range(count):
        for a in range(3):
            hessian[3 * i + a, 3 * i + a] += FLOOR
        for j in range(i):
            if not 0 < ratios[i, j] < REACH * typical:
                continue
            spring = min(STIFFEST, np.exp(DECAY * (1 - ratios[i, j] / typical)))
            along = spring / (ratios[i, j] * (radii[i] + radii[j])) ** 2
            for a in range(3):
                for b in range(3):
                    value = along * (points[i, a] - points[j, a]) * (points[i, b] - points[j, b])
                    value += spring * SIDEWAYS * (a == b)
                    hessian[3 * i + a, 3 * i + b] += value
                    hessian[3 * j + a, 3 * j + b] += value
                    hessian[3 * i + a, 3 * j + b] -= value
