"""Fit a bridge to pairs, one step at a time, so that a run can stop and resume."""

import math

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from storehouse.geometry.resident import Resident
from storehouse.models.bridge import Bridge, mixing_weights
from storehouse.models.draws import Draws
from storehouse.models.graph import Graph, count_nodes, node_passes
from storehouse.models.optimising import add_gradients, descend, one_cycle, optimisers_for
from storehouse.models.pairs import Pairs
from storehouse.models.settings import Recipe
from storehouse.models.starts import Starts

_EXPONENTIAL_DECAY = 0.05  # what is left of the learning rate at the end


def epoch_size(has_adsorbate: np.ndarray, recipe: Recipe) -> int:
    """Every adsorbate pair, and clean slabs up to their share."""
    adsorbates = int(has_adsorbate.sum())
    if not adsorbates or recipe.clean_slab_share == 1:
        return len(has_adsorbate)
    return min(len(has_adsorbate), math.ceil(adsorbates / (1 - recipe.clean_slab_share)))


class Trainer:
    """The pairs go to the device once, and samples are drawn there.

    Random draws depend on the seed and the step alone, so a resumed run equals an unbroken one.
    """

    def __init__(self, bridge: Bridge, pairs: Pairs, recipe: Recipe, seed: int) -> None:
        self.bridge, self.pairs, self.recipe, self.seed = bridge, pairs, recipe, seed
        self.epoch_size = epoch_size(pairs.has_adsorbate, recipe)
        self.steps_per_epoch = math.ceil(self.epoch_size / recipe.batch_size)
        self.total_steps = self.steps_per_epoch * recipe.epochs
        self.steps_done = 0
        self._epoch: tuple[int, list[np.ndarray]] = (-1, [])

        self._starts = Starts(pairs.starts, pairs.layout, bridge.device)
        self._nodes = count_nodes(pairs.starts, bridge.architecture)
        self._passes = node_passes(bridge.architecture, bridge.device, training=True)
        # Each structure counts alike, however many free atoms it has.
        free = np.maximum(pairs.starts.sum(~pairs.starts.fixed * 1.0), 1)
        shares = np.where(pairs.is_dft, 1, recipe.potential_weight) / free
        self._answers, self._shares, self._times = (
            torch.tensor(values, dtype=torch.float32, device=bridge.device)
            for values in (pairs.answers, shares, mixing_weights(recipe.timesteps)[:-1])
        )

        matrices = [p for p in bridge.parameters() if p.ndim == 2 and recipe.optimiser == "muon"]
        self.optimisers = optimisers_for(bridge, matrices, recipe.learning_rate, recipe.weight_decay)

    def step(self) -> float:
        """Learn from one batch. Returns its loss."""
        indices = self._next_batch()

        def learn(part: np.ndarray) -> Tensor:
            return add_gradients(self.bridge, self._loss(self._starts.all.take(part)) / len(indices))

        losses = self._passes.run(learn, self._nodes, indices)
        descend(self.bridge, self.optimisers, self._learning_rate())
        self.steps_done += 1
        return torch.stack(losses).sum().item()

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

    def _loss(self, given: Resident) -> Tensor:
        recipe, bridge, draws = self.recipe, self.bridge, Draws(self.seed, 1, self.steps_done)
        turn, time, lot = draws.uniform(given.rows, 3).T
        starts = self._starts.break_ties(given, math.tau * turn) if bridge.architecture.break_ties else given
        starts = self._starts.vary(starts, recipe.share_varied, draws)
        graph = Graph.of(starts, bridge.architecture)
        owners, relaxed = starts.owners[graph.atoms], self._nearest_answers(given, starts)[graph.atoms]

        m = torch.where(lot < recipe.share_at_start, 1.0, self._times[(time * len(self._times)).long()])[owners, None]
        on_the_way = (1 - m) * relaxed + bridge.variance(m).sqrt() * draws.normal(starts.atoms[graph.atoms], 3).float()
        error = bridge(graph, on_the_way * graph.movable, m) - relaxed
        sizes = error.abs().mean(1) if recipe.loss == "l1" else torch.sqrt((error * error).sum(1) + 1e-6)
        return (sizes * self._shares[starts.rows[owners]] * graph.movable[:, 0]).sum()

    def _nearest_answers(self, given: Resident, changed: Resident) -> Tensor:
        """The moves from changed copies of the starts, each to its nearest equivalent answer."""
        candidates = self._answers[given.atoms] - (changed.positions - given.positions)[:, None]
        # Ties go to the answer that was given.
        nearest = changed.sum(candidates.square().sum(2)).round(decimals=6).argmin(1)
        return candidates.take_along_dim(nearest[changed.owners, None, None], 1)[:, 0].float()

    def checkpoint(self) -> bytes:
        tensors = {f"weights/{name}": value for name, value in self.bridge.state_dict().items()}
        for number, optimiser in enumerate(self.optimisers):
            for parameter, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{parameter}/{name}": value for name, value in state.items()}
        tensors["steps_done"] = torch.tensor(self.steps_done)
        return safetensors.torch.save({name: value.cpu() for name, value in tensors.items()})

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
