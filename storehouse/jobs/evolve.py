"""Run, resume or extend a search for a cluster's minima, and record every individual."""

import math
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection

from storehouse.energy.forgiving import failure_of, forgiving
from storehouse.energy.interface import EnergyModel
from storehouse.errors import InputError, StoreError
from storehouse.evolver.adaptive import AdaptiveSearch, checked_operators
from storehouse.evolver.search import Individual, Search
from storehouse.geometry.clusters import System, isolated
from storehouse.hashing import content_key
from storehouse.jobs.lists import as_list
from storehouse.jobs.minimum_finder import Find, MinimumFinder, apply_floor
from storehouse.jobs.potentials import named
from storehouse.jobs.runner import Job, begin_task, running
from storehouse.progress import progress_bar
from storehouse.records import Report
from storehouse.store import evolutions, minima
from storehouse.store.codec import decode_structure
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, name_of_key
from storehouse.store.structures import known_ids
from storehouse.store.work import Task
from storehouse.wording import counted

CALLS_PER_ATOM = 500  # the default budget
PATIENCE = 50  # times as much, to reach a given energy or for the paper's costlier generations
REACHED = 2e-5  # eV above the energy to stop at: its rounding, and what a relaxation leaves
COMMIT_SECONDS = 2.0
OWN_FOUNDERS, NEARBY_SIZES = 8, 4
HOPELESS = 6  # starts on which the model fails before it has answered once


@dataclass(frozen=True)
class EvolveOptions:
    """What sets one evolution of a system and model apart from another."""

    seed: int
    preset: str
    operators: Sequence[str] | None
    fresh: bool
    energy_floor: float | None
    population: int | None
    pressure: float | None
    radii: Sequence[float] | None

    def __post_init__(self) -> None:
        if self.preset not in ("default", "paper"):
            raise InputError(f"There is no preset {self.preset!r}. Choose from: default, paper.")
        if self.preset == "paper" and self.operators:
            raise InputError("The paper preset has its own operators. Leave --operators out.")
        if self.preset != "paper" and (self.population, self.pressure, self.radii) != (None, None, None):
            raise InputError("--population, --pressure and --radii belong to --preset paper.")
        if self.population is not None and not 2 <= self.population <= 10_000:
            raise InputError(f"A population has 2 to 10,000 individuals, not {self.population}.")
        if self.pressure is not None and not 0 <= self.pressure < math.inf:
            raise InputError(f"The selection pressure is a number from 0 up, not {self.pressure}.")
        if self.radii is not None and (len(self.radii) not in (1, 3) or not all(0 < r < math.inf for r in self.radii)):
            raise InputError("--radii takes one positive length for a sphere, or three for an ellipsoid.")


@dataclass(frozen=True)
class Evolution:
    evolution_id: int
    system: str
    model: str
    seed: int
    best_energy: float | None
    force_calls: int
    distinct_minima: int
    reached: bool | None  # the energy to stop at, if there was one
    report: Report

    def __str__(self) -> str:
        lines = [
            f"Evolution {self.evolution_id}: {self.system} under {self.model}, seed {self.seed}",
            f"{self.force_calls:,} force calls reached {counted(self.distinct_minima, 'minima')}"
            + ("" if self.best_energy is None else f"; the lowest energy is {self.best_energy:.6f}"),
        ]
        if self.reached is not None:
            lines.append(f"It {'reached' if self.reached else 'did not reach'} the energy to stop at")
        if not self.reached:
            lines.append("Its budget is spent; a larger --max-force-calls extends it")
        return "\n".join([*lines, str(self.report)])


def evolve(
    database: Database,
    system: System,
    name: str,
    potential: EnergyModel,
    options: EvolveOptions,
    stop_at: float | None,
    budget: int | None,
    progress: bool,
) -> Evolution:
    if budget is None:
        budget = CALLS_PER_ATOM * len(system) * (PATIENCE if stop_at is not None or options.preset == "paper" else 1)
    if budget < 1:
        raise InputError(f"A search needs at least one force call, not {budget}.")
    if not math.isfinite(stop_at or 0):
        raise InputError("--stop-at takes a finite energy.")
    search, settings = _new_search(system, forgiving(potential), options)
    name, identity = named(database, name, potential)
    parameters = settings | {"model": name, "stop_at": stop_at, "max_force_calls": budget}
    goal = -math.inf if stop_at is None else stop_at + REACHED

    with running(database, "evolve", parameters, progress, options.seed, potential.device) as job:
        run = _Run(job, search, options, *begin_task(job, "evolve", identity, name, settings, retry_failed=False))
        apply_floor(job, system, run.model, options.energy_floor)
        run.go(budget, goal)
    with database.reading() as connection:
        name = name_of_key(connection, identity.key)
    best = run.best if run.reached else None
    done = None if stop_at is None else run.best <= goal
    return Evolution(
        run.id, system.name, name, options.seed, best, search.force_calls, len(run.reached), done, job.report
    )


def _new_search(system: System, potential: EnergyModel, options: EvolveOptions) -> tuple[Search, dict[str, Any]]:
    floor = None if options.energy_floor is None else float(options.energy_floor)
    settings = {"system": system.name, "preset": options.preset, "seed": options.seed, "energy_floor": floor}
    if options.preset == "default":
        operators = checked_operators(as_list(options.operators or ()), system)
        search = AdaptiveSearch(system, potential, options.seed, floor, operators)
        return search, settings | {"operators": operators, "fresh": options.fresh}
    from storehouse.evolver.paper import PaperSearch, PaperSettings

    # As published: Lennard-Jones clusters, whose pieces attract each other from afar, go without guidance.
    radii = options.radii or (
        None if system.is_reduced else [round(1.5 * system.radii().mean() * len(system) ** (1 / 3), 2)]
    )
    paper = PaperSettings(
        options.population or (64 if system.is_reduced else 256),
        radii and [float(radius) for radius in np.broadcast_to(radii, 3)],
        PaperSettings.pressure if options.pressure is None else float(options.pressure),
    )
    return PaperSearch(system, potential, options.seed, floor, paper), settings | asdict(paper)


class _Run:
    def __init__(self, job: Job, search: Search, options: EvolveOptions, model: StoredModel, task: Task) -> None:
        self.job, self.search, self.options, self.model, self.task = job, search, options, model, task
        self.finder = MinimumFinder(search.system, job)
        self.id, self.teacher_id, self.inherited = 0, None, ""
        self.reached: set[int] = set()
        self.best = math.inf
        with job.database.reading() as connection:
            if earlier := evolutions.find_evolution(connection, task):
                search.restore(earlier.state)
                energies = evolutions.minima_reached(connection, earlier.id)
                self.id, self.reached, self.best = earlier.id, set(energies), min(energies.values(), default=math.inf)
            elif isinstance(search, AdaptiveSearch) and not options.fresh:
                self._inherit(connection, search)
        self.committed_calls = search.force_calls

    def _inherit(self, connection: Connection, search: AdaptiveSearch) -> None:
        """Start from other sizes and from other models' finds, but not from what this model found for this system:
        a second seed is a second opinion."""
        system = search.system

        def is_akin(name: str) -> bool:
            other = System.named(name)
            return other.is_reduced == system.is_reduced and other.elements == system.elements

        rows = list(minima.lowest_per_model(connection, system.name, OWN_FOUNDERS, self.model))[: 2 * OWN_FOUNDERS]
        if not system.is_mixed:
            gaps = {
                name: abs(len(System.named(name)) - len(system)) for name in minima.systems(connection) if is_akin(name)
            }
            nearby = [name for name, gap in gaps.items() if 0 < gap <= 2 + len(system) // 4]
            for name in sorted(nearby, key=gaps.__getitem__)[:NEARBY_SIZES]:
                rows += minima.lowest_per_model(connection, name, 1, None)[:2]
        teachers = [row.id for row in evolutions.earlier_evolutions(connection, self.model) if is_akin(row.system)]
        clusters = [isolated(decode_structure(row)) for row in rows]
        founders = [
            (row.id, c.positions[np.argsort(c.numbers, kind="stable")]) for row, c in zip(rows, clusters, strict=True)
        ]
        state = evolutions.load_state(connection, teachers[0]) if teachers else None
        search.inherit(state, founders)
        self.teacher_id = teachers[0] if search.lessons else None
        self.inherited = content_key(state, *(points.tobytes() for _, points in founders))

    def go(self, budget: int, goal: float) -> None:
        search, waiting, due = self.search, list[Individual](), time.monotonic() + COMMIT_SECONDS
        has_answered = search.born > 0
        with progress_bar("Evolving", budget, " force calls", self.job.progress, initial=search.force_calls) as bar:
            while search.force_calls < budget and self.best > goal:
                individuals = search.step(budget) or []
                waiting += individuals
                self.best = min([self.best, *(i.outcome.energy for i in individuals if i.outcome.is_minimum)])
                has_answered |= any(math.isfinite(individual.outcome.energy) for individual in individuals)
                if not has_answered and search.born >= min(HOPELESS, budget - 1) > 0:
                    cause = failure_of(search.model)
                    raise InputError(f"The model failed on each of the first {search.born} starts: {cause}")
                if has_answered and time.monotonic() > due:
                    self._commit(waiting)
                    waiting, due = [], time.monotonic() + COMMIT_SECONDS
                bar.set_postfix_str(f"lowest {self.best:.4f}", refresh=False)
                bar.update(search.force_calls - bar.n)
        if search.force_calls > self.committed_calls:
            self._commit(waiting)

    def _commit(self, individuals: Sequence[Individual]) -> None:
        search, job = self.search, self.job
        ended = [individual for individual in individuals if math.isfinite(individual.outcome.energy)]
        finds = [Find.relaxed(each.outcome, str(each.rule), self.model, self.task) for each in ended]
        with job.database.writing() as connection:
            if evolutions.spent(connection, self.task) != self.committed_calls:
                raise StoreError("Another process is running this same evolution. Give this one another --seed.")
            self.id = self.id or evolutions.add_evolution(connection, self._row())
            places = dict(zip(ended, self.finder.store(connection, finds, self.model, keep_repeats=False), strict=True))
            structure_ids = known_ids(connection, [place.structure_key for place in places.values()])
            minimum_ids = minima.minimum_ids(connection, {p.minimum_key for p in places.values() if p.minimum_key})
            rows = []
            for individual in individuals:
                structure_key, minimum_key = places.get(individual, ("", None))
                rows.append(
                    self._individual(individual, structure_ids.get(structure_key), minimum_ids.get(minimum_key or ""))
                )
            evolutions.add_individuals(connection, self.id, rows, job.id)
            evolutions.save_state(connection, self.id, search.force_calls, search.save())
        if failed := len(individuals) - len(ended):
            job.report.notes[f"starts had no energy; the last because {failure_of(search.model)}"] += failed
        job.report.added["individuals"] += len(rows)
        job.report.added["force calls"] += search.force_calls - self.committed_calls
        self.committed_calls = search.force_calls

    def _row(self) -> dict[str, Any]:
        return {
            "key": content_key(self.task.key, self.inherited),
            "system": self.search.system.name,
            "seed": self.options.seed,
            "preset": self.options.preset,
            "task_id": self.task.id,
            "model_id": self.model.id,
            "teacher_id": self.teacher_id,
            "job_id": self.job.id,
        }

    def _individual(self, individual: Individual, structure_id: int | None, minimum_id: int | None) -> dict[str, Any]:
        proposal, outcome = individual.proposal, individual.outcome
        if minimum_id:
            verdict = "rediscovered" if minimum_id in self.reached else "new"
            self.reached.add(minimum_id)
        else:
            verdict = outcome.verdicts[0].check if structure_id else "failed"
        parent, second_parent, *_ = *proposal.parents, None, None
        return {
            "number": individual.number,
            "generation": individual.generation,
            "operator": proposal.operator,
            "parent": parent,
            "second_parent": second_parent,
            "founder_id": proposal.founder,
            "force_calls": outcome.force_calls,
            "outcome": verdict,
            "energy": outcome.energy if structure_id else None,
            "connected_atoms": outcome.survey.connected,
            "structure_id": structure_id,
            "minimum_id": minimum_id,
        }
