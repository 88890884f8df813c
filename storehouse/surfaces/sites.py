"""Which site an adsorbate sits on, labelled as Catalysis-Hub labels it."""

from dataclasses import dataclass

import numpy as np
from ase.data import chemical_symbols
from numba import njit

from storehouse.geometry.adsorbates import anchor_atoms
from storehouse.geometry.lattice import dot
from storehouse.geometry.layout import Layout
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch
from storehouse.records import Site

OFF_CENTRE = 0.5  # Å beside the ideal point, past which the hub adds "-tilt"
FARTHEST = 4.0  # Å from the slab, past which an adsorbate has no site
_KINDS = {1: "top", 2: "bridge", 3: "hollow", 4: "4fold"}
# An atom is covered by one within this angle of the normal: 45° on (100), but 55° at a (211) step.
_COVERED = np.cos(np.radians(50.5))
# Two atoms form a bridge unless a third sees them at a wider angle, as on a square's diagonal.
_WIDEST = np.cos(np.radians(80.0))
_CLOUD, _NEAREST_EXPOSED = 26, 7


@dataclass(frozen=True, eq=False)
class Occupancy:
    site: Site
    atoms: np.ndarray  # the site's atoms, counted within the structure
    vectors: np.ndarray  # (atoms, 3) from the binding atom to each of them


def assign_sites(batch: Batch, layout: Layout) -> list[Occupancy | None]:
    """For each structure, the ideal site nearest to the binding atom as seen from above."""
    found: list[Occupancy | None] = [None] * len(batch)
    adsorbed = np.flatnonzero(layout.anchor >= 0)
    cloud = nearest_neighbours(batch, anchor_atoms(batch, layout)[adsorbed], _CLOUD, 9.0, ~layout.adsorbate)
    for row, index in enumerate(adsorbed.tolist()):
        if cloud.distances[row, 0] > FARTHEST:
            continue
        filled = int((cloud.distances[row] < 9.0).sum())
        members, offset, beneath, is_above_it = _locate(cloud.vectors[row, :filled], layout.normal[index])
        symbols = [chemical_symbols[number] for number in batch.numbers[cloud.atoms[row]].tolist()]
        by_share = batch[index].subset(~layout.adsorbate[batch.span(index)]).elements_by_share
        letters = {symbol: chr(ord("A") + rank) for rank, symbol in enumerate(by_share)}
        elements = sorted((symbols[member] for member in members), key=letters.__getitem__)
        kind = _KINDS[len(members)]
        parts = [kind + "-tilt" * (offset > OFF_CENTRE), "_".join(letters[symbol] for symbol in elements)]
        if kind == "bridge" and beneath >= 0:
            parts.append(letters[symbols[beneath]])
        elif kind == "hollow":
            parts.append("HCP" if is_above_it else "FCC")
        site = Site("|".join(parts), kind, "_".join(elements))
        found[index] = Occupancy(
            site, cloud.atoms[row, members] - batch.offsets[index], cloud.vectors[row, members]
        )
    return found


@njit(cache=True)
def _locate(vectors: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, float, int, bool]:
    """The nearest site's atoms, its lateral distance, the atom beneath, and whether that is dead centre."""
    count = len(vectors)
    height, flat = np.empty(count), np.empty((count, 3))
    for i in range(count):
        height[i] = dot(vectors[i], normal)
        for c in range(3):
            flat[i, c] = vectors[i, c] - height[i] * normal[c]
    exposed = np.ones(count, dtype=np.bool_)
    for i in range(count):
        for j in range(count):
            rise = height[j] - height[i]
            if rise > _COVERED * np.sqrt(rise * rise + _product(flat, i, j, j)):
                exposed[i] = False

    near = np.empty(min(_NEAREST_EXPOSED, exposed.sum()), dtype=np.int64)
    unused = exposed.copy()
    for slot in range(len(near)):
        best = -1
        for i in range(count):
            if unused[i] and (best < 0 or dot(flat[i], flat[i]) < dot(flat[best], flat[best])):
                best = i
        near[slot], unused[best] = best, False

    members, offset = near[:1], np.inf
    point = np.zeros(4)  # the site's lateral position, then its height
    for candidate in _candidates(flat, near):
        size = 4 - candidate.count(-1)
        centre, atoms = np.zeros(4), np.empty(size, dtype=np.int64)
        for k in range(size):
            atoms[k] = candidate[k]
            centre[3] += height[atoms[k]] / size
            for c in range(3):
                centre[c] += flat[atoms[k], c] / size
        if np.sqrt(dot(centre, centre)) < offset:
            members, offset, point = atoms, np.sqrt(dot(centre, centre)), centre

    spacing = np.sqrt(_product(flat, members[0], members[-1], members[-1]))
    beneath, aside = -1, np.inf
    for i in range(count):
        lateral = np.sqrt(max(dot(flat[i], flat[i]) - 2 * dot(flat[i], point) + dot(point, point), 0.0))
        if not exposed[i] and point[3] - height[i] < 1.2 * spacing and lateral < aside:
            beneath, aside = i, lateral
    return members, offset, beneath, aside < 0.3 * spacing


@njit(cache=True)
def _product(points: np.ndarray, origin: int, a: int, b: int) -> float:
    """The dot product of the vectors from `origin` to `a` and to `b`."""
    total = 0.0
    for c in range(3):
        total += (points[a, c] - points[origin, c]) * (points[b, c] - points[origin, c])
    return total


@njit(cache=True)
def _candidates(flat: np.ndarray, atoms: np.ndarray) -> list[list[int]]:
    """The top, bridge, threefold and fourfold sites among `atoms`, each padded to four with -1."""
    count = len(atoms)
    linked = np.zeros((count, count), dtype=np.bool_)
    for i in range(count):
        for j in range(i):
            a, b, clear = atoms[i], atoms[j], True
            for k in atoms:
                if k != a and k != b:
                    clear &= _product(flat, k, a, b) > _WIDEST * np.sqrt(
                        _product(flat, k, a, a) * _product(flat, k, b, b)
                    )
            linked[i, j] = linked[j, i] = clear
    sites = [[atom, -1, -1, -1] for atom in atoms]
    for i in range(count):
        for j in range(i):
            if linked[i, j]:
                sites.append([atoms[i], atoms[j], -1, -1])
            for k in range(i):
                if not (linked[i, k] and linked[j, k]):
                    continue
                if linked[i, j] and k < j:
                    sites.append([atoms[i], atoms[j], atoms[k], -1])
                for m in range(k):
                    if linked[i, m] and linked[j, m] and not linked[i, j] and not linked[k, m]:
                        sites.append([atoms[i], atoms[j], atoms[k], atoms[m]])
    return sites
