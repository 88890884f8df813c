"""Rebuild the start of a relaxation of which only the end was kept."""

import numpy as np
from ase.data import covalent_radii

from storehouse.geometry.adsorbates import arms, turn
from storehouse.geometry.lattice import minimum_image
from storehouse.geometry.layout import Layout
from storehouse.geometry.structures import Batch, Structure
from storehouse.surfaces.sites import Occupancy

LEAST_HEIGHT = 0.8  # Å, for a small atom over a wide hollow


def height_over_site(site: np.ndarray, bonds: np.ndarray, normal: np.ndarray) -> float:
    """How far above the centre of the `site` atoms (atoms, 3) an atom is one bond from the nearest."""
    around = site - site.mean(axis=0)
    rise = around @ normal
    lateral_squared = (around**2).sum(axis=1) - rise**2
    return float(max((rise + np.sqrt(np.maximum(bonds**2 - lateral_squared, 0))).max(), LEAST_HEIGHT))


def rebuild_start(
    relaxed: Structure, layout: Layout, occupancy: Occupancy, to_clean: np.ndarray
) -> Structure:
    """The clean slab with the adsorbate over the ideal point of the site where it ended.

    `layout` is that of `relaxed` alone; `to_clean` (slab atoms, 3) moves its slab onto the clean one.
    """
    normal, anchor, adsorbate = layout.normal[0], layout.anchor[0], layout.adsorbate
    moves = np.zeros_like(relaxed.positions)
    moves[~adsorbate] = to_clean
    moves[relaxed.fixed] = 0
    positions = relaxed.positions + moves

    radii = covalent_radii[relaxed.numbers]
    site = relaxed.positions[anchor] + occupancy.vectors + moves[occupancy.atoms]
    point = site.mean(axis=0) + normal * height_over_site(
        site, radii[anchor] + radii[occupancy.atoms], normal
    )
    molecule = point + _stood_up(relaxed, layout)[adsorbate]

    # A molecule that lies flat is lifted until none of its atoms presses into the slab.
    apart = minimum_image(molecule[:, None] - positions[~adsorbate], relaxed)
    rise = apart @ normal
    room = (0.9 * (radii[adsorbate, None] + radii[~adsorbate])) ** 2 - ((apart**2).sum(axis=2) - rise**2)
    pressing = (room > 0) & (rise**2 < room)
    lift = (np.sqrt(room[pressing]) - rise[pressing]).max(initial=0.0)
    positions[adsorbate] = molecule + lift * normal
    positions[relaxed.fixed] = relaxed.positions[relaxed.fixed]
    return relaxed.moved_to(positions)


def _stood_up(relaxed: Structure, layout: Layout) -> np.ndarray:
    """Arms from the binding atom. Hydrides and diatomics go upright, which hides the tilt they end with."""
    reach = arms(Batch.of([relaxed]), layout)
    others = layout.adsorbate & (np.arange(len(relaxed)) != layout.anchor[0])
    is_hydride = (relaxed.numbers[others] == 1).all()
    if not others.any() or not (is_hydride or others.sum() == 1):
        return reach
    if is_hydride:
        bond = covalent_radii[relaxed.numbers[layout.anchor[0]]] + covalent_radii[1]
        reach[others] *= bond / np.linalg.norm(reach[others], axis=1, keepdims=True)
    axis, normal = reach.sum(axis=0), layout.normal[0]
    pivot = np.cross(axis, normal)
    sine = np.linalg.norm(pivot)
    return turn(reach, pivot / max(sine, 1e-12) * np.arctan2(sine, axis @ normal))
