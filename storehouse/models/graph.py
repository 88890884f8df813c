"""A batch as the dense neighbour arrays that PaiNN reads."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from storehouse.devices import Passes, room
from storehouse.geometry.edges import nearest
from storehouse.geometry.resident import Resident
from storehouse.geometry.structures import Batch
from storehouse.models.settings import Architecture

FADE = 0.3  # the outer share of an atom's reach over which its neighbours fade out
_CPU_PASS = 400_000  # edge features in one pass through the network; small passes stay in the cache
_BYTES = 64  # per edge feature, of one message; training holds those of all


def count_nodes(batch: Batch, architecture: Architecture) -> np.ndarray:
    """What each structure costs in a pass. Zero for one that cannot move."""
    return batch.sum((~batch.fixed | architecture.update_fixed).astype(int)) * batch.max(~batch.fixed)


def node_passes(architecture: Architecture, device: torch.device, training: bool = False) -> Passes:
    features = room(str(device)) // _BYTES
    if training:
        features //= architecture.layers * architecture.messages_per_layer
    elif device.type == "cpu":
        features = _CPU_PASS
    return Passes(features // (architecture.neighbours * architecture.width))


@dataclass(frozen=True, eq=False)
class Graph:
    """Neighbours are chosen once, from the start, and followed as the atoms move.

    Nodes are the atoms whose features are updated. Unless the architecture updates them too, fixed
    atoms only send, so all those of one element share one sender, listed after the nodes.
    """

    atoms: Tensor  # (nodes,) index into the batch
    numbers: Tensor  # (senders,)
    free: Tensor  # (senders,) 1 or 0
    senders: Tensor  # (nodes, neighbours)
    vectors: Tensor  # (nodes, neighbours, 3) at the start
    weights: Tensor  # (nodes, neighbours)
    bond_lengths: Tensor  # (nodes, neighbours) summed covalent radii
    fractional: Tensor  # (nodes, 3) at the start
    to_fractional: Tensor  # (nodes, 3, 3)

    @classmethod
    def of(cls, batch: Resident, architecture: Architecture) -> Self:
        is_node = ~batch.fixed | architecture.update_fixed
        atoms = is_node.nonzero()[:, 0]
        elements = batch.numbers[~is_node].unique()
        sender_of = torch.where(
            is_node, is_node.cumsum(0) - 1, len(atoms) + torch.searchsorted(elements, batch.numbers)
        )

        # The first neighbour left out sets the reach. Weights vanish there, so it cannot matter which
        # of several equally distant atoms made the list.
        found, vectors, distances = nearest(batch, atoms, architecture.neighbours + 1, architecture.cutoff)
        neighbours, reach = found[:, :-1], distances[:, -1:]
        inside = ((1 - distances[:, :-1] / reach.clamp(min=1e-6)) / FADE).clamp(max=1)
        to_fractional = (
            torch.linalg.pinv(batch.cells) if architecture.fourier_features else torch.zeros_like(batch.cells)
        )
        to_fractional = to_fractional[batch.owners[atoms]]
        return cls(
            atoms=atoms,
            numbers=torch.cat([batch.numbers[atoms], elements]),
            free=torch.cat([~batch.fixed[atoms], torch.zeros_like(elements, dtype=torch.bool)]).float(),
            senders=sender_of[neighbours],
            vectors=vectors[:, :-1].float(),
            weights=(inside * inside * (3 - 2 * inside)).float(),
            bond_lengths=(batch.radii[atoms, None] + batch.radii[neighbours]).float(),
            fractional=(batch.positions[atoms, :, None] * to_fractional).sum(1).float(),
            to_fractional=to_fractional.float(),
        )

    def __len__(self) -> int:
        return len(self.atoms)

    @property
    def movable(self) -> Tensor:
        """(nodes, 1): 1 for a free atom."""
        return self.free[: len(self), None]

    def gather(self, values: Tensor) -> Tensor:
        """(nodes, neighbours, ...) from values per sender; senders that `values` lacks give zero."""
        if len(values) < len(self.numbers):
            values = torch.cat([values, values.new_zeros(len(self.numbers) - len(values), *values.shape[1:])])
        return values.index_select(0, self.senders.view(-1)).view(*self.senders.shape, *values.shape[1:])
