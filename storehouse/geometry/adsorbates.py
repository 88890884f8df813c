"""Moves of the adsorbates of a batch."""

import numpy as np
from ase.data import covalent_radii

from storehouse.geometry.checks import BONDED
from storehouse.geometry.lattice import displacements
from storehouse.geometry.layout import Layout
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch


def anchor_atoms(batch: Batch, layout: Layout) -> np.ndarray:
    """Each structure's binding atom as an index into the batch; a clean slab gets its first atom."""
    return batch.offsets[:-1] + np.maximum(layout.anchor, 0)


def arms(batch: Batch, layout: Layout) -> np.ndarray:
    """(atoms, 3) from the binding atom to each adsorbate atom; zero for the slab."""
    anchors = batch.positions[anchor_atoms(batch, layout)]
    return -displacements(batch, anchors[batch.owners]) * layout.adsorbate[:, None]


def _turn(vectors: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """Rotate each vector about its rotation vector, whose length is the angle in radians."""
    angle = np.linalg.norm(rotation, axis=-1, keepdims=True)
    axis = rotation / np.maximum(angle, 1e-30)
    along = axis * (axis * vectors).sum(axis=-1, keepdims=True)
    return along + (vectors - along) * np.cos(angle) + np.cross(axis, vectors) * np.sin(angle)


def upright(vectors: np.ndarray, axis: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """`vectors` after the smallest rotation that puts `axis` along `normal`. Those are one for all, or one each."""
    pivot = np.cross(axis, normal)
    sine = np.linalg.norm(pivot, axis=-1, keepdims=True)
    angle = np.arctan2(sine, (axis * normal).sum(axis=-1, keepdims=True))
    pivot = np.where(sine < 1e-9, np.cross(normal, np.eye(3)[np.abs(normal).argmin(axis=-1)]), pivot)
    return _turn(vectors, _unit(pivot) * angle)


def surface_axes(batch: Batch, layout: Layout) -> np.ndarray:
    """Unit vectors (structures, 3, 3): along the surface's first cell vector, across it, and the normal."""
    first = batch.cells[np.arange(len(batch)), (layout.axis + 1) % 3]
    second = batch.cells[np.arange(len(batch)), (layout.axis + 2) % 3]
    # Turning towards the second vector, not about the normal, also follows a mirrored cell.
    across = np.cross(np.cross(first, second), first)
    return np.stack([_unit(first), _unit(across), layout.normal], axis=1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


def tilt(batch: Batch, layout: Layout) -> np.ndarray:
    """The angle in radians between each adsorbate's axis and the normal; zero for a single atom."""
    axis = batch.sum(arms(batch, layout))
    return np.arctan2(np.linalg.norm(np.cross(axis, layout.normal), axis=1), (axis * layout.normal).sum(axis=1))


def with_whole_hydrogen_bonds(starts: Batch, layout: Layout, positions: np.ndarray) -> np.ndarray:
    """`positions`, with each adsorbate's bonds to hydrogen stretched to at least their covalent length.

    A network that is unsure which way a hydrogen points gives the mean of the ways, which lies too near its partner.
    """
    hydrogens = np.flatnonzero(layout.adsorbate & (starts.numbers == 1) & ~starts.fixed)
    nearest = nearest_neighbours(starts, hydrogens, 1, 2.0, among=layout.adsorbate & (starts.numbers != 1))
    partners, moves = nearest.atoms[:, 0], positions - starts.positions
    bonds = moves[hydrogens] - moves[partners] - nearest.vectors[:, 0]
    lengths = covalent_radii[1] + covalent_radii[starts.numbers[partners]]
    lacking = np.maximum(lengths - np.linalg.norm(bonds, axis=1), 0) * (nearest.distances[:, 0] < BONDED * lengths)
    stretched = positions.copy()
    stretched[hydrogens] += _unit(bonds) * lacking[:, None]
    return stretched
