"""The Lennard-Jones and Gupta potentials for clusters, without a cutoff."""

import numpy as np
from ase.data import atomic_numbers

from storehouse.energy.descent import Descent, Rule
from storehouse.energy.relax import KernelModel, advance
from storehouse.hashing import content_key
from storehouse.threads import compiled

# A and xi in eV, p, q, and r0 in Å: Cleri and Rosato, Phys. Rev. B 48, 22 (1993).
GUPTA = {
    "Al": (0.1221, 1.316, 8.612, 2.516, 2.864),
    "Ni": (0.0376, 1.070, 16.999, 1.189, 2.491),
    "Cu": (0.0855, 1.224, 10.960, 2.278, 2.556),
    "Rh": (0.0629, 1.660, 18.450, 1.867, 2.689),
    "Pd": (0.1746, 1.718, 10.867, 3.742, 2.749),
    "Ag": (0.1028, 1.178, 10.928, 3.139, 2.889),
    "Ir": (0.1156, 2.289, 16.980, 2.691, 2.715),
    "Pt": (0.2975, 2.695, 10.612, 4.004, 2.775),
    "Au": (0.2061, 1.790, 10.229, 4.036, 2.884),
    "Pb": (0.0980, 0.914, 9.576, 3.648, 3.501),
}


class LennardJones(KernelModel):
    """In reduced units, whatever the elements."""

    force_tolerance = 1e-3

    def __init__(self) -> None:
        super().__init__({"backend": "lj"}, "total", None, "cpu")

    def descend(self, numbers: np.ndarray, state: Descent, rule: Rule) -> None:
        _descend_lennard_jones(state, rule)


class Gupta(KernelModel):
    """Unlike atoms take the geometric mean of A and xi, and the arithmetic mean of the rest."""

    force_tolerance = 1e-4

    def __init__(self) -> None:
        super().__init__({"backend": "gupta", "parameters": content_key(GUPTA)}, "total", GUPTA, "cpu")
        self._species = np.zeros(256, dtype=np.int64)
        self._species[[atomic_numbers[symbol] for symbol in GUPTA]] = range(len(GUPTA))
        own = np.array(list(GUPTA.values()))
        self._pairs = (own[:, None] + own) / 2
        self._pairs[:, :, :2] = np.sqrt(own[:, None, :2] * own[:, :2])

    def descend(self, numbers: np.ndarray, state: Descent, rule: Rule) -> None:
        _descend_gupta(self._pairs, self._species[numbers], state, rule)


@compiled
def _descend_lennard_jones(state: Descent, rule: Rule) -> None:
    points, columns = state.trial.reshape(-1, 3), np.empty((3, len(state.radii)))
    while advance(state, rule, _lennard_jones(points, columns, state.trial_forces.reshape(-1, 3))):
        pass


@compiled
def _lennard_jones(points: np.ndarray, columns: np.ndarray, forces: np.ndarray) -> float:
    """Each pair is visited from both sides, and coordinates are read as columns, so that the loop vectorises."""
    xs, ys, zs = columns[0], columns[1], columns[2]
    for i in range(len(points)):
        xs[i], ys[i], zs[i] = points[i, 0], points[i, 1], points[i, 2]
    energy = 0.0
    for i in range(len(points)):
        fx = fy = fz = 0.0
        for j in range(len(points)):
            x, y, z = points[i, 0] - xs[j], points[i, 1] - ys[j], points[i, 2] - zs[j]
            inverse = (0.0 if i == j else 1.0) / (x * x + y * y + z * z + (1.0 if i == j else 0.0))
            sixth = inverse * inverse * inverse
            energy += 2 * sixth * (sixth - 1)
            push = 24 * sixth * (2 * sixth - 1) * inverse
            fx, fy, fz = fx + push * x, fy + push * y, fz + push * z
        forces[i, 0], forces[i, 1], forces[i, 2] = fx, fy, fz
    return energy


@compiled
def _descend_gupta(pairs: np.ndarray, species: np.ndarray, state: Descent, rule: Rule) -> None:
    points, slopes = state.trial.reshape(-1, 3), np.empty((len(species), len(species), 2))
    while advance(state, rule, _gupta(pairs, species, points, slopes, state.trial_forces.reshape(-1, 3))):
        pass


@compiled
def _gupta(pairs: np.ndarray, species: np.ndarray, points: np.ndarray, slopes: np.ndarray, forces: np.ndarray) -> float:
    energy, densities = 0.0, np.zeros(len(points))
    for i in range(len(points)):
        for j in range(i):
            x, y, z = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
            distance, first, second = np.sqrt(x * x + y * y + z * z), species[i], species[j]
            p, q, r0 = pairs[first, second, 2], pairs[first, second, 3], pairs[first, second, 4]
            repulsion = 2 * pairs[first, second, 0] * np.exp(p * (1 - distance / r0))
            hopping = pairs[first, second, 1] ** 2 * np.exp(2 * q * (1 - distance / r0))
            energy += repulsion
            densities[i] += hopping
            densities[j] += hopping
            slopes[i, j, 0], slopes[i, j, 1] = repulsion * p / (r0 * distance), hopping * q / (r0 * distance)
    forces[:] = 0
    for i in range(len(points)):
        root = np.sqrt(densities[i])
        energy -= root
        densities[i] = 1 / root if root else 0.0
        for j in range(i):
            push = slopes[i, j, 0] - slopes[i, j, 1] * (densities[i] + densities[j])
            for axis in range(3):
                force = push * (points[i, axis] - points[j, axis])
                forces[i, axis] += force
                forces[j, axis] -= force
    return energy
