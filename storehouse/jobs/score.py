"""Give each pending structure its adsorption energy under one model."""

from collections.abc import Sequence

from sqlalchemy import Connection

from storehouse.energy.interface import EnergyModel
from storehouse.energy.loading import NAMES, load_energy_model
from storehouse.errors import InputError
from storehouse.jobs.catalogue import NamedModel, look_up
from storehouse.jobs.runner import begin_task, run_pending, running
from storehouse.jobs.site_scoring import SiteScorer
from storehouse.jobs.total_scoring import TotalScorer
from storehouse.models.loading import pick_device
from storehouse.models.site_ensemble import SiteEnsemble
from storehouse.records import Report
from storehouse.store import energies
from storehouse.store.database import Database
from storehouse.store.models import find_model, names_of_kind
from storehouse.vocabulary import SITES


def choose_energy_model(
    database: Database, name: str, device: str, gives_adsorption: bool
) -> tuple[NamedModel, EnergyModel | None]:
    """A stored potential is only a record, so potentials are loaded from the name that was typed."""
    found = look_up(database, name, "sites")
    if found and found.model.kind in ("sites", "method"):
        if gives_adsorption:
            raise InputError("--gives-adsorption-energies describes a mace:, uma: or ase: model.")
        return found, None
    if name not in ("emt", "chgnet") and ":" not in name:
        with database.reading() as connection:
            stored = [SITES, *names_of_kind(connection, "sites"), *names_of_kind(connection, "method")]
        raise InputError(f"There is no energy model named {name!r}. Use {', '.join(stored)}, {NAMES}.")
    potential = load_energy_model(name, str(pick_device(device)), "adsorption" if gives_adsorption else "total")
    with database.reading() as connection:
        known = find_model(connection, name)
    # The same words can come to mean other weights, such as a file that was retrained.
    if known and known.key != potential.identity.key:
        name = f"{name}#{potential.identity.key[:8]}"
    return NamedModel(name, potential.identity), potential


def score(
    database: Database, chosen: NamedModel, potential: EnergyModel | None, retry_failed: bool, progress: bool
) -> Report:
    name, model = chosen
    parameters = {"model": name, "retry_failed": retry_failed}
    with running(database, "score", parameters, progress, device=potential.device if potential else "cpu") as job:
        stored, task = begin_task(job, "score", model, name, {}, retry_failed)
        scorer: SiteScorer | TotalScorer
        if model.kind == "sites":
            scorer, inputs = (
                SiteScorer(name, SiteEnsemble.load(model)),
                energies.without_energy(stored, task.id, ["initial"]),
            )
        else:
            scorer = TotalScorer(job, task, stored, name, potential)
            inputs = energies.without_energy(stored, task.id, ["generated", "relaxed"], only_own=not potential)

        def append(connection: Connection, results: Sequence[energies.Adsorption]) -> None:
            energies.add_adsorption_energies(connection, results, stored, job.id)
            job.report.added[f"adsorption energies by {name}"] += len(results)
            if extrapolated := sum(result.extrapolated for result in results):
                job.report.notes["are extrapolated: the model never saw that adsorbate with one of the elements"] += (
                    extrapolated
                )

        run_pending(job, task, inputs, scorer.compute, append, "Scoring")
        if potential:
            with database.reading() as connection:
                if waiting := energies.count_bare_starts(connection):
                    job.report.notes["starts have no generated structure to score; run `generate --pending`"] = waiting
    return job.report
