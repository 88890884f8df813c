"""Ways to make a start without a model: seeds from nothing, and changes to a parent.

Each takes the atoms' radii, as the model has shown them, and gives positions in the same order.
"""

import numpy as np

from storehouse.evolver.packing import TOUCHING, coordinations, grown, loosest, press
from storehouse.evolver.symmetry import NO_SYMMETRY, orbit, point_groups

Generator = np.random.Generator
SEEDS_GROWN = 4
SHAKE = 0.02  # bonds


def shaken(points: np.ndarray, bond: float, rng: Generator) -> np.ndarray:
    """Symmetry would hold a relaxation on a saddle."""
    return points + rng.normal(0, SHAKE * bond, points.shape)


def looks_symmetric(points: np.ndarray, bond: float) -> bool:
    """Whether it is flat, or many of its atoms have a twin at the same mean distance from the rest."""
    reach = np.sort(np.linalg.norm(points[:, None] - points, axis=2).mean(axis=1))
    is_flat = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[-1] < 0.05 * bond
    return bool(is_flat or (np.diff(reach) < 0.015 * bond / len(points)).mean() > 0.25)


def random_seed(radii: np.ndarray, rng: Generator) -> np.ndarray:
    return _cloud(len(radii), 2 * radii.mean(), NO_SYMMETRY, rng)


def symmetric_noise(radii: np.ndarray, rng: Generator) -> np.ndarray:
    """A random cloud with the symmetry of a random group."""
    group = _draw_group(len(radii) // 3, rng)
    return _fitted(_cloud(len(radii), 2 * radii.mean(), group, rng), radii, rng)


def symmetric_seed(radii: np.ndarray, rng: Generator) -> np.ndarray:
    """A small random core with the symmetry of a random group, grown in its best hollows. The densest of a few."""
    bond, seeds = 2 * radii.mean(), []
    for _ in range(SEEDS_GROWN):
        group = _draw_group(3 * len(radii), rng)
        core = _cloud(min(len(radii), int(rng.integers(3, 14))), bond, group, rng)
        seeds.append(_fitted(grown(core, bond, len(radii), rng.uniform(0.05, 0.4), rng, group), radii, rng))
    return max(seeds, key=lambda seed: coordinations(seed, radii).sum())


def planar_seed(radii: np.ndarray, rng: Generator) -> np.ndarray:
    """A ragged ellipse of a close-packed sheet, rippled so that it folds if the model wants it to."""
    reach = int(np.sqrt(len(radii))) + 3
    cells = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1).T + rng.random(2)
    sheet = cells @ np.array([[1, 0, 0], [0.5, np.sqrt(0.75), 0]])
    angles = np.arctan2(sheet[:, 1], sheet[:, 0])
    outline = 1 + sum(rng.uniform(0, 0.5 / n) * np.cos(n * angles + rng.uniform(0, 7)) for n in (2, 3, 4))
    sheet[:, 2] = rng.normal(0, 0.07, len(sheet))
    inside = np.argsort(np.linalg.norm(sheet, axis=1) / outline)[: len(radii)]
    return _fitted(sheet[inside] * 2 * radii.mean(), radii, rng)


def cage_seed(radii: np.ndarray, rng: Generator) -> np.ndarray:
    """One close-packed layer on an ellipsoid."""
    axes = np.exp(rng.normal(0, 0.15, 3))
    axes *= radii.mean() * (np.sqrt(1.1 * len(radii)) + 0.1) * np.sqrt(3 / (axes**2).sum())
    points = rng.normal(size=(len(radii), 3))
    for _ in range(30):
        points = press(points / np.linalg.norm(points / axes, axis=1, keepdims=True), 1.1 * radii, 0.0, 1)
    return points / np.linalg.norm(points / axes, axis=1, keepdims=True)


def move_surface(parent: np.ndarray, radii: np.ndarray, rng: Generator) -> np.ndarray:
    """The least-bound atoms, or sometimes a whole cap, go to the best hollows."""
    if rng.random() < 0.75:
        gone = loosest(parent, radii, min(int(rng.geometric(0.5)), len(parent) // 2), 0.4, rng)
    else:
        ranks = np.argsort(np.argsort(parent @ rng.normal(size=3)))
        gone = ranks < rng.integers(1, 2 + len(parent) // 3)
    avoided = parent[[rng.choice(np.flatnonzero(gone))]]
    points = grown(parent[~gone], 2 * radii.mean(), len(parent), 0.25, rng, avoided=avoided)
    moved = parent.copy()
    moved[~gone], moved[rng.permutation(np.flatnonzero(gone))] = np.split(points, [(~gone).sum()])
    return press(moved, 0.93 * radii, 0.0, 5)


def add_noise(parent: np.ndarray, radii: np.ndarray, rng: Generator) -> np.ndarray:
    noisy = parent + rng.normal(0, rng.uniform(0.12, 0.3) * 2 * radii.mean(), parent.shape)
    return press(noisy - noisy.mean(axis=0), 0.95 * radii, 0.01, 15)


def swap(parent: np.ndarray, numbers: np.ndarray, rng: Generator) -> np.ndarray:
    """Unlike atoms trade places."""
    swapped = parent.copy()
    for _ in range(rng.geometric(0.7)):
        first = rng.integers(len(parent))
        second = rng.choice(np.flatnonzero(numbers != numbers[first]))
        swapped[[first, second]] = swapped[[second, first]]
    return swapped


def resized(points: np.ndarray, radii: np.ndarray, rng: Generator) -> np.ndarray:
    """A cluster of another size, with atoms added or taken away."""
    return _fitted(grown(points, 2 * radii.mean(), len(radii), 0.1, rng), radii, rng)


def _draw_group(largest: int, rng: Generator) -> np.ndarray:
    groups = [group for group in point_groups() if len(group) <= max(largest, 2)]
    return groups[rng.integers(len(groups))]


def _cloud(size: int, bond: float, group: np.ndarray, rng: Generator) -> np.ndarray:
    """At least `size` atoms, as whole orbits of random points in a ball, pressed together."""
    directions = rng.normal(size=(20 * size, 3))
    depths = rng.random((len(directions), 1)) ** (1 / 3 if len(group) == 1 else 1 / 2)
    places = directions * (depths * 0.7 * bond * size ** (1 / 3) / np.linalg.norm(directions, axis=1, keepdims=True))
    points = places[:size]
    if len(group) > 1:
        points = orbit(places[0], group, TOUCHING * bond)
        for place in places[1:]:
            if len(points) >= size:
                break
            images = orbit(place, group, TOUCHING * bond)
            if ((points - images[0]) ** 2).sum(axis=1).min() > (0.6 * bond) ** 2:
                points = np.concatenate([points, images])
    points = press(points, np.full(len(points), bond / 2), 0.1 / len(points) ** (1 / 3), 60)
    return grown(points, bond, size, 0.3, rng, group) if len(points) < size else points


def _fitted(points: np.ndarray, radii: np.ndarray, rng: Generator) -> np.ndarray:
    """Drop the spare atoms and deal out the elements: at random, or in shells with either end at the centre."""
    points = points[~loosest(points, np.full(len(points), radii.mean()), len(points) - len(radii), 0.1, rng)]
    depth = np.linalg.norm(points - points.mean(axis=0), axis=1)
    order = (rng.permutation(len(points)), np.argsort(depth), np.argsort(-depth))[rng.integers(3)]
    return press(points[order], 0.95 * radii, 0.0, 10)
