"""Changes to a start, on the device: the lean that breaks a tie, and the variety that the bridge trains on."""

import math
from functools import cached_property

import numpy as np
import torch
from ase.data import covalent_radii
from torch import Tensor

from storehouse.geometry.adsorbates import anchor_atoms, arms, surface_axes, tilt
from storehouse.geometry.layout import Layout
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.resident import Resident
from storehouse.geometry.structures import Batch
from storehouse.models.draws import Draws

UPRIGHT = math.radians(4.0)
LEAN = math.radians(12.0)
LEAN_AZIMUTH = math.radians(17.0)  # off every mirror line of a square or hexagonal face


class Starts:
    """Sent to the device once. The methods take any part of `all`, and return it changed."""

    def __init__(self, batch: Batch, layout: Layout, device: str | torch.device) -> None:
        self._batch, self._layout, self.all = batch, layout, Resident.of(batch, device)
        leans = np.where(tilt(batch, layout) < UPRIGHT, LEAN, 0.0)
        self._adsorbate, self._arms, self._axes, self._leans = (
            torch.tensor(values, device=device)
            for values in (layout.adsorbate, arms(batch, layout), surface_axes(batch, layout), leans)
        )

    def break_ties(self, part: Resident, azimuths: Tensor | None = None) -> Resident:
        """Lean upright adsorbates: an equivariant network cannot choose a side for them.

        The side comes from the cell, which turns with the structure and ignores atom order and wrapping.
        """
        leans = self._leans[part.rows]
        towards = self._in_plane(part, torch.full_like(leans, LEAN_AZIMUTH) if azimuths is None else azimuths)
        return _moved(part, self._lean(part, towards, leans))

    def vary(self, part: Resident, share: float, draws: Draws) -> Resident:
        """Other starts that lead to the same minimum, for about this share of the structures.

        The adsorbate changes height and is jostled; the free slab layers breathe.
        """
        lot, strength, height, slide_turn, lean_turn = draws.uniform(part.rows, 5).T
        up, owners, jostle = self._axes[part.rows, 2], part.owners, strength**2
        lowest, highest = self._rises[part.rows].T
        slide = self._in_plane(part, math.tau * slide_turn) * (0.1 * jostle)[:, None]
        leaning = self._lean(part, self._in_plane(part, math.tau * lean_turn), 0.3 * jostle)
        adsorbate_moves = (up * torch.lerp(lowest, highest, height)[:, None] + slide)[owners] + leaning
        breathing = up * draws.normal(part.rows, 1) * (0.06 * strength)[:, None]
        rattle = draws.normal(part.atoms, 3) * (0.02 * jostle)[owners, None]
        moves = rattle + torch.where(self._adsorbate[part.atoms, None], adsorbate_moves, breathing[owners])
        return _moved(part, moves * (lot < share)[owners, None])

    def _in_plane(self, part: Resident, azimuths: Tensor) -> Tensor:
        first, second, _ = self._axes[part.rows].unbind(1)
        return first * azimuths.cos()[:, None] + second * azimuths.sin()[:, None]

    def _lean(self, part: Resident, towards: Tensor, angles: Tensor) -> Tensor:
        """The moves (atoms, 3) that lean each adsorbate about its binding atom, which must not have moved."""
        moved = part.positions - self.all.positions[part.atoms]
        reach = (self._arms[part.atoms] + moved) * self._adsorbate[part.atoms, None]
        up, towards, angles = self._axes[part.rows, 2][part.owners], towards[part.owners], angles[part.owners, None]
        height, width = (reach * up).sum(1, keepdim=True), (reach * towards).sum(1, keepdim=True)
        sine, shortening = angles.sin(), angles.cos() - 1
        return up * (height * shortening - width * sine) + towards * (width * shortening + height * sine)

    @cached_property
    def _rises(self) -> Tensor:
        """(structures, 2): to 1.2 Å and to just over one bond length, which spans the usual placement rules."""
        batch, layout = self._batch, self._layout
        anchors = anchor_atoms(batch, layout)
        nearest = nearest_neighbours(batch, anchors, 1, 6.0, among=~layout.adsorbate)
        height = -(nearest.vectors[:, 0] * layout.normal).sum(axis=1, keepdims=True)
        bond = covalent_radii[batch.numbers[anchors]] + covalent_radii[batch.numbers[nearest.atoms[:, 0]]]
        bounds = np.column_stack([np.minimum(1.2, 0.55 * bond), 1.1 * bond])
        # An atom that starts in or under the surface is there on purpose.
        return torch.tensor(np.where(height > 0.5, bounds - height, 0.0), device=self.all.device)


def _moved(part: Resident, moves: Tensor) -> Resident:
    return part.moved_to(torch.where(part.fixed[:, None], part.positions, part.positions + moves))
