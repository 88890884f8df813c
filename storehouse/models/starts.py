"""Changes to a start: the lean that breaks a tie, and the variety that the bridge trains on."""

import numpy as np
from ase.data import covalent_radii

from storehouse.geometry.adsorbates import anchor_atoms, in_plane, lean, tilt
from storehouse.geometry.layout import Layout
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch

UPRIGHT = np.radians(4.0)
LEAN = np.radians(12.0)
LEAN_AZIMUTH = np.radians(17.0)  # off every mirror line of a square or hexagonal face


def break_ties(batch: Batch, layout: Layout, azimuth: np.ndarray | float = LEAN_AZIMUTH) -> Batch:
    """Lean upright adsorbates: an equivariant network cannot choose a side for them.

    The side comes from the cell, which turns with the structure and ignores atom order and wrapping.
    """
    angle = np.where(tilt(batch, layout) < UPRIGHT, LEAN, 0.0)
    return batch.moved_to(batch.positions + lean(batch, layout, in_plane(batch, layout, azimuth), angle))


def vary(batch: Batch, layout: Layout, chosen: np.ndarray, rng: np.random.Generator) -> Batch:
    """Other starts that lead to the same minimum, for the structures in the mask `chosen`.

    The adsorbate changes height and is jostled; the free slab layers breathe.
    """
    count, owners = len(batch), batch.owners
    up = layout.normal[owners]
    strength = rng.random(count)
    rise = _height_change(batch, layout, rng)
    slide = in_plane(batch, layout, rng.uniform(0, 2 * np.pi, count)) * (0.1 * strength**2)[:, None]
    leaning = lean(batch, layout, in_plane(batch, layout, rng.uniform(0, 2 * np.pi, count)), 0.3 * strength**2)
    adsorbate_moves = up * rise[owners, None] + slide[owners] + leaning
    breathing = up * (rng.normal(0, 0.06, count) * strength)[owners, None]
    rattle = rng.normal(0, 0.02, batch.positions.shape) * strength[owners, None] ** 2
    moves = rattle + np.where(layout.adsorbate[:, None], adsorbate_moves, breathing)
    return batch.moved_to(batch.positions + moves * (chosen[owners] & ~batch.fixed)[:, None])


def _height_change(batch: Batch, layout: Layout, rng: np.random.Generator) -> np.ndarray:
    """To a height between 1.2 Å and just over one bond length, which spans the usual placement rules."""
    anchors = anchor_atoms(batch, layout)
    nearest = nearest_neighbours(batch, anchors, 1, 6.0, among=~layout.adsorbate)
    height = -(nearest.vectors[:, 0] * layout.normal).sum(axis=1)
    bond = covalent_radii[batch.numbers[anchors]] + covalent_radii[batch.numbers[nearest.atoms[:, 0]]]
    # An atom that starts in or under the surface is there on purpose.
    return np.where(height > 0.5, rng.uniform(np.minimum(1.2, 0.55 * bond), 1.1 * bond) - height, 0.0)
