"""Train the site-energy model on one method's adsorption energies, afresh or from a parent."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from storehouse.errors import InputError
from storehouse.hashing import content_key
from storehouse.jobs.catalogue import choose_model
from storehouse.jobs.curation import is_drawn
from storehouse.jobs.energy_data import MethodEnergies, explained, load_energies, marks_of
from storehouse.jobs.runner import Job, running
from storehouse.jobs.trained import EnergyTrainingReport, add_trained
from storehouse.jobs.tune_energy import Tuning
from storehouse.models.settings import SiteRecipe
from storehouse.models.site_ensemble import SiteEnsemble, fit_count, fit_ensemble, summarise
from storehouse.models.site_fitting import SlabEnergies
from storehouse.progress import progress_bar
from storehouse.store import models
from storehouse.store.database import Database
from storehouse.vocabulary import SITES

FEWEST_ALLOYS = 20
WELL_SAMPLED = 3  # known energies, from which the lowest is likely to be the true one

Trained = tuple[SiteEnsemble, dict[str, Any]]  # with what to record of it


@dataclass(frozen=True)
class EnergyOptions:
    name: str | None
    parent: str | None
    method: str | None
    same_method: bool
    epochs: int | None
    validation: float
    seed: int

    def __post_init__(self) -> None:
        if not 0 <= self.validation < 1 or (self.epochs is not None and self.epochs < 1):
            raise InputError("The validation share must be at least 0 and below 1, and the epochs at least 1.")
        if self.parent is None and self.same_method:
            raise InputError("--same-method says that the energies are of a parent's method, so it needs --from.")
        if self.parent is not None and self.epochs is not None:
            raise InputError("A fine-tune is solved directly and has no epochs. Leave --epochs out.")


def train_energy(database: Database, options: EnergyOptions, progress: bool) -> EnergyTrainingReport:
    parent = None if options.parent is None else choose_model(database, options.parent, "sites")
    data = load_energies(database, options.method)
    train: Callable[[Job], Trained]
    if parent:
        tuning = Tuning.of(parent, data, options.same_method)
        run = content_key(parent.model.key, tuning.identity, tuning.new, options.validation)
        train = partial(_fine_tune, tuning, options.validation)
    else:
        recipe = replace(SiteRecipe(), epochs=options.epochs or SiteRecipe.epochs)
        training, held_out = _split(data, options.validation)
        run = content_key(data.name, training, held_out, asdict(recipe), options.seed)
        train = partial(_train_afresh, data, recipe, options, run)

    name = f"energy-{run[:8]}" if options.name is None else models.checked_name(options.name)
    with database.reading() as connection:
        if earlier := models.finished_training(connection, name, run):
            return EnergyTrainingReport(name, earlier, is_new=False)
    parameters = asdict(options) | {"name": name, "method": data.name}
    with running(database, "train energy", parameters, progress, options.seed) as job:
        ensemble, record = train(job)
        record = {"run": run, "seed": options.seed, "data": [data.name], "method": ensemble.methods[0]} | record
        with database.writing() as connection:
            stored = add_trained(connection, job, run, ensemble.as_model(record), name, parent)
            first_name = models.name_of_key(connection, stored.key)
        job.report.added[f"model, {name}"] = 1
    return EnergyTrainingReport(name, record, is_new=True, same_as=None if first_name == name else first_name)


def _fine_tune(tuning: Tuning, share: float, job: Job) -> Trained:
    with progress_bar("Fine-tuning", len(tuning.folds(share)) + 1, " fits", job.progress) as bar:
        return tuning.run(share, bar.update)


def _split(data: MethodEnergies, share: float) -> tuple[list[SlabEnergies], list[SlabEnergies]]:
    training = [slab for slab in data.slabs if not is_drawn(slab.alloy, share)]
    if len(training) < FEWEST_ALLOYS:
        raise InputError(
            f"{data.name} gives {len(training)} ordered fcc alloys to train on; it takes {FEWEST_ALLOYS}. "
            f"With fewer, fine-tune a model: --from {SITES}.{explained(data.left_out)}"
        )
    return training, [slab for slab in data.slabs if is_drawn(slab.alloy, share)]


def _train_afresh(data: MethodEnergies, recipe: SiteRecipe, options: EnergyOptions, run: str, job: Job) -> Trained:
    def save(state: bytes) -> None:
        with job.database.writing() as connection:
            models.save_checkpoint(connection, run, state, [], job.id)

    training, held_out = _split(data, options.validation)
    with job.database.reading() as connection:
        saved = models.load_checkpoint(connection, run)
    epochs = fit_count(recipe) * recipe.epochs
    with progress_bar("Resuming" if saved else "Training", epochs, " epochs", job.progress) as bar:
        ensemble = fit_ensemble(training, recipe, options.seed, bar.update, saved.state if saved else None, save)
    ensemble = replace(ensemble, settings=ensemble.settings | {"method": data.name}, seen=marks_of(training))
    return ensemble, {
        "alloys": len(training),
        "left_out": data.left_out,
        "split": {"share": options.validation, "by": "alloy"},
        "validation": _validate(ensemble, held_out),
    }


def _validate(ensemble: SiteEnsemble, slabs: Sequence[SlabEnergies]) -> dict[str, Any] | None:
    slabs = [slab for slab in slabs if not ensemble.unknown(slab.places[0].elements)]
    lowest: dict[str, list[tuple[float, float]]] = defaultdict(list)
    well_sampled = []
    labelled: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for slab, estimate in zip(slabs, ensemble.estimate([slab.places for slab in slabs]), strict=True):
        rows: dict[str | None, int] = {place.label: row for row, place in enumerate(slab.places)}
        for column, adsorbate in enumerate(ensemble.adsorbates):
            energies, sigmas = estimate.energies[:, column], estimate.uncertainties[:, column]
            if known := slab.energies.get(adsorbate):
                lowest[adsorbate].append(
                    (energies.min() - min(energy for energy, _ in known), sigmas[energies.argmin()])
                )
                if len(known) >= WELL_SAMPLED:
                    well_sampled.append(lowest[adsorbate][-1])
                for energy, label in known:
                    if label in rows:
                        labelled[str(label)].append((energies[rows[label]] - energy, sigmas[rows[label]]))
    if not lowest:
        return None
    return {
        "alloys": len(slabs),
        **summarise([entry for entries in lowest.values() for entry in entries]),
        "by_adsorbate": {name: summarise(entries) for name, entries in sorted(lowest.items())},
        "well_sampled": summarise(well_sampled) if well_sampled else None,
        "labelled": summarise([entry for entries in labelled.values() for entry in entries]) if labelled else None,
        "by_site": {label: summarise(entries) for label, entries in sorted(labelled.items())},
    }
