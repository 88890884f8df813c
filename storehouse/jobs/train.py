"""Train or fine-tune a bridge on the store's pairs."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from storehouse.devices import pick_device
from storehouse.errors import InputError
from storehouse.geometry.lattice import dmae
from storehouse.geometry.structures import Batch
from storehouse.hashing import content_key
from storehouse.jobs.catalogue import NamedModel, choose_model
from storehouse.jobs.curation import Pair, fingerprint, hold_out, load_pairs, rehearsals
from storehouse.jobs.runner import Job, running
from storehouse.jobs.trained import TrainingReport, add_trained
from storehouse.models.bridge import Bridge
from storehouse.models.coverage import FEWEST_EXAMPLES, traits
from storehouse.models.loading import bridge_as_model, load_bridge, new_bridge, seen_starts
from storehouse.models.pairs import Pairs
from storehouse.models.settings import PRESETS, Architecture, Recipe
from storehouse.models.training import Trainer, epoch_size
from storehouse.progress import progress_bar
from storehouse.store import models
from storehouse.store.database import Database
from storehouse.store.sources import citations_of

CHECKPOINT_SECONDS = 10.0
VALIDATIONS = 20  # points on the learning curve
WATCHED = 300  # validation pairs behind each of them
FINE_TUNING_RATE = 1 / 3
MOST_REHEARSED = 300


@dataclass(frozen=True)
class TrainingOptions:
    name: str | None
    parent: str | None
    preset: str | None
    epochs: int | None
    where: str | None
    validation: float
    split_by: str
    seed: int
    fold: int = 0  # which share is held out

    def __post_init__(self) -> None:
        if self.preset is not None and self.preset not in PRESETS:
            raise InputError(f"There is no preset {self.preset!r}. Choose from: {', '.join(PRESETS)}.")
        if self.epochs is not None and self.epochs < 1:
            raise InputError(f"Training takes at least one epoch, not {self.epochs}.")
        if not 0 <= self.validation < 1:
            raise InputError(f"The validation share must be at least 0 and below 1, not {self.validation}.")
        if self.split_by not in ("pair", "alloy"):
            raise InputError(f"Pairs are split by pair or by alloy, not by {self.split_by!r}.")


def train_bridge(database: Database, options: TrainingOptions, device: str, progress: bool) -> TrainingReport:
    target = pick_device(device)
    parent = choose_model(database, options.parent, "bridge") if options.parent else None
    pairs = load_pairs(database, options.where)
    elements, seen = (set(parent.model.settings["elements"]), seen_starts(parent.model)) if parent else (set(), set())
    elements = hold_out(pairs, options.validation, options.fold, options.split_by, elements, seen)
    training, validation = ([pair for pair in pairs if pair.role == role] for role in ("training", "validation"))
    if not training:
        raise InputError(_why_nothing_to_learn(pairs, options))

    preset, architecture, recipe = _settings(options, parent, training)
    parent_key = parent.model.key if parent else None
    rehearsed = rehearsals(database, parent_key, pairs, min(3 * len(training), MOST_REHEARSED)) if parent_key else []
    run = content_key(
        [(pair.key, pair.role) for pair in pairs],
        asdict(architecture),
        asdict(recipe),
        options.seed,
        parent_key,
        [fingerprint(start) for start, _ in rehearsed],
    )
    name = f"bridge-{run[:8]}" if options.name is None else models.checked_name(options.name)
    with database.reading() as connection:
        if earlier := models.finished_training(connection, name, run):
            return TrainingReport(name, earlier, is_new=False)

    bridge = (load_bridge(parent.model) if parent else new_bridge(architecture, options.seed)).to(target)
    with running(database, "train bridge", asdict(options), progress, options.seed, target) as job:
        inherited = _score(_errors(bridge, validation), validation) if parent else None
        starts, ends = zip(*((pair.start, pair.end) for pair in training), *rehearsed, strict=True)
        is_dft = [pair.is_dft for pair in training] + [False] * len(rehearsed)
        trainer = Trainer(bridge, Pairs(starts, ends, is_dft), recipe, options.seed)
        history = _fit(job, trainer, run, validation)
        errors = _errors(bridge, validation)
        seen |= {fingerprint(pair.start) for pair in training}
        record = {
            "run": run,
            "preset": preset,
            "recipe": asdict(recipe),
            "seed": options.seed,
            "pairs": {"training": len(training), "validation": len(validation), "rehearsed": len(rehearsed)},
            "methods": Counter(str(pair.method) for pair in training),
            "left_out": Counter(pair.reason for pair in pairs if pair.reason),
            "split": {"share": options.validation, "by": options.split_by},
            "adsorbates": Counter(pair.adsorbate or "clean" for pair in training),
            **_coverage(training, parent),
            "validation": _score(errors, validation),
            "parent": {"name": parent.name, "key": parent_key, "validation": inherited} if parent else None,
            "history": history,
        }
        with database.writing() as connection:
            record["data"] = citations_of(connection, [pair.id for pair in training])
            stored = add_trained(connection, job, run, bridge_as_model(bridge, elements, seen, record), name, parent)
            scores = dict(zip((pair.id for pair in validation), errors, strict=True))
            roles = [
                {"structure_id": p.id, "role": p.role, "reason": p.reason, "dmae": scores.get(p.id)} for p in pairs
            ]
            models.add_training_pairs(connection, stored, roles)
            first_name = models.name_of_key(connection, stored.key)
        job.report.added[f"model, {name}"] = 1
    return TrainingReport(name, record, is_new=True, same_as=None if first_name == name else first_name)


def _why_nothing_to_learn(pairs: Sequence[Pair], options: TrainingOptions) -> str:
    if not pairs:
        among = " whose relaxed structure meets the condition" if options.where else ""
        return f"The store has no pairs of slabs{among}. Add some with `ingest pairs` or `ingest catalysis-hub`."
    reasons = Counter(pair.reason or "held out for validation" for pair in pairs)
    return "No pair is left to train on: " + "; ".join(f"{count} {reason}" for reason, count in reasons.items()) + "."


def _settings(
    options: TrainingOptions, parent: NamedModel | None, training: Sequence[Pair]
) -> tuple[str, Architecture, Recipe]:
    inherited = (parent.model.training or {}).get("preset") if parent else None
    if options.preset and inherited and options.preset != inherited:
        raise InputError(f"{options.parent} has the {inherited} preset, and a fine-tune keeps it. Leave --preset out.")
    preset = options.preset or inherited or "default"
    architecture, recipe = PRESETS[preset]
    if parent:
        architecture = Architecture(**parent.model.settings["architecture"])
        recipe = replace(recipe, learning_rate=recipe.learning_rate * FINE_TUNING_RATE)
    epochs = recipe.epochs
    if recipe.most_samples:
        size = epoch_size(np.array([pair.adsorbate is not None for pair in training]), recipe)
        epochs = min(epochs, math.ceil(recipe.most_samples / size))
    return preset, architecture, replace(recipe, epochs=options.epochs or epochs)


def _coverage(training: Sequence[Pair], parent: NamedModel | None) -> dict[str, list[str]]:
    """The traits that the model and its ancestors trained on, and those of them that DFT pairs had."""
    pairs = Pairs([p.start for p in training], [p.end for p in training], [p.is_dft for p in training])
    own = traits(pairs.starts, pairs.layout, [p.adsorbate for p in training], [p.facet for p in training])
    covered = {}
    for name, examples in (("coverage", own), ("dft_coverage", list(compress(own, pairs.is_dft)))):
        counts = Counter(trait for each in examples for trait in each)
        inherited = (parent.model.training or {})[name] if parent else ()
        covered[name] = sorted({*inherited, *(trait for trait, count in counts.items() if count >= FEWEST_EXAMPLES)})
    return covered


def checkpoint_interval(seconds_to_save: float) -> float:
    """A large model saves less often, so that saving stays a small share of the time."""
    return max(CHECKPOINT_SECONDS, 30 * seconds_to_save)


def _fit(job: Job, trainer: Trainer, run: str, validation: Sequence[Pair]) -> list[dict[str, Any]]:
    """Train from the last checkpoint to the end. Returns the learning curve."""
    with job.database.reading() as connection:
        saved = models.load_checkpoint(connection, run)
    history = list(saved.history) if saved else []
    if saved:
        trainer.restore(saved.state)
    watched = _headline(validation)[:WATCHED]
    interval = trainer.steps_per_epoch * math.ceil(trainer.recipe.epochs / VALIDATIONS)
    losses, due = [], time.monotonic() + checkpoint_interval(0)
    description = "Resuming" if saved else "Training"
    with progress_bar(description, trainer.total_steps, " steps", job.progress, initial=trainer.steps_done) as bar:
        while trainer.steps_done < trainer.total_steps:
            losses.append(trainer.step())
            if not math.isfinite(losses[-1]):
                raise InputError("Training diverged, and no model was stored. Try another --seed.")
            if trainer.steps_done % interval == 0 or trainer.steps_done == trainer.total_steps:
                point = {"epoch": trainer.steps_done // trainer.steps_per_epoch, "loss": float(np.mean(losses))}
                history.append(point | ({"dmae": float(np.mean(_errors(trainer.bridge, watched)))} if watched else {}))
                bar.set_postfix(history[-1], refresh=False)
                losses = []
            if (now := time.monotonic()) > due:
                with job.database.writing() as connection:
                    models.save_checkpoint(connection, run, trainer.checkpoint(), history, job.id)
                due = time.monotonic() + checkpoint_interval(time.monotonic() - now)
            bar.update()
    return history


def _errors(bridge: Bridge, pairs: Sequence[Pair]) -> list[float]:
    if not pairs:
        return []
    starts = Batch.of([pair.start for pair in pairs])
    generated = starts.moved_to(bridge.generate(starts))
    return [dmae(structure, pair.end) for structure, pair in zip(generated, pairs, strict=True)]


def _headline(pairs: Sequence[Pair]) -> list[Pair]:
    """A potential's pairs count only where there is no DFT, and the easier clean slabs only without adsorbates."""
    pairs = [pair for pair in pairs if pair.is_dft] or pairs
    return [pair for pair in pairs if pair.adsorbate] or list(pairs)


def _score(errors: Sequence[float], pairs: Sequence[Pair]) -> dict[str, Any] | None:
    if not pairs:
        return None
    by_id = dict(zip((pair.id for pair in pairs), errors, strict=True))
    by_adsorbate = defaultdict(list)
    for pair in [pair for pair in pairs if pair.is_dft] or pairs:
        by_adsorbate[pair.adsorbate or "clean"].append(by_id[pair.id])
    headline = _headline(pairs)
    return {
        "of": "adsorbate pairs" if headline[0].adsorbate else "clean slabs",
        "pairs": len(headline),
        "dmae": float(np.mean([by_id[pair.id] for pair in headline])),
        "start_dmae": float(np.mean([dmae(pair.start, pair.end) for pair in headline])),
        "by_adsorbate": {
            name: {"pairs": len(e), "dmae": float(np.mean(e))} for name, e in sorted(by_adsorbate.items())
        },
    }
