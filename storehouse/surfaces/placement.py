"""Put an adsorbate on a site: for a new start, or to rebuild one of which only the end was kept."""

import numpy as np
from ase.data import covalent_radii

from storehouse.geometry.adsorbates import arms, upright
from storehouse.geometry.checks import BONDED
from storehouse.geometry.lattice import minimum_image
from storehouse.geometry.layout import Layout
from storehouse.geometry.matching import Sheet
from storehouse.geometry.structures import Batch, Structure
from storehouse.surfaces.molecules import Molecule
from storehouse.surfaces.sites import Occupancy

NEAREST_IMAGE = 1.5  # Å between a molecule and its periodic image
LEAST_HEIGHT = 0.8  # Å, for a small atom over a wide hollow


def height_over_site(site: np.ndarray, bonds: np.ndarray, normal: np.ndarray) -> float:
    """How far above the centre of the `site` atoms (atoms, 3) an atom is one bond from the nearest."""
    around = site - site.mean(axis=0)
    rise = around @ normal
    lateral_squared = (around**2).sum(axis=1) - rise**2
    return float(max((rise + np.sqrt(np.maximum(bonds**2 - lateral_squared, 0))).max(), LEAST_HEIGHT))


def place(
    slab: Structure, site_atoms: np.ndarray, site: np.ndarray, normal: np.ndarray, molecule: Molecule
) -> np.ndarray:
    """The molecule's positions over the site whose atoms are at `site` (atoms, 3)."""
    own, others = covalent_radii[molecule.numbers], covalent_radii[slab.numbers]
    height = height_over_site(site, own[0] + others[site_atoms], normal)
    positions = site.mean(axis=0) + normal * height + molecule.arms

    # A molecule that lies flat, or stands by a step, is lifted until none of its atoms presses into the slab.
    apart = minimum_image(positions[:, None] - slab.positions, slab)
    rise = apart @ normal
    room = (0.9 * (own[:, None] + others)) ** 2 - ((apart**2).sum(axis=2) - rise**2)
    pressing = rise**2 < room
    return positions + normal * (np.sqrt(room[pressing]) - rise[pressing]).max(initial=0.0)


def fits_in_cell(molecule: Molecule, sheet: Sheet) -> bool:
    """Whether the molecule stays unbonded to its own periodic images."""
    arms, radii = molecule.standing_on(sheet.frame[2]).arms, covalent_radii[molecule.numbers]
    steps = np.array([[1, 0], [0, 1], [1, 1], [1, -1]]) @ sheet.frame[:2]
    apart = np.linalg.norm(arms[:, None] - arms + steps[:, None, None], axis=-1)
    return bool((apart > np.maximum(BONDED * (radii[:, None] + radii), NEAREST_IMAGE)).all())


def rebuild_start(relaxed: Structure, layout: Layout, occupancy: Occupancy, to_clean: np.ndarray) -> Structure:
    """The clean slab with the adsorbate over the ideal point of the site where it ended.

    `layout` is that of `relaxed` alone; `to_clean` (slab atoms, 3) moves its slab onto the clean one.
    """
    normal, anchor, adsorbate = layout.normal[0], layout.anchor[0], layout.adsorbate
    moves = np.zeros_like(relaxed.positions)
    moves[~adsorbate] = to_clean
    moves[relaxed.fixed] = 0
    positions = relaxed.positions + moves

    atoms = np.append(anchor, np.setdiff1d(np.flatnonzero(adsorbate), anchor))
    molecule = Molecule("", relaxed.numbers[atoms], _stood_up(relaxed, layout)[atoms])
    site = relaxed.positions[anchor] + occupancy.vectors + moves[occupancy.atoms]
    within_slab = np.cumsum(~adsorbate)[occupancy.atoms] - 1
    positions[atoms] = place(relaxed.moved_to(positions).subset(~adsorbate), within_slab, site, normal, molecule)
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
    return upright(reach, reach.sum(axis=0), layout.normal[0])
