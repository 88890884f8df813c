"""Point groups, as arrays of matrices, and the orbit of a point under one."""

from functools import cache

import numpy as np

from storehouse.threads import compiled

NO_SYMMETRY = np.eye(3)[None]


@cache
def point_groups() -> list[np.ndarray]:
    """Cn, Cnv, Dn, Dnh and Dnd up to a sixfold axis, and the groups of the regular solids."""
    flip, mirror, level = np.diag([1.0, -1, -1]), np.diag([1.0, -1, 1]), np.diag([1.0, 1, -1])
    generators = [[mirror]]
    for order in range(2, 7):
        axis = _rotation([0, 0, 1], order)
        twist = _rotation([0, 0, 1], 2 * order) @ level
        generators += [[axis], [axis, mirror], [axis, flip], [axis, flip, level], [twist, flip]]
    tetrahedral = [_rotation([1, 1, 1], 3), flip]
    generators += [tetrahedral, [*tetrahedral, _rotation([0, 0, 1], 4) @ level]]
    generators += [
        [*tetrahedral, extra, level] for extra in (_rotation([0, 0, 1], 4), _rotation([0, 2, 1 + 5**0.5], 5))
    ]
    return [_closure(each) for each in generators]


def _rotation(axis: list[float], order: int) -> np.ndarray:
    cross, angle = np.cross(np.eye(3), np.array(axis) / np.linalg.norm(axis)), 2 * np.pi / order
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def _closure(generators: list[np.ndarray]) -> np.ndarray:
    elements = [np.eye(3)]
    for element in elements:
        for product in (element @ generator for generator in generators):
            if np.abs(np.array(elements) - product).max(axis=(1, 2)).min() > 1e-6:
                elements.append(product)
    return np.array(elements)


@compiled
def orbit(point: np.ndarray, group: np.ndarray, apart: float) -> np.ndarray:
    """The point's distinct images, itself first. If nearer than `apart` to one, it moves onto the axis or mirror."""
    images, here = np.zeros((len(group), 3)), point.copy()
    for _ in range(50):
        images[:] = 0
        for g in range(len(group)):
            for a in range(3):
                for b in range(3):
                    images[g, a] += group[g, a, b] * here[b]
        near, shift, farthest = 0, np.zeros(3), 0.0
        for g in range(len(group)):
            square = (images[g, 0] - here[0]) ** 2 + (images[g, 1] - here[1]) ** 2 + (images[g, 2] - here[2]) ** 2
            if square < apart * apart:
                near, farthest = near + 1, max(farthest, square)
                for a in range(3):
                    shift[a] += images[g, a] - here[a]
        if farthest < 1e-20:
            break
        for a in range(3):
            here[a] += shift[a] / near

    count = 0
    for g in range(len(group)):
        is_new = True
        for k in range(count):
            is_new &= (
                max(
                    abs(images[g, 0] - images[k, 0]), abs(images[g, 1] - images[k, 1]), abs(images[g, 2] - images[k, 2])
                )
                > 1e-4
            )
        if is_new:
            for a in range(3):
                images[count, a] = images[g, a]
            count += 1
    return images[:count]
