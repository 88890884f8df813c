"""A batch as the dense neighbour arrays that PaiNN reads."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from ase.data import covalent_radii
from torch import Tensor

from storehouse.devices import gpu_memory
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch
from storehouse.models.settings import Architecture

FADE = 0.3  # the outer share of an atom's reach over which its neighbours fade out
_CPU_PASS = 400_000  # edge features in one pass through the network; small passes stay in the cache
_GPU_BYTES = 256  # of a GPU's memory per edge feature: a pass holds about 16 floats of each, and may take a quarter


def passes(batch: Batch, architecture: Architecture, device: torch.device) -> list[np.ndarray]:
    """Groups of structures of about one pass each, without those that cannot move."""
    movable = np.flatnonzero(batch.max(~batch.fixed))
    nodes = batch.sum((~batch.fixed | architecture.update_fixed).astype(int))[movable]
    size = _CPU_PASS if device.type == "cpu" else gpu_memory(str(device)) // _GPU_BYTES
    filled = np.cumsum(nodes) * architecture.neighbours * architecture.width
    parts = np.split(movable, np.flatnonzero(np.diff(filled // size)) + 1)
    return [part for part in parts if len(part)]


@dataclass(frozen=True, eq=False)
class Graph:
    """Neighbours are chosen once, from the start, and followed as the atoms move.

    Nodes are the atoms whose features are updated. Unless the architecture updates them too, fixed
    atoms only send, so all those of one element share one sender, listed after the nodes.
    """

    atoms: np.ndarray  # (nodes,) index into the batch
    numbers: Tensor  # (senders,)
    free: Tensor  # (senders,) 1 or 0
    senders: Tensor  # (nodes, neighbours)
    vectors: Tensor  # (nodes, neighbours, 3) at the start
    weights: Tensor  # (nodes, neighbours)
    bond_lengths: Tensor  # (nodes, neighbours) summed covalent radii
    fractional: Tensor  # (nodes, 3) at the start
    to_fractional: Tensor  # (nodes, 3, 3)

    @classmethod
    def of(cls, batch: Batch, architecture: Architecture, device: torch.device) -> Self:
        is_node = ~batch.fixed | architecture.update_fixed
        atoms = np.flatnonzero(is_node)
        elements, element_of = np.unique(batch.numbers[~is_node], return_inverse=True)
        sender_of = np.cumsum(is_node) - 1
        sender_of[~is_node] = len(atoms) + element_of

        # The first neighbour left out sets the reach. Weights vanish there, so it cannot matter which
        # of several equally distant atoms made the list.
        found = nearest_neighbours(batch, atoms, architecture.neighbours + 1, architecture.cutoff)
        neighbours, reach = found.atoms[:, :-1], found.distances[:, -1:]
        inside = np.minimum((1 - found.distances[:, :-1] / np.maximum(reach, 1e-6)) / FADE, 1)
        radii = covalent_radii[batch.numbers]
        to_fractional = np.zeros((len(atoms), 3, 3))
        if architecture.fourier_features:
            to_fractional = np.linalg.pinv(batch.cells)[batch.owners[atoms]]

        def tensor(values: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.as_tensor(values, dtype=dtype, device=device)

        return cls(
            atoms=atoms,
            numbers=tensor(np.concatenate([batch.numbers[atoms], elements]), torch.int64),
            free=tensor(np.concatenate([~batch.fixed[atoms], np.zeros(len(elements))])),
            senders=tensor(sender_of[neighbours], torch.int64),
            vectors=tensor(found.vectors[:, :-1]),
            weights=tensor(inside * inside * (3 - 2 * inside)),
            bond_lengths=tensor(radii[atoms, None] + radii[neighbours]),
            fractional=tensor(np.einsum("ni,nij->nj", batch.positions[atoms], to_fractional)),
            to_fractional=tensor(to_fractional),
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
