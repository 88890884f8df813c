"""Put an adsorbate on a site: for a new start, or to rebuild one of which only the end was kept."""

import numpy as np
from ase.data import covalent_radii
from numba import njit

from storehouse.geometry.adsorbates import anchor_atoms, arms, upright
from storehouse.geometry.checks import BONDED
from storehouse.geometry.lattice import dot, nearest_image, reduce_lattice
from storehouse.geometry.layout import Layout
from storehouse.geometry.matching import Sheet
from storehouse.geometry.structures import Batch, Structure
from storehouse.surfaces.molecules import Molecule
from storehouse.surfaces.sites import Occupancies

NEAREST_IMAGE = 1.5  # Å between a molecule and its periodic image
LEAST_HEIGHT = 0.8  # Å, for a small atom over a wide hollow
_NEXT_CELLS = np.array([[1.0, 0.0], [0.0, 1.0], [1.0, 1.0], [1.0, -1.0]])


def place(
    slab: Structure, site_atoms: np.ndarray, site: np.ndarray, normal: np.ndarray, molecule: Molecule
) -> np.ndarray:
    """The molecule's positions over the site whose atoms are at `site` (atoms, 3)."""
    return place_on_each(slab, site_atoms, site, np.array([0, len(site)]), normal, molecule)[0]


def place_on_each(
    slab: Structure,
    site_atoms: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    normal: np.ndarray,
    molecule: Molecule,
) -> np.ndarray:
    """(sites, atoms, 3). Site `i` has the atoms `site_atoms[offsets[i]:offsets[i + 1]]`, which are at `corners`."""
    own, others = covalent_radii[molecule.numbers], covalent_radii[slab.numbers]
    positions, cell, pbc = np.array(slab.positions), np.array(slab.cell), np.array(slab.pbc)
    return _place(positions, others, cell, pbc, corners, others[site_atoms], offsets, normal, molecule.arms, own)


@njit(cache=True)
def _place(
    slab: np.ndarray,
    slab_radii: np.ndarray,
    cell: np.ndarray,
    pbc: np.ndarray,
    corners: np.ndarray,
    corner_radii: np.ndarray,
    offsets: np.ndarray,
    normal: np.ndarray,
    reach: np.ndarray,
    radii: np.ndarray,
) -> np.ndarray:
    basis, dual = reduce_lattice(cell, pbc)
    placed = np.empty((len(offsets) - 1, len(reach), 3))
    for site, positions in enumerate(placed):
        members = range(offsets[site], offsets[site + 1])
        centre = np.zeros(3)
        for atom in members:
            centre += corners[atom]
        centre /= len(members)
        # The binding atom goes one bond from the nearest of the site's atoms.
        height = LEAST_HEIGHT
        for atom in members:
            around = corners[atom] - centre
            rise = dot(around, normal)
            room = (radii[0] + corner_radii[atom]) ** 2 - (dot(around, around) - rise**2)
            height = max(height, rise + np.sqrt(max(room, 0.0)))
        # A molecule that lies flat, or stands by a step, is lifted until none of its atoms presses into the slab.
        lift = 0.0
        for i, own in enumerate(positions):
            for c in range(3):
                own[c] = centre[c] + normal[c] * height + reach[i, c]
            for j, other in enumerate(slab):
                x, y, z = nearest_image(own[0] - other[0], own[1] - other[1], own[2] - other[2], basis, dual)
                rise = x * normal[0] + y * normal[1] + z * normal[2]
                room = (0.9 * (radii[i] + slab_radii[j])) ** 2 - (x * x + y * y + z * z - rise**2)
                if rise**2 < room:
                    lift = max(lift, np.sqrt(room) - rise)
        for own in positions:
            for c in range(3):
                own[c] += normal[c] * lift
    return placed


def fits_in_cell(molecule: Molecule, sheet: Sheet) -> bool:
    """Whether the molecule, already standing on the sheet, stays unbonded to its own periodic images."""
    radii = covalent_radii[molecule.numbers]
    apart = molecule.arms[:, None] - molecule.arms + (_NEXT_CELLS @ sheet.frame[:2])[:, None, None]
    return bool(((apart**2).sum(axis=-1) > np.maximum(BONDED * (radii[:, None] + radii), NEAREST_IMAGE) ** 2).all())


def rebuild_starts(relaxed: Batch, layout: Layout, sites: Occupancies, to_clean: np.ndarray) -> Batch:
    """For each, the clean slab with the adsorbate over the ideal point of the site where it ended, if it has one.

    `to_clean` (atoms, 3) moves the slabs onto their clean ones.
    """
    moves, anchors = to_clean * ~relaxed.fixed[:, None], anchor_atoms(relaxed, layout)
    positions, radii = relaxed.positions + moves, covalent_radii[relaxed.numbers]
    corners = relaxed.positions[anchors, None] + sites.vectors + moves[sites.atoms]
    is_anchor = np.zeros(len(positions), dtype=bool)
    is_anchor[anchors] = True
    # Within each structure: the slab, the binding atom, the rest of the adsorbate.
    order = np.lexsort((~is_anchor & layout.adsorbate, layout.adsorbate, relaxed.owners))
    ordered, reach = positions[order], _stood_up(relaxed, layout)[order]
    splits = relaxed.offsets[1:] - relaxed.sum(layout.adsorbate * 1)
    _place_again(
        *(ordered, radii[order], reach, relaxed.offsets, splits, relaxed.cells, relaxed.pbc, layout.normal),
        *(corners, radii[sites.atoms], (sites.atoms >= 0).sum(axis=1)),
    )
    positions[order] = ordered
    positions[relaxed.fixed] = relaxed.positions[relaxed.fixed]
    return relaxed.moved_to(positions)


@njit(cache=True)
def _place_again(
    positions: np.ndarray,
    radii: np.ndarray,
    reach: np.ndarray,
    offsets: np.ndarray,
    splits: np.ndarray,
    cells: np.ndarray,
    pbc: np.ndarray,
    normals: np.ndarray,
    corners: np.ndarray,
    corner_radii: np.ndarray,
    sizes: np.ndarray,
) -> None:
    for s in np.flatnonzero(sizes):
        first, split, last = offsets[s], splits[s], offsets[s + 1]
        slab = positions[first:split], radii[first:split], cells[s], pbc[s]
        site = corners[s], corner_radii[s], np.array([0, sizes[s]]), normals[s]
        for atom, placed in enumerate(_place(*slab, *site, reach[split:last], radii[split:last])[0]):
            for c in range(3):
                positions[split + atom, c] = placed[c]


def _stood_up(relaxed: Batch, layout: Layout) -> np.ndarray:
    """Arms from the binding atom. Hydrides and diatomics go upright, which hides the tilt they end with."""
    reach, anchors, owners = arms(relaxed, layout), anchor_atoms(relaxed, layout), relaxed.owners
    others = layout.adsorbate.copy()
    others[anchors] = False
    is_hydride = ~relaxed.max(others & (relaxed.numbers != 1))
    hydrogens = others & is_hydride[owners]
    bonds = covalent_radii[relaxed.numbers[anchors]][owners[hydrogens]] + covalent_radii[1]
    reach[hydrogens] *= (bonds / np.maximum(np.linalg.norm(reach[hydrogens], axis=1), 1e-9))[:, None]
    turned = others & (is_hydride | (relaxed.sum(others * 1) == 1))[owners]
    reach[turned] = upright(reach[turned], relaxed.sum(reach)[owners[turned]], layout.normal[owners[turned]])
    return reach
