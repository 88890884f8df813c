"""Label a bridge's samples as DBCata does, fit a classifier to them, and measure it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from storehouse.geometry.checks import check_structures
from storehouse.geometry.layout import find_layout
from storehouse.geometry.resident import Resident
from storehouse.geometry.structures import Batch
from storehouse.models.bridge import Bridge
from storehouse.models.classifier import Classifier, calibrated
from storehouse.models.draws import Draws
from storehouse.models.graph import count_nodes, node_passes
from storehouse.models.optimising import add_gradients, descend, one_cycle, optimisers_for
from storehouse.models.pairs import Pairs
from storehouse.models.settings import Architecture, ClassifierRecipe
from storehouse.models.starts import Starts

NOISE_LEVELS = (0.0, 0.5, 1.0)
OUTLIER = 0.05  # Å of DMAE
VARIED_ROUNDS = 3  # further samples of each pair at each level, from other starts; they only train


@dataclass(frozen=True, eq=False)
class Samples:
    generated: Batch
    moves: np.ndarray  # (atoms, 3) from the start
    pairs: np.ndarray  # (samples,) a number for the start, which decides the fold
    noise: np.ndarray
    is_varied: np.ndarray
    errors: np.ndarray  # DMAE from the nearest equivalent answer
    is_outlier: np.ndarray

    def __len__(self) -> int:
        return len(self.pairs)

    def take(self, rows: np.ndarray) -> Self:
        _, _, *per_sample = (getattr(self, name) for name in self.__dataclass_fields__)
        return type(self)(
            self.generated.take(rows), self.moves[self.generated.atoms_of(rows)], *(each[rows] for each in per_sample)
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        rest = (np.concatenate([getattr(part, name) for part in parts]) for name in list(cls.__dataclass_fields__)[1:])
        return cls(Batch.of([structure for part in parts for structure in part.generated]), *rest)


def labelled_samples(bridge: Bridge, pairs: Pairs, numbers: np.ndarray, seed: int) -> Samples:
    """`bridge` must not have trained on `pairs`."""
    parts, every, rng = [], np.arange(len(pairs)), np.random.default_rng(seed)
    given, draws = Starts(pairs.starts, pairs.layout, "cpu"), Draws(seed, 1)
    for round_ in range(1 + VARIED_ROUNDS):
        for noise in NOISE_LEVELS:
            is_varied = np.full(len(pairs), round_ > 0)
            starts = given.vary(given.all, 1.0, draws).fetch() if round_ else pairs.starts
            positions = bridge.generate(starts, None, noise, rng.integers(2**63, size=len(pairs)).tolist())
            generated = starts.moved_to(positions)
            failed = [
                bool(each)
                for each in check_structures(generated, find_layout(generated, pairs.layout.adsorbate), starts)
            ]
            errors = pairs.errors(every, generated)
            levels, moves = np.full(len(pairs), noise), positions - starts.positions
            parts.append(Samples(generated, moves, numbers, levels, is_varied, errors, (errors > OUTLIER) | failed))
    return Samples.joined(parts)


def fit(samples: Samples, recipe: ClassifierRecipe, seed: int, device: str, tick: Callable[[], Any]) -> Classifier:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        classifier = Classifier(Architecture(width=recipe.width, layers=recipe.layers, neighbours=13)).to(device)
    matrices = [p for p in classifier.parameters() if p.ndim == 2 and min(p.shape) > 2]
    optimisers = optimisers_for(classifier, matrices, recipe.learning_rate, recipe.weight_decay)
    share = samples.is_outlier.mean()
    moves, labels, weights, sizes = (
        torch.as_tensor(values, dtype=torch.float32, device=device)
        for values in (
            samples.moves,
            samples.is_outlier,
            0.5 / np.where(samples.is_outlier, share, 1 - share),  # the classes weigh alike
            np.log((samples.errors + 0.005) / OUTLIER),
        )
    )
    generated, nodes = Resident.of(samples.generated, device), count_nodes(samples.generated, classifier.architecture)
    passes = node_passes(classifier.architecture, generated.device, training=True)

    def learn(structures: np.ndarray) -> Tensor:
        part = generated.take(structures)
        (logits, estimates), rows = classifier(part, moves).T, part.rows
        loss = nn.functional.binary_cross_entropy_with_logits(logits + estimates, labels[rows], weights[rows])
        loss = loss + recipe.error_weight * nn.functional.smooth_l1_loss(estimates, sizes[rows])
        return add_gradients(classifier, loss * (len(part) / recipe.batch_size))

    # An epoch draws as many samples as there are from the true starts.
    rng, steps = np.random.default_rng(seed), math.ceil((~samples.is_varied).sum() / recipe.batch_size)
    for step in range(steps * recipe.epochs):
        passes.run(learn, nodes, rng.integers(len(samples), size=recipe.batch_size))
        descend(classifier, optimisers, recipe.learning_rate * one_cycle((step + 0.5) / (steps * recipe.epochs)))
        if (step + 1) % steps == 0:
            tick()
    return classifier


def cross_validate(
    samples: Samples, recipe: ClassifierRecipe, seed: int, device: str, tick: Callable[[], Any]
) -> tuple[Samples, np.ndarray, np.ndarray]:
    """The samples from the true starts; their probabilities, by classifiers and calibrations that never saw their
    pairs; and the calibration from all of them."""
    true = samples.take(np.flatnonzero(~samples.is_varied))
    folds, logits, probabilities = true.pairs % recipe.folds, np.empty(len(true)), np.empty(len(true))
    for fold in np.unique(folds):
        classifier = fit(samples.take(np.flatnonzero(samples.pairs % recipe.folds != fold)), recipe, seed, device, tick)
        held = true.take(np.flatnonzero(folds == fold))
        logits[folds == fold] = classifier.logits(held.generated, held.moves)
    for fold in np.unique(folds):
        others = folds != fold
        probabilities[~others] = calibrated(logits[~others], calibrate(logits[others], true.is_outlier[others]))
    return true, probabilities, calibrate(logits, true.is_outlier)


def calibrate(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Platt's slope and intercept, with his softened labels. A slope that is not positive would invert the score."""
    positives = labels.sum()
    targets = np.where(labels, (positives + 1) / (positives + 2), 1 / (len(labels) - positives + 2))
    design, found = np.column_stack([logits, np.ones(len(logits))]), np.zeros(2)
    for _ in range(50):
        chances = calibrated(logits, found)
        curvature = (design.T * chances * (1 - chances)) @ design + 1e-3 * np.eye(2)
        found -= np.linalg.solve(curvature, design.T @ (chances - targets)) / 2
        found[0] = max(found[0], 1e-3)
    return found


def measures(probabilities: np.ndarray, samples: Samples, threshold: float) -> dict[str, Any]:
    is_outlier, is_flagged = samples.is_outlier, probabilities >= threshold
    outliers, caught = int(is_outlier.sum()), int((is_outlier & is_flagged).sum())
    least_trusted = np.argsort(-probabilities, kind="stable")
    normal = np.sort(probabilities[~is_outlier])
    beaten = sum(np.searchsorted(normal, probabilities[is_outlier], side).sum() for side in ("left", "right")) / 2
    return {
        "samples": len(samples),
        "base_rate": outliers / len(samples),
        "mean_probability": float(probabilities.mean()),
        "flagged": float(is_flagged.mean()),
        "recall": caught / outliers if outliers else None,
        "f1": 2 * caught / (outliers + int(is_flagged.sum())) if outliers else None,
        "roc_auc": float(beaten / outliers / len(normal)) if outliers and len(normal) else None,
        "roc": _roc(is_outlier[least_trusted]) if outliers and len(normal) else None,
        "recall_in_quarter": int(is_outlier[least_trusted[: len(samples) // 4]].sum()) / outliers if outliers else None,
        "dmae_share_in_tenth": float(samples.errors[least_trusted[: len(samples) // 10]].sum() / samples.errors.sum()),
    }


def _roc(is_outlier: np.ndarray) -> list[list[float]]:
    """False and true positive rates, as ever more of these samples are flagged from the first on."""
    rates = np.column_stack([np.cumsum([0, *side]) / side.sum() for side in (~is_outlier, is_outlier)])
    return rates[np.unique(np.rint(np.linspace(0, 1, 80) ** 2 * len(is_outlier)).astype(int))].round(4).tolist()
