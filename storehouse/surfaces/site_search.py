"""Every distinct top, bridge and hollow site of a clean slab."""

from dataclasses import replace

import numpy as np

from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch, Structure
from storehouse.surfaces.sites import CLOUD_RADIUS, Occupancy, locate_site, sites_around

SAME_SITE = 0.05  # Å between corresponding distances
_SURROUNDINGS, _RADIUS = 80, 6.5  # atoms and Å: to the third layer, past the repeat of an ordered alloy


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
