"""The outlier classifier of DBCata: the bridge's PaiNN with a scalar head."""

from dataclasses import asdict
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from storehouse.devices import pick_device
from storehouse.errors import InputError
from storehouse.geometry.resident import Resident
from storehouse.geometry.structures import Batch
from storehouse.models.graph import Graph, count_nodes, node_passes
from storehouse.models.painn import PaiNN
from storehouse.models.settings import Architecture
from storehouse.records import Model

_SIZES = (0.03, 0.1, 0.3, 1.0)  # Å, against which an atom's move is measured


class Classifier(nn.Module):
    """Reads a generated structure, and how far each atom came from its start."""

    calibration: Tensor  # slope and intercept, from the logit to the log-odds

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, width = architecture, architecture.width
        self.trunk = PaiNN(architecture)
        self.per_atom = nn.Sequential(nn.Linear(3 * width + len(_SIZES), width), nn.SiLU())
        self.head = nn.Sequential(nn.Linear(2 * width + 1, width), nn.SiLU(), nn.Linear(width, 2))
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def forward(self, generated: Resident, moves: Tensor) -> Tensor:
        """(structures, 2): two parts of the logit of being an outlier. The second estimates the DMAE's logarithm.

        `moves` are those of the whole batch, of which `generated` may be a part.
        """
        graph = Graph.of(generated, self.architecture)
        moved = moves[generated.atoms[graph.atoms]]
        lengths = moved.norm(dim=1, keepdim=True)
        scalars, vectors = self.trunk(graph, torch.zeros_like(moved), lengths.clamp(max=1))
        sizes = torch.cat([lengths / (lengths + size) for size in _SIZES], 1)
        along, strength = (vectors * moved[:, :, None]).sum(1), (vectors.square().sum(1) + 1e-4).sqrt()
        features = self.per_atom(torch.cat([scalars, along, strength, sizes], 1))

        # DMAE is a mean over all atoms, but one stray atom can decide it.
        owners = generated.owners[graph.atoms, None].expand_as(features)
        empty = features.new_zeros(len(generated), features.shape[1])
        counts = generated.counts[:, None].float()
        means, peaks = (
            empty.scatter_add(0, owners, features) * 3 / counts,
            empty.scatter_reduce(0, owners, features, "amax"),
        )
        return self.head(torch.cat([means, peaks, 13 / counts], 1))

    @torch.inference_mode()
    def logits(self, generated: Batch, moves: np.ndarray) -> np.ndarray:
        """Minus infinity where no atom can move."""
        device = self.calibration.device
        sent, moved = Resident.of(generated, device), torch.tensor(moves, dtype=torch.float32, device=device)
        logits, nodes = moved.new_full((len(sent),), -np.inf), count_nodes(generated, self.architecture)

        def judge(structures: np.ndarray) -> None:
            part = sent.take(structures)
            logits[part.rows] = self(part, moved).sum(1)

        node_passes(self.architecture, device).run(judge, nodes, np.flatnonzero(nodes))
        return logits.cpu().double().numpy()

    def probabilities(self, generated: Batch, moves: np.ndarray) -> np.ndarray:
        return calibrated(self.logits(generated, moves), self.calibration.cpu().numpy())

    def as_model(self, elements: set[str], threshold: float, training: dict[str, Any]) -> Model:
        settings = {"architecture": asdict(self.architecture), "elements": sorted(elements), "threshold": threshold}
        weights = safetensors.torch.save({name: value.cpu() for name, value in self.state_dict().items()})
        return Model("classifier", settings, weights, training)

    @classmethod
    def load(cls, model: Model, device: str = "cpu") -> Self:
        try:
            with torch.random.fork_rng(devices=[]):
                classifier = cls(Architecture(**model.settings["architecture"]))
            classifier.load_state_dict(safetensors.torch.load(model.weights or b""))
        except (TypeError, KeyError, RuntimeError) as error:
            raise InputError(f"This storehouse cannot build the classifier {model.key[:12]}: {error}") from error
        return classifier.to(pick_device(device))


def calibrated(logits: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    return (1 + np.tanh((calibration[0] * logits + calibration[1]) / 2)) / 2
