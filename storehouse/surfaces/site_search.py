"""Every distinct top, bridge and hollow site of a clean slab."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from ase.data import chemical_symbols

from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch, Structure
from storehouse.records import Site
from storehouse.surfaces.sites import CLOUD_RADIUS, Occupancy, letters_of, locate_site, sites_around

SAME_SITE = 0.05  # Å between corresponding distances
_SURROUNDINGS, _RADIUS = 80, 6.5  # atoms and Å: to the third layer, past the repeat of an ordered alloy


@dataclass(frozen=True, eq=False)
class SiteSet:
    """A slab's sites as flat arrays, which also serve a copy of it with other elements or another lattice."""

    sites: list[Occupancy]
    atoms: np.ndarray  # site `i` has the atoms `offsets[i]:offsets[i + 1]`
    offsets: np.ndarray
    firsts: np.ndarray  # for each of `atoms`, the first atom of its site
    vectors: np.ndarray  # from that first atom
    _lettered: dict[str, list[Site]] = field(default_factory=dict)

    @classmethod
    def of(cls, slab: Structure, normal: np.ndarray) -> Self:
        sites = find_sites(slab, normal)
        sizes = [len(site.atoms) for site in sites]
        atoms, offsets = np.concatenate([site.atoms for site in sites]), np.cumsum([0, *sizes])
        vectors = np.concatenate([site.vectors for site in sites])
        return cls(sites, atoms, offsets, np.repeat(atoms[offsets[:-1]], sizes), vectors)

    def transformed(self, matrix: np.ndarray) -> Self:
        return replace(self, vectors=self.vectors @ matrix)

    def corners(self, slab: Structure) -> np.ndarray:
        """Where `atoms` are, with each site in one piece."""
        return slab.positions[self.firsts] + self.vectors

    def names(self, slab: Structure) -> list[Site]:
        """Labels depend only on which atoms are A and which B, so they are worked out once per such pattern."""
        letters = letters_of(slab)
        pattern = "".join([letters[chemical_symbols[number]] for number in slab.numbers.tolist()])
        if pattern not in self._lettered:
            named = (site.name(slab, letters) for site in self.sites)
            self._lettered[pattern] = [site._replace(elements=site.label.split("|")[1]) for site in named]
        symbols = {ord(letter): symbol for symbol, letter in letters.items()}
        return [Site(label, kind, elements.translate(symbols)) for label, kind, elements in self._lettered[pattern]]


def find_sites(slab: Structure, normal: np.ndarray) -> list[Occupancy]:
    """The sites, each with its vectors counted from its first atom.

    Two sites are the same if each element's atoms lie at the same distances around them. Unlike the
    cell's symmetry, that does not depend on which supercell was chosen.
    """
    batch = Batch.of([slab])
    cloud = nearest_neighbours(batch, np.arange(len(slab)), _SURROUNDINGS, CLOUD_RADIUS)
    found: list[tuple[Occupancy, np.ndarray]] = []
    for centre in range(len(slab)):
        filled = cloud.distances[centre] < CLOUD_RADIUS
        atoms = np.append(centre, cloud.atoms[centre, filled])
        vectors = np.vstack([np.zeros(3), cloud.vectors[centre, filled]])
        for members in sites_around(vectors, normal):
            point = vectors[members].mean(axis=0)
            signature = _signature(slab, slab.positions[centre] + point)
            if all(np.abs(signature - other).max() > SAME_SITE for _, other in found):
                seen = locate_site(atoms, vectors - point, normal)
                site = replace(seen, atoms=atoms[members], vectors=vectors[members] - vectors[members[0]], offset=0.0)
                found.append((site, signature))
    return sorted((site for site, _ in found), key=lambda site: len(site.atoms))


def _signature(slab: Structure, point: np.ndarray) -> np.ndarray:
    probe = Batch.of([slab.with_atoms(np.zeros(1, dtype="u1"), point[None])])
    centre = np.array([len(slab)])
    return np.array(
        [
            nearest_neighbours(probe, centre, _SURROUNDINGS, _RADIUS, probe.numbers == number).distances[0]
            for number in np.unique(slab.numbers)
        ]
    )
