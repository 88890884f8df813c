"""Train the outlier classifier on what bridges make of pairs that they never saw."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import torch

from storehouse.devices import pick_device
from storehouse.errors import InputError
from storehouse.hashing import content_key
from storehouse.jobs.catalogue import NamedModel, choose_model
from storehouse.jobs.curation import Pair, fingerprint, load_pairs
from storehouse.jobs.runner import running
from storehouse.jobs.train import TrainingOptions, train_bridge
from storehouse.jobs.trained import ClassifierReport, add_trained
from storehouse.models import outliers
from storehouse.models.coverage import traits
from storehouse.models.loading import load_bridge, seen_starts
from storehouse.models.pairs import Pairs
from storehouse.models.settings import ClassifierRecipe
from storehouse.progress import progress_bar
from storehouse.store import models
from storehouse.store.database import Database
from storehouse.vocabulary import SHIPPED

FEWEST_PAIRS, FEWEST_PER_CLASS = 20, 5
FOLD_EPOCHS = 150


def train_classifier(
    database: Database,
    name: str | None,
    bridges: Sequence[str],
    folds: int | None,
    epochs: int | None,
    where: str | None,
    seed: int,
    device: str,
    progress: bool,
) -> ClassifierReport:
    if (epochs is not None and epochs < 1) or (folds is not None and not 2 <= folds <= 20):
        raise InputError("Training takes at least one epoch, and --folds a number from 2 to 20.")
    target, recipe = pick_device(device), replace(ClassifierRecipe(), epochs=epochs or ClassifierRecipe.epochs)
    name = None if name is None else models.checked_name(name)
    chosen = [choose_model(database, each, "bridge") for each in bridges or ([] if folds else [SHIPPED])]
    chosen += fold_bridges(database, folds, where, seed, device, progress) if folds else []
    pairs = load_pairs(database, where)
    unseen = [unseen_pairs(bridge, pairs) for bridge in chosen]
    used = {pair.key: pair for each in unseen for pair in each}
    if len(used) < FEWEST_PAIRS:
        raise InputError(
            f"The store has {len(used)} adsorbate pairs that the bridge covers but never trained on, and it takes "
            f"{FEWEST_PAIRS}. Ingest or refine more, or pass --folds 4 to label them all with bridges of their own."
        )
    run = content_key(sorted(used), [bridge.model.key for bridge in chosen], asdict(recipe), seed)
    name = name or f"classifier-{run[:8]}"
    with database.reading() as connection:
        if earlier := models.finished_training(connection, name, run):
            return ClassifierReport(name, earlier, is_new=False)

    parameters = {"name": name, "bridges": [bridge.name for bridge in chosen], "epochs": recipe.epochs, "where": where}
    with running(database, "train classifier", parameters, progress, seed, target) as job:
        samples = label(chosen, unseen, seed, target)
        rarer = min(len(set(samples.pairs[samples.is_outlier == side])) for side in (True, False))
        if rarer < FEWEST_PER_CLASS:
            kind = "an outlier" if samples.is_outlier.mean() < 0.5 else "a good sample"
            raise InputError(f"Only {rarer} of the {len(used)} pairs gave {kind}; it takes {FEWEST_PER_CLASS}.")
        with progress_bar("Training", (recipe.folds + 1) * recipe.epochs, " epochs", progress) as bar:
            true, probabilities, calibration = outliers.cross_validate(samples, recipe, seed, target, bar.update)
            classifier = outliers.fit(samples, recipe, seed, target, bar.update)
        classifier.calibration[:] = torch.as_tensor(calibration)
        quiet = np.flatnonzero(true.noise == 0)
        record = {
            "run": run,
            "seed": seed,
            "recipe": asdict(recipe),
            "bridges": {bridge.name: bridge.model.key for bridge in chosen},
            "pairs": {"training": len(used)},
            "data": sorted({str(pair.method) for pair in used.values()}),
            "validation": {
                "all_levels": outliers.measures(probabilities, true, recipe.threshold),
                "noise_free": outliers.measures(probabilities[quiet], true.take(quiet), recipe.threshold),
            },
        }
        elements = {element for pair in used.values() for element in pair.start.composition}
        with database.writing() as connection:
            stored = add_trained(connection, job, run, classifier.as_model(elements, recipe.threshold, record), name)
            roles = [{"structure_id": pair.id, "role": "training"} for pair in used.values()]
            models.add_training_pairs(connection, stored, roles)
        job.report.added[f"model, {name}"] = 1
    return ClassifierReport(name, record, is_new=True)


def fold_bridges(
    database: Database, folds: int, where: str | None, seed: int, device: str, progress: bool
) -> list[NamedModel]:
    """Bridges from scratch, each of which leaves out another share of the pairs. They are stored, and resume."""
    every = [
        TrainingOptions(None, None, None, FOLD_EPOCHS, where, 1 / folds, "pair", seed, fold) for fold in range(folds)
    ]
    return [choose_model(database, train_bridge(database, each, device, progress).name, "bridge") for each in every]


def unseen_pairs(bridge: NamedModel, pairs: Sequence[Pair]) -> list[Pair]:
    """Without those that it does not cover, which are flagged whatever a classifier says."""
    seen, coverage = seen_starts(bridge.model), set((bridge.model.training or {})["coverage"])
    new = [
        p
        for p in pairs
        if p.role == "training" and p.adsorbate and not p.is_restart and fingerprint(p.start) not in seen
    ]
    if not new:
        return []
    laid_out = Pairs([pair.start for pair in new], [pair.end for pair in new])
    needed = traits(laid_out.starts, laid_out.layout, [pair.adsorbate for pair in new], [pair.facet for pair in new])
    return [pair for pair, own in zip(new, needed, strict=True) if own <= coverage]


def label(bridges: Sequence[NamedModel], unseen: Sequence[Sequence[Pair]], seed: int, device: str) -> outliers.Samples:
    parts = [
        outliers.labelled_samples(
            load_bridge(bridge.model).to(device),
            Pairs([pair.start for pair in pairs], [pair.end for pair in pairs]),
            np.array([fingerprint(pair.start) for pair in pairs]),
            seed,
        )
        for bridge, pairs in zip(bridges, unseen, strict=True)
        if pairs
    ]
    return outliers.Samples.joined(parts)
