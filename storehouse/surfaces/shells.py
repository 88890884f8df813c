"""The (111) sites of each prototype, described by the share of element B in the shells around them."""

from functools import cache

import numpy as np

from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import UP, Batch
from storehouse.surfaces.lattices import close_packed_cut, prototype_bulk
from storehouse.surfaces.site_search import find_sites

_NICKEL = 28  # the stand-in for B


@cache
def site_shells(prototype: str) -> dict[str, tuple[float, ...]]:
    """By hub label: B's share of the site's atoms, the next surface atoms, the nearest below, and the bulk."""
    cut = close_packed_cut(prototype, layers=3)
    slab = cut.build(prototype_bulk(prototype))
    shells = {}
    for site in find_sites(slab, UP):
        point = slab.positions[site.atoms[0]] + site.vectors.mean(axis=0)
        probe = Batch.of([slab.with_atoms(np.zeros(1, dtype="u1"), point[None])])
        shares = []
        for depth, ring in ((0, 0), (0, 1), (1, 0)):
            layer = np.append(cut.depth == depth, False)
            atoms, _, distances = nearest_neighbours(probe, np.array([len(slab)]), 12, 7.0, layer)
            in_ring = distances.round(3) == np.unique(distances.round(3))[ring]
            shares.append(float(np.mean(slab.numbers[atoms[in_ring]] == _NICKEL)))
        shells[site.name(slab, letters={"Pt": "A", "Ni": "B"}).label] = (
            *shares,
            float(np.mean(slab.numbers == _NICKEL)),
        )
    return dict(sorted(shells.items()))
