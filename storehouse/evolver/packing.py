"""Clusters as touching spheres: push them apart, add atoms in the best hollows, take the loosest away."""

import numpy as np

from storehouse.evolver.symmetry import NO_SYMMETRY, orbit
from storehouse.geometry.clusters import contact_ratios, squared_distance
from storehouse.threads import compiled

TOUCHING = 0.85  # of a bond: the closest that a new atom may come
SPAN = 1.55  # bonds between two of the atoms that a new one rests on; a square's diagonal is 1.41


@compiled
def press(points: np.ndarray, radii: np.ndarray, pull: float, steps: int) -> np.ndarray:
    """Descend on the overlap between atoms, and on a `pull` to the origin that fades out. Keeps any symmetry."""
    points, pushes = points.copy(), np.empty(points.shape)
    for step in range(steps):
        fading = pull * max(0.0, 1 - 1.25 * step / steps)
        pushes[:] = 0
        for i in range(len(points)):
            for j in range(i):
                square, bond = squared_distance(points, i, points, j), radii[i] + radii[j]
                if square < bond * bond:
                    strength = 0.3 * (bond / np.sqrt(square + 1e-12) - 1)
                    for axis in range(3):
                        pushes[i, axis] += strength * (points[i, axis] - points[j, axis])
                        pushes[j, axis] -= strength * (points[i, axis] - points[j, axis])
        for i in range(len(points)):
            for axis in range(3):
                points[i, axis] += pushes[i, axis] - fading * points[i, axis]
    return points


@compiled
def _contact(ratio_squared: float) -> float:
    """A neighbour counts as one, and fades out towards the second shell."""
    return 1 / (1 + (ratio_squared / 1.65) ** 6)


@compiled
def coordinations(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    ratios, counts = contact_ratios(points, radii), np.zeros(len(points))
    for i in range(len(points)):
        for j in range(len(points)):
            counts[i] += _contact(ratios[i, j] ** 2)
    return counts


def loosest(points: np.ndarray, radii: np.ndarray, count: int, chance: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of `count` atoms, each the least bound once those before it are gone. `chance` is in neighbours."""
    gone, luck = np.zeros(len(points), dtype=bool), chance * rng.gumbel(size=len(points))
    for _ in range(count):
        left = np.flatnonzero(~gone)
        gone[left[np.argmin(coordinations(points[left], radii[left]) - luck[left])]] = True
    return gone


def grown(
    points: np.ndarray,
    bond: float,
    size: int,
    chance: float,
    rng: np.random.Generator,
    group: np.ndarray = NO_SYMMETRY,
    avoided: np.ndarray | None = None,
) -> np.ndarray:
    """`points` and, after them, whole orbits in the best hollows, until there are at least `size` atoms."""
    avoided = np.empty((0, 3)) if avoided is None else avoided
    while len(points := _grow(points, bond, size, group, chance * rng.gumbel(size=251), avoided)) < size:
        # Too few atoms for a hollow, or none that the symmetry allows.
        direction = rng.normal(size=3)
        direction /= np.linalg.norm(direction)
        outside = points[np.argmax(points @ direction)] + bond * direction
        points = np.concatenate([points, orbit(outside, group, TOUCHING * bond)])
        points = press(points, np.full(len(points), bond / 2), 0.01, 20)
    return points


@compiled
def _grow(
    start: np.ndarray, bond: float, size: int, group: np.ndarray, luck: np.ndarray, avoided: np.ndarray
) -> np.ndarray:
    points, count = np.empty((max(size, len(start)) + len(group), 3)), len(start)
    hollows, scores, found = np.empty((40 * len(points), 3)), np.empty(40 * len(points)), 0
    for i in range(count):
        for axis in range(3):
            points[i, axis] = start[i, axis]
    for i in range(count):
        found = _add_hollows(points[:count], i, i, bond, hollows, scores, found, luck, avoided)

    while count < size and found:
        best = np.argmax(scores[:found])
        if scores[best] == -np.inf:
            break
        images, scores[best] = orbit(hollows[best], group, TOUCHING * bond), -np.inf
        if _fit(images, 0, points[:count], bond, 0.9 * TOUCHING) < 0:
            continue
        for i in range(len(images)):
            for axis in range(3):
                points[count + i, axis] = images[i, axis]
        for k in range(found):
            if scores[k] > -np.inf:
                gain = _fit(hollows, k, images, bond, TOUCHING)
                scores[k] = -np.inf if gain < 0 else scores[k] + gain
        # The hollows beside the other images are images of these.
        found = _add_hollows(
            points[: count + len(images)], count, count + len(images), bond, hollows, scores, found, luck, avoided
        )
        count += len(images)
    return points[:count].copy()


@compiled
def _fit(places: np.ndarray, k: int, points: np.ndarray, bond: float, closest: float) -> float:
    """The neighbours that an atom at place `k` would have, or -1 if there is no room."""
    for i in range(len(points)):
        if squared_distance(places, k, points, i) < (closest * bond) ** 2:
            return -1.0
    total = 0.0
    for i in range(len(points)):
        total += _contact(squared_distance(places, k, points, i) / bond**2)
    return total


@compiled
def _add_hollows(
    points: np.ndarray,
    atom: int,
    partners: int,
    bond: float,
    hollows: np.ndarray,
    scores: np.ndarray,
    found: int,
    luck: np.ndarray,
    avoided: np.ndarray,
) -> int:
    """Append the free places one bond from `atom` and from two of the first `partners` atoms."""
    near, count, reach = np.empty(partners, dtype=np.int64), 0, (SPAN * bond) ** 2
    for j in range(partners):
        if j != atom and squared_distance(points, atom, points, j) < reach:
            near[count] = j
            count += 1
    for m in range(count):
        for n in range(m):
            j, k = near[m], near[n]
            if squared_distance(points, j, points, k) > reach:
                continue
            ax, ay, az = points[j, 0] - points[atom, 0], points[j, 1] - points[atom, 1], points[j, 2] - points[atom, 2]
            bx, by, bz = points[k, 0] - points[atom, 0], points[k, 1] - points[atom, 1], points[k, 2] - points[atom, 2]
            aa, bb, ab = ax * ax + ay * ay + az * az, bx * bx + by * by + bz * bz, ax * bx + ay * by + az * bz
            area = aa * bb - ab * ab
            p, q = bb * (aa - ab) / (2 * area), aa * (bb - ab) / (2 * area)  # the circumcentre is p a + q b
            rise = (bond * bond - (p * aa + q * bb) / 2) / area
            for side in (-1.0, 1.0):
                if not rise > 0 or found == len(hollows):
                    break
                up = side * np.sqrt(rise)
                hollows[found, 0] = points[atom, 0] + p * ax + q * bx + up * (ay * bz - az * by)
                hollows[found, 1] = points[atom, 1] + p * ay + q * by + up * (az * bx - ax * bz)
                hollows[found, 2] = points[atom, 2] + p * az + q * bz + up * (ax * by - ay * bx)
                neighbours = _fit(hollows, found, points, bond, TOUCHING)
                if neighbours >= 0 and _fit(hollows, found, avoided, bond, 0.3) >= 0:
                    scores[found] = neighbours + luck[found % len(luck)]
                    found += 1
    return found
