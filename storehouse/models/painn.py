"""PaiNN (Schütt, Unke and Gastegger, 2021) on dense neighbour arrays."""

import math

import torch
from torch import Tensor, nn

from storehouse.models.elements import element_features
from storehouse.models.graph import Graph
from storehouse.models.settings import Architecture

_NEAREST, _FARTHEST = 0.5, 3.6  # distance over bond length that the radial functions span
_MESSAGE_SCALE = 0.25  # keeps the sum over neighbours of order one at initialisation


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class _Message(nn.Module):
    def __init__(self, width: int, radial: int, passes_vectors: bool) -> None:
        super().__init__()
        channels = 3 if passes_vectors else 2
        self.norm = nn.LayerNorm(width)
        self.content = _perceptron(width, width, channels * width)
        self.filters = nn.Parameter(torch.randn(channels, radial, width) * _MESSAGE_SCALE)

    def forward(
        self, graph: Graph, scalars: Tensor, vectors: Tensor, basis: Tensor, directions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`scalars` has a row per sender; `vectors` and both results have one per node."""
        content = self.content(self.norm(scalars)).chunk(len(self.filters), dim=1)
        filters = [basis @ weights for weights in self.filters]
        to_scalars = (graph.gather(content[0].contiguous()) * filters[0]).sum(1)
        to_vectors = directions @ (graph.gather(content[1].contiguous()) * filters[1])
        if len(filters) == 3:
            carried = content[2][: len(graph), None] * vectors
            to_vectors = to_vectors + (graph.gather(carried) * filters[2][:, :, None]).sum(1)
        return to_scalars, to_vectors


class _Update(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix = nn.Linear(width, 2 * width, bias=False)
        self.norm = nn.LayerNorm(width)
        self.gates = _perceptron(2 * width, width, 3 * width)

    def forward(self, scalars: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
        u, v = self.mix(vectors).chunk(2, dim=2)
        lengths = torch.sqrt((v * v).sum(1) + 1e-4)
        vector_gate, product_gate, shift = self.gates(torch.cat([self.norm(scalars), lengths], 1)).chunk(3, dim=1)
        return scalars + shift + product_gate * (u * v).sum(1), vectors + vector_gate[:, None] * u


class PaiNN(nn.Module):
    """Scalar (nodes, width) and vector (nodes, 3, width) features of a displaced graph."""

    features: Tensor
    centres: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, radial = architecture.width, architecture.radial
        self.register_buffer("features", torch.tensor(element_features(), dtype=torch.float32))
        self.register_buffer("centres", torch.linspace(math.log(_NEAREST), math.log(_FARTHEST), radial))
        self.embed = _perceptron(self.features.shape[1] + 2, width, width)
        self.harmonics = architecture.fourier_features
        self.place = nn.Linear(6 * self.harmonics, width) if self.harmonics else None
        self.messages = nn.ModuleList(
            _Message(width, radial, passes_vectors=block > 0)
            for block in range(architecture.layers * architecture.messages_per_layer)
        )
        self.updates = nn.ModuleList(_Update(width) for _ in range(architecture.layers))

    def forward(self, graph: Graph, moves: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """`moves` (nodes, 3) displace the start; `time` (nodes, 1) is 1 at the start and 0 when relaxed."""
        edges = graph.vectors + graph.gather(moves) - moves[:, None]
        distances = torch.sqrt((edges * edges).sum(2) + 1e-6)
        directions = (edges / distances[:, :, None]).transpose(1, 2).contiguous()
        basis = self._radial_basis(distances / graph.bond_lengths) * graph.weights[:, :, None]

        nodes = len(graph)
        time = nn.functional.pad(time, (0, 0, 0, len(graph.numbers) - nodes))
        embedded = self.embed(torch.cat([self.features[graph.numbers], graph.free[:, None], time], 1))
        scalars, static = embedded[:nodes], embedded[nodes:]
        if self.place is not None:
            scalars = scalars + self.place(self._fourier_features(graph, moves))
        vectors = scalars.new_zeros(nodes, 3, scalars.shape[1])

        per_update = len(self.messages) // len(self.updates)
        for block, message in enumerate(self.messages, start=1):
            to_scalars, to_vectors = message(graph, torch.cat([scalars, static]), vectors, basis, directions)
            scalars, vectors = scalars + to_scalars, vectors + to_vectors
            if block % per_update == 0:
                scalars, vectors = self.updates[block // per_update - 1](scalars, vectors)
        return scalars, vectors

    def _radial_basis(self, ratios: Tensor) -> Tensor:
        """Gaussians in the logarithm of distance over bond length, damped so that near atoms count most."""
        offsets = (torch.log(ratios)[:, :, None] - self.centres) / (self.centres[1] - self.centres[0])
        # The floor keeps far tails out of the denormal range, where arithmetic is slow.
        return torch.exp((-0.5 * offsets * offsets).clamp(min=-20)) / ratios.clamp(min=0.9)[:, :, None] ** 2

    def _fourier_features(self, graph: Graph, moves: Tensor) -> Tensor:
        fractional = graph.fractional + (moves[:, None] @ graph.to_fractional)[:, 0]
        orders = torch.arange(1, self.harmonics + 1, device=moves.device)
        phases = (2 * math.pi * fractional[:, :, None] * orders).flatten(1)
        return torch.cat([phases.sin(), phases.cos()], 1)
