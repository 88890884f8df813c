"""A batch that lives in a device's memory. Taking a part of it sends only the structures' numbers there."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from ase.data import covalent_radii
from torch import Tensor

from storehouse.geometry.lattice import reduce_lattices
from storehouse.geometry.structures import Batch


def ranges(firsts: Tensor, counts: Tensor, total: int | None = None) -> tuple[Tensor, Tensor]:
    """The ranges `firsts[i]:firsts[i] + counts[i]`, end to end: each entry's i, and its value.

    With their `total` length, the host need not wait for a GPU to say it.
    """
    owners = torch.repeat_interleave(counts, output_size=total)
    return owners, (firsts + counts - counts.cumsum(0))[owners] + torch.arange(len(owners), device=counts.device)


@dataclass(frozen=True, eq=False)
class Resident:
    numbers: Tensor  # (atoms,) int64
    positions: Tensor  # (atoms, 3) float64
    fixed: Tensor  # (atoms,)
    radii: Tensor  # (atoms,) covalent
    owners: Tensor  # (atoms,) the structure of each
    atoms: Tensor  # (atoms,) their places in the batch that was sent, for looking up what was sent beside it
    rows: Tensor  # (structures,) the same
    cells: Tensor  # (structures, 3, 3)
    pbc: Tensor  # (structures, 3)
    bases: Tensor  # (structures, 3, 3) the shortest periodic vectors; zero along the other axes
    duals: Tensor
    counts: Tensor  # (structures,) of atoms
    sizes: np.ndarray  # the same, on the host

    @classmethod
    def of(cls, batch: Batch, device: str | torch.device) -> Self:
        per_atom = batch.numbers.astype(np.int64), batch.positions, batch.fixed, covalent_radii[batch.numbers]
        places = batch.owners, np.arange(len(batch.numbers)), np.arange(len(batch))
        per_structure = batch.cells, batch.pbc, *reduce_lattices(batch.cells, batch.pbc), batch.sizes
        sent = (torch.tensor(values, device=device) for values in (*per_atom, *places, *per_structure))
        return cls(*sent, sizes=batch.sizes)  # type: ignore[misc, arg-type]

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def device(self) -> torch.device:
        return self.positions.device

    @cached_property
    def firsts(self) -> Tensor:
        """Each structure's first atom."""
        return self.counts.cumsum(0) - self.counts

    def take(self, structures: np.ndarray) -> Self:
        chosen, sizes = torch.as_tensor(structures, device=self.device), self.sizes[structures]
        owners, atoms = ranges(self.firsts[chosen], self.counts[chosen], int(sizes.sum()))
        per_atom = {name: getattr(self, name)[atoms] for name in ("numbers", "positions", "fixed", "radii", "atoms")}
        per_structure = {
            name: getattr(self, name)[chosen] for name in ("rows", "cells", "pbc", "bases", "duals", "counts")
        }
        return type(self)(**per_atom, **per_structure, owners=owners, sizes=sizes)

    def moved_to(self, positions: Tensor) -> Self:
        return replace(self, positions=positions)

    def sum(self, per_atom: Tensor) -> Tensor:
        """Add up the values of each structure's atoms."""
        return per_atom.new_zeros(len(self), *per_atom.shape[1:]).index_add(0, self.owners, per_atom)

    def fetch(self) -> Batch:
        arrays = (each.cpu().numpy() for each in (self.positions, self.fixed, self.cells, self.pbc))
        offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        return Batch(self.numbers.cpu().numpy().astype(np.uint8), *arrays, offsets=offsets)  # type: ignore[misc]
