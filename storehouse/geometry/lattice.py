"""The minimum image, exact in skewed cells, and the distances built on it."""

import numpy as np
from numba import njit

from storehouse.geometry.structures import Batch, Structure


@njit(cache=True, inline="always")
def dot(a: np.ndarray, b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(cache=True)
def reduce_lattice(cell: np.ndarray, pbc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shortest basis of the periodic directions and its dual, with zero rows for the others.

    In this basis the nearest image is at most one step from the rounded one.
    """
    basis = np.zeros((3, 3))
    for i in range(3):
        for c in range(3):
            basis[i, c] = cell[i, c] * pbc[i]
    shortened = True
    while shortened:
        shortened = False
        for i in range(3):
            own, u, v = basis[i], basis[(i + 1) % 3], basis[(i + 2) % 3]
            along_u = np.rint(dot(own, u) / max(dot(u, u), 1e-30))
            along_v = np.rint(dot(own, v) / max(dot(v, v), 1e-30))
            for p, q in ((along_u, 0.0), (0.0, along_v), (1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)):
                x, y, z = (
                    own[0] - p * u[0] - q * v[0],
                    own[1] - p * u[1] - q * v[1],
                    own[2] - p * u[2] - q * v[2],
                )
                if x * x + y * y + z * z < dot(own, own) * (1 - 1e-9):
                    own[0], own[1], own[2] = x, y, z
                    shortened = True
    return basis, dual_basis(basis, pbc)


@njit(cache=True)
def reduce_lattices(cells: np.ndarray, pbc: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bases, duals = np.empty(cells.shape), np.empty(cells.shape)
    for s in range(len(cells)):
        basis, dual = reduce_lattice(cells[s], pbc[s])
        for i in range(3):
            for c in range(3):
                bases[s, i, c], duals[s, i, c] = basis[i, c], dual[i, c]
    return bases, duals


@njit(cache=True)
def dual_basis(basis: np.ndarray, pbc: np.ndarray) -> np.ndarray:
    # Ones on the Gram matrix's empty diagonal keep it invertible and leave those dual rows zero.
    gram = np.empty((3, 3))
    for i in range(3):
        for j in range(3):
            gram[i, j] = dot(basis[i], basis[j]) + (i == j and not pbc[i])
    cofactors = np.empty((3, 3))
    for i in range(3):
        for j in range(3):
            a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
            cofactors[i, j] = gram[a, c] * gram[b, d] - gram[a, d] * gram[b, c]
    dual = np.zeros((3, 3))
    for i in range(3):
        for j in range(3):
            for c in range(3):
                dual[i, c] += cofactors[i, j] * basis[j, c] / dot(gram[0], cofactors[0])
    return dual


@njit(cache=True, inline="always")
def shifted(
    x: float, y: float, z: float, basis: np.ndarray, p: float, q: float, r: float
) -> tuple[float, float, float]:
    return (
        x + p * basis[0, 0] + q * basis[1, 0] + r * basis[2, 0],
        y + p * basis[0, 1] + q * basis[1, 1] + r * basis[2, 1],
        z + p * basis[0, 2] + q * basis[1, 2] + r * basis[2, 2],
    )


@njit(cache=True)
def image_range(x: float, y: float, z: float, dual: np.ndarray, axis: int, reach: float) -> tuple[int, int]:
    """The steps along one basis vector that can leave (x, y, z) within `reach`, as range bounds."""
    fraction = x * dual[axis, 0] + y * dual[axis, 1] + z * dual[axis, 2]
    width = reach * np.sqrt(dual[axis, 0] ** 2 + dual[axis, 1] ** 2 + dual[axis, 2] ** 2)
    return int(np.ceil(-fraction - width)), int(np.floor(-fraction + width)) + 1


@njit(cache=True)
def nearest_image(x: float, y: float, z: float, basis: np.ndarray, dual: np.ndarray) -> tuple[float, float, float]:
    p = -np.rint(x * dual[0, 0] + y * dual[0, 1] + z * dual[0, 2])
    q = -np.rint(x * dual[1, 0] + y * dual[1, 1] + z * dual[1, 2])
    r = -np.rint(x * dual[2, 0] + y * dual[2, 1] + z * dual[2, 2])
    x, y, z = shifted(x, y, z, basis, p, q, r)
    best, shortest = (x, y, z), x * x + y * y + z * z
    reach = np.sqrt(shortest)
    p0, p1 = image_range(x, y, z, dual, 0, reach)
    q0, q1 = image_range(x, y, z, dual, 1, reach)
    r0, r1 = image_range(x, y, z, dual, 2, reach)
    for i in range(max(p0, -1), min(p1, 2)):
        for j in range(max(q0, -1), min(q1, 2)):
            for k in range(max(r0, -1), min(r1, 2)):
                a, b, c = shifted(x, y, z, basis, i, j, k)
                if a * a + b * b + c * c < shortest:
                    best, shortest = (a, b, c), a * a + b * b + c * c
    return best


@njit(cache=True)
def minimum_images(vectors: np.ndarray, offsets: np.ndarray, cells: np.ndarray, pbc: np.ndarray) -> np.ndarray:
    images = np.empty_like(vectors)
    for s in range(len(cells)):
        basis, dual = reduce_lattice(cells[s], pbc[s])
        for i in range(offsets[s], offsets[s + 1]):
            images[i, 0], images[i, 1], images[i, 2] = nearest_image(
                vectors[i, 0], vectors[i, 1], vectors[i, 2], basis, dual
            )
    return images


def minimum_image(vectors: np.ndarray, structure: Structure) -> np.ndarray:
    """The shortest periodic image of each vector (..., 3) in one structure's cell."""
    flat = np.array(vectors.reshape(-1, 3), dtype=np.float64, order="C")
    cells, pbc = np.array([structure.cell]), np.array([structure.pbc])
    return minimum_images(flat, np.array([0, len(flat)]), cells, pbc).reshape(vectors.shape)


def displacements(start: Batch, end_positions: np.ndarray) -> np.ndarray:
    """The shortest move (atoms, 3) that takes each atom to an image of its end position."""
    return minimum_images(end_positions - start.positions, start.offsets, start.cells, start.pbc)


def distance_matrix(structure: Structure) -> np.ndarray:
    vectors = structure.positions[None] - structure.positions[:, None]
    return np.linalg.norm(minimum_image(vectors, structure), axis=-1)


def dmae(first: Structure, second: Structure) -> float:
    """The mean absolute difference between two minimum-image distance matrices, in Å."""
    return float(np.abs(distance_matrix(first) - distance_matrix(second)).mean())
