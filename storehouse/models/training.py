"""Fit a bridge to pairs, one step at a time, so that a run can stop and resume."""

import math

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from storehouse.models.bridge import Bridge, mixing_weights
from storehouse.models.graph import Graph
from storehouse.models.optimising import descend, one_cycle, optimisers_for
from storehouse.models.pairs import Pairs
from storehouse.models.settings import Recipe
from storehouse.models.starts import break_ties, vary

_EXPONENTIAL_DECAY = 0.05  # what is left of the learning rate at the end


def epoch_size(has_adsorbate: np.ndarray, recipe: Recipe) -> int:
    """Every adsorbate pair, and clean slabs up to their share."""
    adsorbates = int(has_adsorbate.sum())
    if not adsorbates or recipe.clean_slab_share == 1:
        return len(has_adsorbate)
    return min(len(has_adsorbate), math.ceil(adsorbates / (1 - recipe.clean_slab_share)))


class Trainer:
    """Random draws depend on the seed and the step alone, so a resumed run equals an unbroken one."""

    def __init__(self, bridge: Bridge, pairs: Pairs, recipe: Recipe, seed: int) -> None:
        self.bridge, self.pairs, self.recipe, self.seed = bridge, pairs, recipe, seed
        self.epoch_size = epoch_size(pairs.has_adsorbate, recipe)
        self.steps_per_epoch = math.ceil(self.epoch_size / recipe.batch_size)
        self.total_steps = self.steps_per_epoch * recipe.epochs
        self.steps_done = 0
        self._epoch: tuple[int, list[np.ndarray]] = (-1, [])

        matrices = [p for p in bridge.parameters() if p.ndim == 2 and recipe.optimiser == "muon"]
        self.optimisers = optimisers_for(bridge, matrices, recipe.learning_rate, recipe.weight_decay)

    def step(self) -> float:
        """Learn from one batch. Returns its loss."""
        indices = self._next_batch()
        loss = self._loss(indices, np.random.default_rng([self.seed, 1, self.steps_done]))
        descend(self.bridge, self.optimisers, loss, self._learning_rate())
        self.steps_done += 1
        return loss.item()

    def _next_batch(self) -> np.ndarray:
        epoch, position = divmod(self.steps_done, self.steps_per_epoch)
        if self._epoch[0] != epoch:
            rng = np.random.default_rng([self.seed, 0, epoch])
            adsorbates_first = np.argsort(rng.random(len(self.pairs)) - self.pairs.has_adsorbate)
            order = rng.permutation(adsorbates_first[: self.epoch_size])
            self._epoch = (epoch, np.array_split(order, self.steps_per_epoch))
        return self._epoch[1][position]

    def _learning_rate(self) -> float:
        progress = (self.steps_done + 0.5) / self.total_steps
        if self.recipe.schedule == "exponential":
            return self.recipe.learning_rate * _EXPONENTIAL_DECAY**progress
        return self.recipe.learning_rate * one_cycle(progress)

    def _loss(self, indices: np.ndarray, rng: np.random.Generator) -> Tensor:
        recipe, bridge, count = self.recipe, self.bridge, len(indices)
        starts, layout = self.pairs.starts.take(indices), self.pairs.layout.take(self.pairs.starts, indices)
        if bridge.architecture.break_ties:
            starts = break_ties(starts, layout, rng.uniform(0, 2 * np.pi, count))
        starts = vary(starts, layout, rng.random(count) < recipe.share_varied, rng)
        graph = Graph.of(starts, bridge.architecture, bridge.device)
        relaxed = self.pairs.moves_from(indices, starts)[graph.atoms]

        m = rng.choice(mixing_weights(recipe.timesteps)[:-1], count)
        m[rng.random(count) < recipe.share_at_start] = 1.0
        m = m[starts.owners[graph.atoms], None]
        on_the_way = (1 - m) * relaxed + np.sqrt(bridge.variance(m)) * rng.standard_normal(relaxed.shape)
        moves, weights, target = (
            torch.as_tensor(values, dtype=torch.float32, device=bridge.device) for values in (on_the_way, m, relaxed)
        )
        error = bridge(graph, moves * graph.movable, weights) - target
        sizes = error.abs().mean(1) if recipe.loss == "l1" else torch.sqrt((error * error).sum(1) + 1e-6)
        # Each structure counts alike, however many free atoms it has.
        share = np.where(self.pairs.is_dft[indices], 1, recipe.potential_weight) / starts.sum(~starts.fixed * 1.0)
        per_atom = torch.as_tensor(share[starts.owners[graph.atoms]], dtype=torch.float32, device=bridge.device)
        return (sizes * per_atom * graph.movable[:, 0]).sum() / count

    def checkpoint(self) -> bytes:
        tensors = {f"weights/{name}": value for name, value in self.bridge.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for parameter, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{parameter}/{name}": value for name, value in state.items()}
        return safetensors.torch.save(tensors | {"steps_done": torch.tensor(self.steps_done)})

    def restore(self, checkpoint: bytes) -> None:
        tensors = safetensors.torch.load(checkpoint)
        self.steps_done = int(tensors.pop("steps_done"))
        self.bridge.load_state_dict({name: tensors.pop(f"weights/{name}") for name in self.bridge.state_dict()})
        states = [optimiser.state_dict() for optimiser in self.optimisers]
        for path, value in tensors.items():
            number, parameter, name = path.split("/")
            states[int(number)]["state"].setdefault(int(parameter), {})[name] = value
        for optimiser, state in zip(self.optimisers, states, strict=True):
            optimiser.load_state_dict(state)
