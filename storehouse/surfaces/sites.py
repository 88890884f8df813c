"""Which site an adsorbate sits on, labelled as Catalysis-Hub labels it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from ase.data import chemical_symbols
from numba import njit

from storehouse.geometry.adsorbates import anchor_atoms
from storehouse.geometry.lattice import dot
from storehouse.geometry.layout import Layout
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch, Structure, by_share, count_elements
from storehouse.records import Site

OFF_CENTRE = 0.5  # Å beside the ideal point, past which the hub adds "-tilt"
FARTHEST = 4.0  # Å from the slab, past which an adsorbate has no site
CLOUD_RADIUS = 9.0  # Å within which atoms are looked at
_KINDS = {1: "top", 2: "bridge", 3: "hollow", 4: "4fold"}
# An atom is covered by one within this angle of the normal: 45° on (100), but 55° at a (211) step.
_COVERED = np.cos(np.radians(50.5))
# Two atoms form a bridge unless a third sees them at a wider angle, as on a square's diagonal.
_WIDEST = np.cos(np.radians(80.0))
_EVEN = 0.15  # Å
_UNEVEN = 1.35  # Å by which the distances to one site's atoms may differ; more is a drop past a step
_CLOUD, _NEAREST_EXPOSED = 26, 7
_USUAL_RADIUS = 6.5  # Å


@dataclass(frozen=True, eq=False)
class Occupancy:
    """A site as atoms, counted within their structure."""

    atoms: np.ndarray
    vectors: np.ndarray  # (atoms, 3) to each of them from the point that was asked about
    beneath: int  # the nearest atom under the site, or -1
    is_centred_on_it: bool
    offset: float  # Å from that point to the site, seen from above

    def name(self, structure: Structure, letters: dict[str, str]) -> Site:
        beneath = int(structure.numbers[self.beneath]) if self.beneath >= 0 else 0
        members = structure.numbers[self.atoms].tolist()
        return _name(members, beneath, self.is_centred_on_it, self.offset, letters)


def _name(members: list[int], beneath: int, is_centred: bool, offset: float, letters: dict[str, str]) -> Site:
    """`members` and `beneath` are atomic numbers, with zero for none."""
    symbols = sorted([chemical_symbols[number] for number in members if number], key=letters.__getitem__)
    kind = _KINDS[len(symbols)]
    parts = [kind + "-tilt" * (offset > OFF_CENTRE), "_".join([letters[symbol] for symbol in symbols])]
    if kind == "bridge" and beneath:
        parts.append(letters[chemical_symbols[beneath]])
    elif kind == "hollow":
        parts.append("HCP" if is_centred else "FCC")
    return Site("|".join(parts), kind, "_".join(symbols))


def letters_of(slab: Structure) -> dict[str, str]:
    """The hub's A, B, ... for a slab's elements."""
    return _letters(slab.number_bytes)


@lru_cache(maxsize=1024)
def _letters(numbers: bytes) -> dict[str, str]:
    return {symbol: chr(ord("A") + rank) for rank, symbol in enumerate(by_share(count_elements(numbers)))}


class Occupancies(NamedTuple):
    """The site of each structure of a batch. Atoms count through the batch, and -1 stands for none."""

    atoms: np.ndarray  # (structures, 4)
    vectors: np.ndarray  # (structures, 4, 3) to each of them from the binding atom
    beneath: np.ndarray
    is_centred_on_it: np.ndarray
    offset: np.ndarray

    @property
    def is_found(self) -> np.ndarray:
        return self.atoms[:, 0] >= 0


def occupied_sites(batch: Batch, layout: Layout) -> list[Occupancy | None]:
    """`locate_adsorbates` one by one, with atoms counted within their structure."""
    return [
        Occupancy(atoms[atoms >= 0] - first, vectors[atoms >= 0], max(beneath - first, -1), is_centred, offset)
        if atoms[0] >= 0
        else None
        for first, atoms, vectors, beneath, is_centred, offset in zip(
            batch.offsets, *locate_adsorbates(batch, layout), strict=False
        )
    ]


def locate_adsorbates(batch: Batch, layout: Layout) -> Occupancies:
    """For each structure, the ideal site nearest to the binding atom as seen from above."""
    count, adsorbed = len(batch), np.flatnonzero(layout.anchor >= 0)
    centres = anchor_atoms(batch, layout)[adsorbed]
    # The search is much quicker in a small radius, which fills the cloud on most metals.
    cloud = nearest_neighbours(batch, centres, _CLOUD, _USUAL_RADIUS, ~layout.adsorbate)
    short = cloud.distances[:, -1] >= _USUAL_RADIUS
    for near, far in zip(
        cloud, nearest_neighbours(batch, centres[short], _CLOUD, CLOUD_RADIUS, ~layout.adsorbate), strict=True
    ):
        near[short] = far
    found = Occupancies(
        np.full((count, 4), -1), np.zeros((count, 4, 3)), np.full(count, -1), np.zeros(count, bool), np.zeros(count)
    )
    _locate_each(adsorbed, *cloud, layout.normal, *found)
    return found


@njit(cache=True)
def _locate_each(
    structures: np.ndarray,
    cloud_atoms: np.ndarray,
    cloud_vectors: np.ndarray,
    distances: np.ndarray,
    normals: np.ndarray,
    atoms: np.ndarray,
    vectors: np.ndarray,
    beneath: np.ndarray,
    is_centred: np.ndarray,
    offset: np.ndarray,
) -> None:
    for row, s in enumerate(structures):
        if distances[row, 0] <= FARTHEST:
            filled = (distances[row] < CLOUD_RADIUS).sum()
            members, offset[s], under, is_centred[s] = _locate(cloud_vectors[row, :filled], normals[s])
            beneath[s] = cloud_atoms[row, under] if under >= 0 else -1
            for slot, member in enumerate(members):
                atoms[s, slot] = cloud_atoms[row, member]
                for c in range(3):
                    vectors[s, slot, c] = cloud_vectors[row, member, c]


def assign_sites(batch: Batch, layout: Layout) -> list[Site | None]:
    found, numbers = locate_adsorbates(batch, layout), np.append(batch.numbers, 0)  # so that atom -1 has the number 0
    slabs = np.where(layout.adsorbate, 0, batch.numbers).astype("u1").tobytes()
    columns = (numbers[found.atoms], numbers[found.beneath], found.is_centred_on_it, found.offset)
    return [
        _name(members, beneath, is_centred, offset, _letters(slabs[batch.span(index)].rstrip(b"\0")))
        if members[0]
        else None
        for index, (members, beneath, is_centred, offset) in enumerate(zip(*(c.tolist() for c in columns), strict=True))
    ]


def locate_site(atoms: np.ndarray, vectors: np.ndarray, normal: np.ndarray) -> Occupancy:
    """The site nearest to a point, given the `vectors` from it to the slab `atoms` around it."""
    members, offset, beneath, is_centred = _locate(vectors, normal)
    return Occupancy(atoms[members], vectors[members], int(atoms[beneath]) if beneath >= 0 else -1, is_centred, offset)


def sites_around(vectors: np.ndarray, normal: np.ndarray) -> list[list[int]]:
    """The sites that include the first atom of a cloud, as rows of `vectors`; none if that atom is covered."""
    _, flat, exposed = _project(vectors, normal)
    candidates = _candidates(flat, _nearest_exposed(flat, exposed, 2 * _NEAREST_EXPOSED)) if exposed[0] else []
    return [[atom for atom in candidate if atom >= 0] for candidate in candidates if 0 in candidate]


@njit(cache=True)
def _project(vectors: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each atom's height, its position seen from above, and whether nothing covers it."""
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
            if rise > 0 and rise * rise > _COVERED**2 * (rise * rise + _product(flat, i, j, j)):
                exposed[i] = False
                break
    return height, flat, exposed


@njit(cache=True)
def _nearest_exposed(flat: np.ndarray, exposed: np.ndarray, most: int) -> np.ndarray:
    near = np.empty(min(most, exposed.sum()), dtype=np.int64)
    squares = np.full(len(flat), np.inf)
    for i in np.flatnonzero(exposed):
        squares[i] = dot(flat[i], flat[i])
    for slot in range(len(near)):
        near[slot] = squares.argmin()
        squares[near[slot]] = np.inf
    return near


@njit(cache=True)
def _locate(vectors: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, float, int, bool]:
    """The nearest site's atoms, its lateral distance, the atom beneath, and whether that is dead centre."""
    height, flat, exposed = _project(vectors, normal)
    near, count = _nearest_exposed(flat, exposed, _NEAREST_EXPOSED), len(vectors)
    best, offset = (near[0], -1, -1, -1), np.inf
    closest = np.sqrt(min([dot(vectors[atom], vectors[atom]) for atom in near]))
    point, centre = np.zeros(4), np.zeros(4)  # a site's lateral position, then its height
    for candidate in _candidates(flat, near):
        size = 1 + (candidate[1] >= 0) + (candidate[2] >= 0) + (candidate[3] >= 0)
        nearest, farthest = np.inf, 0.0
        centre[:] = 0.0
        for k in range(size):
            atom = candidate[k]
            distance = np.sqrt(vectors[atom, 0] ** 2 + vectors[atom, 1] ** 2 + vectors[atom, 2] ** 2)
            nearest, farthest = min(nearest, distance), max(farthest, distance)
            centre[3] += height[atom] / size
            for c in range(3):
                centre[c] += flat[atom, c] / size
        # A hollow on a step's slope is not under its adsorbate, but all its atoms are equally near.
        is_nested = size >= 3 and farthest < closest + _EVEN
        aside = 0.0 if is_nested else np.sqrt(dot(centre, centre))
        if (aside < offset or is_nested) and (size == 1 or farthest - nearest < _UNEVEN):
            best, offset, point, centre = candidate, aside, centre, point

    members = np.array([atom for atom in best if atom >= 0])
    spacing = np.sqrt(_product(flat, members[0], members[-1], members[-1]))
    beneath, aside = -1, np.inf
    for i in range(count):
        lateral = np.sqrt(max(dot(flat[i], flat[i]) - 2 * dot(flat[i], point) + dot(point, point), 0.0))
        if not exposed[i] and point[3] - height[i] < 1.2 * spacing and lateral < aside:
            beneath, aside = i, lateral
    return members, offset, beneath, aside < 0.3 * spacing


@njit(cache=True, inline="always")
def _product(points: np.ndarray, origin: int, a: int, b: int) -> float:
    """The dot product of the vectors from `origin` to `a` and to `b`."""
    total = 0.0
    for c in range(3):
        total += (points[a, c] - points[origin, c]) * (points[b, c] - points[origin, c])
    return total


@njit(cache=True)
def _candidates(flat: np.ndarray, atoms: np.ndarray) -> list[tuple[int, int, int, int]]:
    """The top, bridge, threefold and fourfold sites among `atoms`, each padded to four with -1."""
    count = len(atoms)
    linked = np.zeros((count, count), dtype=np.bool_)
    for i in range(count):
        for j in range(i):
            a, b, clear = atoms[i], atoms[j], True
            for k in atoms:
                if clear and k != a and k != b:
                    clear &= _product(flat, k, a, b) > _WIDEST * np.sqrt(
                        _product(flat, k, a, a) * _product(flat, k, b, b)
                    )
            linked[i, j] = linked[j, i] = clear
    sites = [(atom, -1, -1, -1) for atom in atoms]
    for i in range(count):
        for j in range(i):
            if linked[i, j]:
                sites.append((atoms[i], atoms[j], -1, -1))
            for k in range(i):
                if not (linked[i, k] and linked[j, k]):
                    continue
                if linked[i, j] and k < j:
                    sites.append((atoms[i], atoms[j], atoms[k], -1))
                for m in range(k):
                    if linked[i, m] and linked[j, m] and not linked[i, j] and not linked[k, m]:
                        sites.append((atoms[i], atoms[j], atoms[k], atoms[m]))
    return sites
