"""Potentials that PyTorch computes. A relaxation goes to their device once, and comes back once."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from storehouse.devices import Passes
from storehouse.energy.descent import Rule
from storehouse.energy.interface import Prediction
from storehouse.energy.relax import Relaxation, RelaxingModel, joined
from storehouse.energy.tensor_descent import descend
from storehouse.geometry.resident import Resident
from storehouse.geometry.structures import Batch

Potential = Callable[[Resident], tuple[Tensor, Tensor]]  # to energies and forces
_PASSES_TOGETHER = 8  # in one descent, so that passes stay full as structures finish


class NetworkModel(RelaxingModel):
    is_batched = True

    @abstractmethod
    def prepare(self, batch: Batch) -> Potential:
        """Send what else the network needs of `batch`. The result takes any part of it, at any positions."""

    def _predict(self, batch: Batch) -> Prediction:
        with torch.enable_grad():
            answer = self.prepare(batch)(Resident.of(batch, self.device))
        return Prediction._make(each.detach().cpu().numpy() for each in answer)

    def relax(self, batch: Batch, rule: Rule) -> Relaxation:
        self.refuse_unsuitable(batch)
        groups = Passes(_PASSES_TOGETHER * self.passes.size)
        return joined(groups.run(lambda structures: self._relax(batch.take(structures), rule), batch.sizes))

    def _relax(self, batch: Batch, rule: Rule) -> Relaxation:
        start, potential = Resident.of(batch, self.device), self.prepare(batch)

        def ask(positions: Tensor, structures: np.ndarray) -> tuple[Tensor, Tensor]:
            trial, energies, forces = (
                start.moved_to(positions),
                positions.new_zeros(len(start)),
                torch.zeros_like(positions),
            )

            def answer(some: np.ndarray) -> None:
                part = trial.take(some)
                with torch.enable_grad():
                    found = potential(part)
                energies[part.rows], forces[part.atoms] = (each.detach().double() for each in found)

            self.passes.run(answer, batch.sizes, structures)
            return energies, forces

        return descend(ask, start, rule)
