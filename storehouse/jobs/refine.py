"""Relax chosen generated structures with a potential, check them, and give them their adsorption energies."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection, Row

from storehouse.energy.descent import Rule
from storehouse.energy.interface import EnergyModel
from storehouse.energy.loading import NAMES
from storehouse.energy.relax import relax
from storehouse.errors import InputError
from storehouse.geometry.checks import check_structures
from storehouse.geometry.layout import find_layout
from storehouse.hashing import content_key
from storehouse.jobs.catalogue import NamedModel
from storehouse.jobs.choosing import Choice, choose
from storehouse.jobs.intake import lay_out
from storehouse.jobs.reference_energies import unconverged
from storehouse.jobs.references import adsorbed_atoms
from storehouse.jobs.runner import Failure, Job, begin_task, run_pending, running
from storehouse.jobs.score import choose_energy_model, score_pending
from storehouse.jobs.workers import Workers
from storehouse.records import Course, Frame, Report, Site
from storehouse.store import trust
from storehouse.store.codec import decode_batch, decode_structure
from storehouse.store.database import Database
from storehouse.store.models import StoredModel
from storehouse.store.slabs import link_sites
from storehouse.store.structures import NewStructure, add_relaxations, add_structures, add_total_energies, load_rows
from storehouse.store.work import Task
from storehouse.surfaces.sites import assign_sites

Refined = tuple[NewStructure, Site | None, Course]


def choose_potential(
    database: Database, name: str, device: str, gives_adsorption: bool, workers: Workers | None
) -> tuple[NamedModel, EnergyModel]:
    chosen, potential = choose_energy_model(database, name, device, gives_adsorption, workers)
    if potential is None:
        raise InputError(f"{name} gives no forces, so it cannot relax. Use {NAMES}; for DFT, use `export`.")
    return chosen, potential


def refine(
    database: Database,
    chosen: NamedModel,
    potential: EnergyModel,
    choice: Choice,
    rule: Rule,
    from_start: bool,
    retry_failed: bool,
    progress: bool,
    workers: Workers | None,
) -> Report:
    if not 0 < rule.fmax < np.inf or not 0 <= rule.max_steps < 2**31:
        raise InputError(f"--fmax must be positive and --max-steps at least 0, not {rule.fmax} and {rule.max_steps}.")
    name, model = chosen
    ids, done = choose(database, choice, from_start, model.key, str(rule))
    settings = {"fmax": rule.fmax, "max_steps": rule.max_steps}
    parameters = asdict(choice) | settings | {"model": name, "from_start": from_start}
    with running(database, "refine", parameters, progress, None, potential.device, workers) as job:
        stored, task = begin_task(job, "refine", model, name, settings, retry_failed)
        job.report.known[f"structures relaxed by {name}"] = done
        refiner = _Refiner(job, task, stored, name, potential, rule)
        run_pending(job, task, trust.unrefined(ids, task), refiner.compute, refiner.append, "Refining", potential)
        if not ids and not done:
            job.report.notes["structures with a slab fit the choice"] = 0
        elif ids and not job.report.added.total() and not job.report.failed:
            job.report.notes["were tried before under this rule; the unconverged need more --max-steps"] = len(ids)
        score_pending(job, chosen, potential, retry_failed, only_own=True)
    return job.report


@dataclass
class _Refiner:
    job: Job
    task: Task
    model: StoredModel
    name: str
    potential: EnergyModel
    rule: Rule

    def compute(self, rows: Sequence[Row[Any]]) -> list[Refined | Failure]:
        with self.job.database.reading() as connection:
            origins = load_rows(connection, [row.start_id or row.id for row in rows])
        if any(origin.constraints for origin in origins):
            raise InputError("it has constraints other than fixed atoms, which the relaxer cannot keep; use `export`")
        given = decode_batch(rows)
        result = relax(self.potential, given, self.rule)
        ends = given.moved_to(result.positions)
        # Bonds are compared with the start's: the generated structure may be what is wrong.
        species = [adsorbed_atoms(row) if row.adsorbate else None for row in rows]
        starts, start_layout = lay_out([decode_structure(origin) for origin in origins], species)
        is_finite = np.isfinite(result.energies)
        layout = find_layout(ends, start_layout.adsorbate)

        outcomes: list[Refined | Failure] = []
        judged = zip(rows, check_structures(ends, layout, starts), assign_sites(ends, layout), strict=True)
        for index, (row, verdicts, site) in enumerate(judged):
            course = result.course(index, self.rule)
            verdicts += unconverged(course)
            frame = Frame(ends[index], energy=float(result.energies[index]), forces=result.forces[ends.span(index)])
            key = content_key(row.key, self.task.key)
            new = NewStructure(
                key, frame, "relaxed", "computed", row.kind, row.adsorbate, row.slab_id, verdicts=verdicts
            )
            new.parent_id, new.model_id, new.task_id = row.id, self.model.id, self.task.id
            outcomes.append((new, site, course) if is_finite[index] else Failure(f"{self.name} gave no finite energy"))
        return outcomes

    def append(self, connection: Connection, results: Sequence[Refined]) -> None:
        link_sites(connection, [(new, site) for new, site, _ in results], self.job.id)
        ids = add_structures(connection, [new for new, _, _ in results], self.job.id)
        add_relaxations(connection, dict(zip(ids, (course for _, _, course in results), strict=True)))
        if self.potential.kind == "total":
            frames = [(each, new.key, new.frame) for each, (new, _, _) in zip(ids, results, strict=True)]
            add_total_energies(connection, frames, self.model, self.job.id)
        for new, _, course in results:
            self.job.report.added[f"structures relaxed by {self.name}"] += 1
            self.job.report.added["force calls"] += course.force_calls
            self.job.report.flagged.update(verdict.check for verdict in new.verdicts)
