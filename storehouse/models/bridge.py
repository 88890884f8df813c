"""The periodic Brownian bridge of DBCata (Huo and Cao, arXiv:2512.15228).

The state is each atom's move away from the start, so no step ever crosses a cell boundary. The mixing
weight `m` runs from 1 at the start to 0 at the relaxed structure.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from storehouse.geometry.adsorbates import with_whole_hydrogen_bonds
from storehouse.geometry.layout import Layout, find_layout
from storehouse.geometry.structures import Batch
from storehouse.models.graph import Graph, count_nodes, node_passes
from storehouse.models.painn import PaiNN
from storehouse.models.settings import Architecture
from storehouse.models.starts import Starts

Weight = TypeVar("Weight", float, Tensor)


def mixing_weights(steps: int) -> np.ndarray:
    """`steps + 1` values on a cosine from 1 down to 0."""
    return (1 + np.cos(np.linspace(0, np.pi, steps + 1))) / 2


class Bridge(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        self.trunk = PaiNN(architecture)
        self.gate = nn.Sequential(nn.LayerNorm(architecture.width), nn.Linear(architecture.width, architecture.width))

    @property
    def device(self) -> torch.device:
        return self.trunk.features.device

    def variance(self, m: Weight) -> Weight:
        return 2 * self.architecture.variance * m * (1 - m)

    def forward(self, graph: Graph, moves: Tensor, m: Tensor) -> Tensor:
        """The estimated moves (nodes, 3) from the start to the relaxed structure."""
        scalars, vectors = self.trunk(graph, moves, m)
        return (moves + (vectors * self.gate(scalars)[:, None]).mean(2)) * graph.movable

    @torch.inference_mode()
    def generate(
        self, starts: Batch, layout: Layout | None = None, noise: float = 0.0, seeds: Sequence[int] = ()
    ) -> np.ndarray:
        """Relaxed positions (atoms, 3). With `noise` in (0, 1], each structure draws from its own seed."""
        layout, architecture = layout or find_layout(starts), self.architecture
        sent = Starts(starts, layout, self.device)
        origins = sent.break_ties(sent.all) if architecture.break_ties else sent.all
        kicks, ends = self._kicks(starts, seeds) if noise else None, origins.positions.clone()

        def walk(structures: np.ndarray) -> None:
            part = origins.take(structures)
            graph = Graph.of(part, architecture)
            atoms = part.atoms[graph.atoms]
            ends[atoms] = part.positions[graph.atoms] + self._walk(
                graph, noise, None if kicks is None else kicks[atoms]
            )

        nodes = count_nodes(starts, architecture)
        node_passes(architecture, self.device).run(walk, nodes, np.flatnonzero(nodes))
        positions = np.where(starts.fixed[:, None], starts.positions, ends.cpu().numpy())
        return with_whole_hydrogen_bonds(starts, layout, positions) if architecture.break_ties else positions

    def _kicks(self, batch: Batch, seeds: Sequence[int]) -> Tensor:
        draws = [
            np.random.default_rng(seed).standard_normal((size, self.architecture.noisy_steps, 3))
            for seed, size in zip(seeds, batch.sizes, strict=True)
        ]
        return torch.as_tensor(np.concatenate(draws), dtype=torch.float32, device=self.device)

    def _walk(self, graph: Graph, noise: float, kicks: Tensor | None) -> Tensor:
        moves = torch.zeros(len(graph), 3, device=self.device)
        steps = self.architecture.noisy_steps if noise else self.architecture.steps
        for step, (m, m_next) in enumerate(pairwise(mixing_weights(steps).tolist())):
            relaxed = self(graph, moves, torch.full((len(graph), 1), m, device=self.device))
            now, then = self.variance(m), self.variance(m_next)
            # The variance of the next state given this one and both ends, scaled by the noise level.
            fresh = noise**2 * then * (1 - m_next * (1 - m) / (m * (1 - m_next)))
            kept = math.sqrt((then - fresh) / now) if now else 0.0
            moves = (1 - m_next) * relaxed + kept * (moves - (1 - m) * relaxed)
            if kicks is not None:
                moves = moves + math.sqrt(fresh) * kicks[:, step] * graph.movable
        return moves
