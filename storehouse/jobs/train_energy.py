"""Train the site-energy model on one method's published adsorption energies."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from storehouse.errors import InputError
from storehouse.hashing import content_key
from storehouse.jobs.curation import is_drawn
from storehouse.jobs.runner import running
from storehouse.jobs.site_scoring import places_of
from storehouse.models.settings import SiteRecipe
from storehouse.models.site_ensemble import INTERVAL, SiteEnsemble, fit_count, fit_ensemble
from storehouse.models.site_fitting import SlabEnergies
from storehouse.progress import progress_bar
from storehouse.records import EnergyTrainingReport
from storehouse.store import models
from storehouse.store.database import Database
from storehouse.store.energies import methods_with_energies, published_energies
from storehouse.store.jobs import set_job_model
from storehouse.surfaces.bulks import Alloy, parse_formula

FEWEST_ALLOYS = 20
WELL_SAMPLED = 3  # known energies, from which the lowest is likely to be the true one


def train_energy(
    database: Database,
    name: str | None,
    method: str | None,
    epochs: int | None,
    validation: float,
    seed: int,
    progress: bool,
) -> EnergyTrainingReport:
    if not 0 <= validation < 1 or (epochs is not None and epochs < 1):
        raise InputError("The validation share must be at least 0 and below 1, and the epochs at least 1.")
    recipe = replace(SiteRecipe(), epochs=epochs or SiteRecipe.epochs)
    method, slabs, left_out = _load(database, method)
    training = [slab for alloy, slab in slabs.items() if not is_drawn(alloy.name, validation)]
    held_out = [slab for alloy, slab in slabs.items() if is_drawn(alloy.name, validation)]
    if len(training) < FEWEST_ALLOYS:
        raise InputError(f"{method} gives {len(training)} ordered fcc alloys to train on; it takes {FEWEST_ALLOYS}.")

    run = content_key(method, training, held_out, asdict(recipe), seed)
    name = f"energy-{run[:8]}" if name is None else models.checked_name(name)
    with database.reading() as connection:
        if earlier := models.finished_training(connection, name, run):
            return EnergyTrainingReport(name, earlier, is_new=False)
    parameters = {"name": name, "method": method, "epochs": recipe.epochs, "validation": validation}
    with running(database, "train energy", parameters, progress, seed) as job:
        with progress_bar("Training", fit_count(recipe) * recipe.epochs, " epochs", progress) as bar:
            ensemble = fit_ensemble(training, recipe, seed, bar.update)
        record = {
            "run": run,
            "seed": seed,
            "data": [method],
            "alloys": len(training),
            "left_out": left_out,
            "split": {"share": validation, "by": "alloy"},
            "validation": _validate(ensemble, held_out),
        }
        with database.writing() as connection:
            set_job_model(connection, job.id, models.add_model(connection, ensemble.as_model(record), name, job.id).key)
        job.report.added[f"model, {name}"] = 1
    return EnergyTrainingReport(name, record, is_new=True)


def _load(database: Database, method: str | None) -> tuple[str, dict[Alloy, SlabEnergies], Counter[str]]:
    with database.reading() as connection:
        methods = methods_with_energies(connection)
        if not methods:
            raise InputError(
                "The store has no adsorption energies. Add some with `ingest energies` or `ingest catalysis-hub`."
            )
        if method is None and len(methods) == 1:
            (method,) = methods
        if method not in methods:
            raise InputError(
                f"Energies of different methods are never mixed. Pass one as --method: {'; '.join(sorted(methods))}."
            )
        rows = published_energies(connection, methods[method])

    by_alloy: dict[str, dict[str, dict[float, tuple[float, str | None]]]] = defaultdict(lambda: defaultdict(dict))
    # A result that is listed both with and without its site counts once, with it.
    for row in sorted(rows, key=lambda row: row.site is not None):
        by_alloy[row.alloy][row.adsorbate][round(row.energy, 3)] = (row.energy, row.site)
    slabs, left_out = {}, Counter[str]()
    for formula, adsorbates in sorted(by_alloy.items()):
        energies = {adsorbate: list(results.values()) for adsorbate, results in sorted(adsorbates.items())}
        if alloy := Alloy.of(parse_formula(formula)):
            slabs[alloy] = SlabEnergies(places_of(alloy), energies)
        else:
            left_out["not a metal, a 3:1 or a 1:1 alloy"] += sum(map(len, energies.values()))
    return str(method), slabs, left_out


def _validate(ensemble: SiteEnsemble, slabs: Sequence[SlabEnergies]) -> dict[str, Any] | None:
    slabs = [slab for slab in slabs if set(slab.places[0].elements) <= set(ensemble.settings["elements"])]
    lowest: dict[str, list[tuple[float, float]]] = defaultdict(list)
    well_sampled = []
    labelled: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for slab, estimate in zip(slabs, ensemble.estimate([slab.places for slab in slabs]) if slabs else [], strict=True):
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
        **_summary([entry for entries in lowest.values() for entry in entries]),
        "by_adsorbate": {name: _summary(entries) for name, entries in sorted(lowest.items())},
        "well_sampled": _summary(well_sampled) if well_sampled else None,
        "labelled": _summary([entry for entries in labelled.values() for entry in entries]) if labelled else None,
        "by_site": {label: _summary(entries) for label, entries in sorted(labelled.items())},
    }


def _summary(entries: Sequence[tuple[float, float]]) -> dict[str, float]:
    errors, sigmas = np.abs(entries).T
    return {
        "count": len(errors),
        "mae": float(errors.mean()),
        "median": float(np.median(errors)),
        "within_interval": float((errors <= INTERVAL * sigmas).mean()),
    }
