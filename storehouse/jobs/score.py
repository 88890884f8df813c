"""Give each pending structure its adsorption energy under one model."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection

from storehouse.energy.interface import EnergyModel
from storehouse.energy.loading import NAMES
from storehouse.errors import InputError
from storehouse.jobs.catalogue import NamedModel, look_up
from storehouse.jobs.potentials import load_potential, named
from storehouse.jobs.runner import Job, begin_task, run_pending, running
from storehouse.jobs.workers import Workers, host
from storehouse.records import Report
from storehouse.store import energies, work
from storehouse.store.database import Database
from storehouse.store.models import names_of_kind
from storehouse.vocabulary import PLAIN_POTENTIALS, SITES


def choose_energy_model(
    database: Database, name: str, device: str, gives_adsorption: bool, workers: Workers | None
) -> tuple[NamedModel, EnergyModel | None]:
    """A stored potential is only a record, so potentials are loaded from the name that was typed."""
    found = look_up(database, name, "sites")
    if found and found.model.kind in ("sites", "method"):
        if gives_adsorption:
            raise InputError("--gives-adsorption-energies describes a mace:, uma: or ase: model.")
        return found, None
    if name not in PLAIN_POTENTIALS and ":" not in name:
        with database.reading() as connection:
            stored = [SITES, *names_of_kind(connection, "sites"), *names_of_kind(connection, "method")]
        raise InputError(f"There is no energy model named {name!r}. Use {', '.join(stored)}, {NAMES}.")
    potential = load_potential(name, device, workers, "adsorption" if gives_adsorption else "total")
    return named(database, name, potential), potential


def score(
    database: Database,
    chosen: NamedModel,
    potential: EnergyModel | None,
    retry_failed: bool,
    progress: bool,
    workers: Workers | None,
) -> Report:
    parameters = {"model": chosen.name, "retry_failed": retry_failed}
    device = potential.device if potential else "cpu"
    with running(database, "score", parameters, progress, None, device, workers) as job:
        score_pending(job, chosen, potential, retry_failed, only_own=not potential)
        if potential:
            with database.reading() as connection:
                if waiting := energies.count_bare_starts(connection):
                    job.report.notes["starts have no generated structure to score; run `generate --pending`"] = waiting
    return job.report


def score_pending(
    job: Job, chosen: NamedModel, potential: EnergyModel | None, retry_failed: bool, only_own: bool
) -> None:
    """With `only_own`, a model of total energies scores just the structures that it relaxed."""
    name, model = chosen
    stored, task = begin_task(job, "score", model, name, {}, retry_failed)
    if model.kind == "sites":
        inputs = energies.without_energy(stored, task.id, ["initial"])
    else:
        inputs = energies.without_energy(stored, task.id, ["generated", "relaxed"], only_own)
    with job.database.reading() as connection:
        if not work.has_any(connection, inputs):
            return  # without the seconds that the scorers take to import
    from storehouse.jobs.total_scoring import TotalScorer

    compute: Callable[..., Any]
    if model.kind == "sites":
        from storehouse.jobs.site_scoring import SiteScorer
        from storehouse.models.site_ensemble import SiteEnsemble

        scorer = host(lambda: SiteScorer(name, SiteEnsemble.load(model)), job.workers)
        compute = partial(scorer.call, SiteScorer.compute)
    else:
        compute = TotalScorer(job, task, stored, name, potential).compute

    def append(connection: Connection, results: Sequence[energies.Adsorption]) -> None:
        energies.add_adsorption_energies(connection, results, stored, job.id)
        job.report.added[f"adsorption energies by {name}"] += len(results)
        if count := sum(result.extrapolated for result in results):
            job.report.notes["are extrapolated: the model never saw that adsorbate with one of the elements"] += count

    run_pending(job, task, inputs, compute, append, "Scoring", potential)
