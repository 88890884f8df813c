"""Ingest DFT runs: each one's start, end and method, and a row that says how it ended."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from sqlalchemy import Connection

from storehouse.geometry.checks import Verdict
from storehouse.geometry.twins import SAME_CELL
from storehouse.hashing import content_key
from storehouse.jobs.hub_loader import HubLoader, Stored
from storehouse.jobs.intake import Arrival, store_arrivals
from storehouse.jobs.origins import Origin, Origins
from storehouse.jobs.run_energies import score_runs
from storehouse.jobs.run_methods import Methods
from storehouse.jobs.runner import Job, running
from storehouse.progress import progress_bar
from storehouse.records import Course, Report, Skip, Source
from storehouse.sources.atoms import largest_free_force
from storehouse.sources.cathub_folders import HubFolder
from storehouse.sources.hub import HubFile, Method
from storehouse.sources.runs import CONVERGED_FORCE, Run
from storehouse.sources.walking import PassedOver, find_runs
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, checked_name
from storehouse.store.runs import add_runs
from storehouse.store.sources import add_source
from storehouse.store.structures import add_relaxations, add_total_energies, load_rows

RUNS_PER_COMMIT = 200
_CHECKS = {"unconverged": "unrelaxed", "unfinished": "unrelaxed", "failed": "failed"}


def ingest_runs(
    database: Database, paths: Sequence[str | os.PathLike[str]], method: str | None, progress: bool
) -> Report:
    method = None if method is None else checked_name(method)
    given = [Path(path).expanduser() for path in paths]
    with (
        running(database, "ingest runs", {"inputs": list(map(str, given)), "method": method}, progress) as job,
        progress_bar("Ingesting", None, " runs", progress) as bar,
    ):
        batches = _Batches(job, method)
        waiting: list[tuple[Run, Method | None]] = []
        passed_over, is_empty = [], True
        for found in find_runs(given, database.path):
            is_empty &= isinstance(found, PassedOver)
            if isinstance(found, Run):
                waiting.append((found, None))
                bar.update()
            elif isinstance(found, HubFolder):
                _store_publication(batches, found)
            elif isinstance(found, HubFile):
                HubLoader(job, found).load()
            elif isinstance(found, Skip):
                job.report.fail(found)
            else:
                passed_over.append(found.name.name)
            if len(waiting) == RUNS_PER_COMMIT:
                batches.store(waiting)
                waiting = []
        batches.store(waiting)
        batches.finish()
        if passed_over:
            examples = ", ".join(list(dict.fromkeys(passed_over))[:3])
            job.report.notes[f"files hold no run and were passed over, such as {examples}"] = len(passed_over)
        if is_empty:
            job.report.fail(Skip(", ".join(map(str, given)), "no DFT output, trajectory or database is there"))
    return job.report


def _store_publication(batches: "_Batches", folder: HubFolder) -> None:
    """Runs bring their true starts and their faults. The hub's loader rebuilds a start for lone structures."""
    on_path = {t.system for reaction in folder.hub.reactions for t in reaction.terms if t.is_on_path}
    runs = [
        (run, published)
        for run, published in folder.runs
        if run.where not in folder.hub.systems
        or not (run.where in on_path or (run.ending and run.ending.state in ("single point", "other")))
    ]
    stored = {
        (run.where, published): Stored(end.id, end.key)
        for (run, published), end in zip(runs, batches.store(runs), strict=True)
        if end and published
    }
    HubLoader(batches.job, folder.hub, stored).load()  # type: ignore[arg-type]


@dataclass
class _Batches:
    """Stores runs, and remembers what has to be done once all are in."""

    job: Job
    named: str | None
    methods: set[StoredModel] = field(default_factory=set)
    references: list[tuple[Run, StoredModel, str]] = field(default_factory=list)  # gases and clean slabs, with the kind
    awaited: set[int] = field(default_factory=set)  # the methods that ran stored structures

    def store(self, runs: Sequence[tuple[Run, Method | None]]) -> list[Arrival | None]:
        """Returns each run's end."""
        if not runs:
            return []
        with self.job.database.writing() as connection:
            methods = Methods(connection, self.job, self.named)
            models = [methods.of(run, published) for run, published in runs]
            results = _store(connection, self.job, [run for run, _ in runs], models)
            kinds = {
                row.id: row.kind for row in load_rows(connection, [end.id for _, end in results if end and end.id])
            }
        for (run, published), model, (is_attached, end) in zip(runs, models, results, strict=True):
            if model and end and not published:
                self.methods.add(model)
                if kinds[end.id] == "adsorbate" and is_attached:
                    self.awaited.add(model.id)
                elif kinds[end.id] in ("molecule", "slab") and not self.named:
                    self.references.append((run, model, kinds[end.id]))
        return [end for _, end in results]

    def finish(self) -> None:
        """Methods that were set apart still share the references on which their difference has no bearing."""
        with self.job.database.writing() as connection:
            methods = Methods(connection, self.job, None)
            shared = [
                (run, model)
                for run, own, kind in self.references
                if run.method
                for model in methods.stored_variants(run.method)
                if model != own
                and (methods.has_slab(model, run.method) if kind == "slab" else not methods.join(model, run.method))
            ]
            if shared:
                quiet = replace(self.job, report=Report())
                _store(connection, quiet, [run for run, _ in shared], [model for _, model in shared])
                self.job.report.added["energies"] += quiet.report.added["energies"]
        for model in sorted(self.methods.union(model for _, model in shared), key=lambda model: model.id):
            score_runs(self.job, model, is_awaited=model.id in self.awaited)


def _store(
    connection: Connection, job: Job, runs: Sequence[Run], models: Sequence[StoredModel | None]
) -> list[tuple[bool, Arrival | None]]:
    """For each run, whether it ran a stored structure, and its end."""
    sources = [run.source or _folder_source(run) for run in runs]
    source_ids = {source: add_source(connection, source, job.id) for source in dict.fromkeys(sources) if source}
    own = [
        _arrivals(run, source_ids[source], model) if source else (None, None)
        for run, source, model in zip(runs, sources, models, strict=True)
    ]
    origins = Origins(connection, job, runs, [start or end for start, end in own])
    found = [origins.of(run, source_ids[source]) if source else None for run, source in zip(runs, sources, strict=True)]
    pairs = [
        (origin.start, end and _as_result_of(origin, end)) if origin else (start, end)
        for origin, (start, end) in zip(found, own, strict=True)
    ]
    store_arrivals(connection, job, [start for start, _ in pairs if start and start.id is None])
    store_arrivals(connection, job, [end for _, end in pairs if end])

    rows = []
    for run, source, model, origin, (start, end) in zip(runs, sources, models, found, pairs, strict=True):
        assert run.ending
        state, reason = run.ending
        if end and end.id and run.rule:
            add_relaxations(connection, {end.id: Course(state == "converged", run.steps, run.rule)})
        if origin and origin.first and model and start and start.id:
            job.report.added["energies"] += add_total_energies(
                connection, [(start.id, start.key, origin.first)], model, job.id
            )
        if state in ("unfinished", "failed"):
            job.report.fail(Skip(run.where, f"{reason}" + "; its last step is kept, flagged" * bool(end)))
        # Runs that left nothing, such as empty files, differ only in where they are.
        identity = (end.key if end else run.location, run.source and run.source.key)
        rows.append(
            {"key": content_key(identity, run.index), "location": run.location, "source_index": run.index}
            | {"state": state, "reason": reason, "steps": run.steps, "model_id": model and model.id}
            | {"source_id": source_ids[source] if source else None, "job_id": job.id}
            | {"start_id": start and start.id, "end_id": end and end.id}
        )
    for row, is_new in zip(rows, add_runs(connection, rows), strict=True):
        nouns = {"single point": "single points", "other": "runs that are no relaxations, listed only"}
        job.report.count(nouns.get(str(row["state"]), f"{row['state']} runs"), is_new)
    return [(origin is not None, end) for origin, (_, end) in zip(found, pairs, strict=True)]


def _folder_source(run: Run) -> Source | None:
    """An exported run that left nothing to read still has its start."""
    return Source(content_key(run.location), run.location, "folder") if run.labels else None


def _as_result_of(origin: Origin, end: Arrival) -> Arrival:
    assert origin.last
    fault = end.fault
    # A single point on a guess would otherwise teach the bridge its own guess.
    if origin.is_single_point and (origin.last.forces is None or largest_free_force(origin.last) > CONVERGED_FORCE):
        fault = Verdict("unrelaxed", f"it is a single point, without forces under {CONVERGED_FORCE} eV/Å")
    return replace(end, frame=origin.last, start=origin.start, fault=fault)


def _arrivals(run: Run, source_id: int, model: StoredModel | None) -> tuple[Arrival | None, Arrival | None]:
    assert run.ending
    if run.first is None or run.ending.state == "other":
        return None, None
    if run.last is None:
        return Arrival(replace(run.first, energy=None, forces=None, results=None), "initial", source_id), None
    # A start and its end share a cell, so a run that changed it gives only its end.
    is_pair = run.steps > 1 and np.allclose(run.first.structure.cell, run.last.structure.cell, 0, SAME_CELL)
    start = Arrival(run.first, "initial", source_id, model) if is_pair else None
    check = _CHECKS.get(run.ending.state)
    fault = Verdict(check, run.ending.reason or "") if check else None
    return start, Arrival(run.last, "relaxed", source_id, model, start=start, fault=fault)
