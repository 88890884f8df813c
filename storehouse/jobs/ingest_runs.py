"""Ingest DFT runs: each one's start, end and method, and a row that says how it ended."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
from sqlalchemy import Connection

from storehouse.geometry.checks import Verdict
from storehouse.hashing import content_key
from storehouse.jobs.hub_loader import HubLoader, Stored, add_hub_method
from storehouse.jobs.ingest import SAME_CELL, add_method, unnamed_method
from storehouse.jobs.intake import Arrival, store_arrivals
from storehouse.jobs.runner import Job, running
from storehouse.progress import progress_bar
from storehouse.records import Course, Model, Report, Skip
from storehouse.sources.calculations import DftMethod
from storehouse.sources.cathub_folders import HubFolder
from storehouse.sources.hub import HubFile, Method
from storehouse.sources.runs import Run
from storehouse.sources.walking import PassedOver, find_runs
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, add_model, checked_name, find_model
from storehouse.store.runs import add_details, add_runs, details_of
from storehouse.store.sources import add_source
from storehouse.store.structures import add_relaxations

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
        waiting: list[tuple[Run, Method | None]] = []
        passed_over, is_empty = [], True
        for found in find_runs(given, database.path):
            is_empty &= isinstance(found, PassedOver)
            if isinstance(found, Run):
                waiting.append((found, None))
                bar.update()
            elif isinstance(found, HubFolder):
                _store_publication(job, found, method)
            elif isinstance(found, HubFile):
                HubLoader(job, found).load()
            elif isinstance(found, Skip):
                job.report.fail(found)
            else:
                passed_over.append(found.name.name)
            if len(waiting) == RUNS_PER_COMMIT:
                _store(job, waiting, method)
                waiting = []
        _store(job, waiting, method)
        if passed_over:
            examples = ", ".join(list(dict.fromkeys(passed_over))[:3])
            job.report.notes[f"files hold no run and were passed over, such as {examples}"] = len(passed_over)
        if is_empty:
            job.report.fail(Skip(", ".join(map(str, given)), "no DFT output, trajectory or database is there"))
    return job.report


def _store_publication(job: Job, folder: HubFolder, method: str | None) -> None:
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
        for (run, published), end in zip(runs, _store(job, runs, method), strict=True)
        if end and published
    }
    HubLoader(job, folder.hub, stored).load()  # type: ignore[arg-type]


def _store(job: Job, runs: Sequence[tuple[Run, Method | None]], named: str | None) -> list[Arrival | None]:
    """Returns each run's end."""
    if not runs:
        return []
    with job.database.writing() as connection:
        methods = _Methods(connection, job, named)
        source_ids = {s: add_source(connection, s, job.id) for s in dict.fromkeys(run.source for run, _ in runs) if s}
        models = [methods.of(run, published) for run, published in runs]
        pairs = [
            _arrivals(run, source_ids[run.source], model) if run.source else (None, None)
            for (run, _), model in zip(runs, models, strict=True)
        ]
        store_arrivals(connection, job, [start for start, _ in pairs if start])
        store_arrivals(connection, job, [end for _, end in pairs if end])

        rows = []
        for (run, _), model, (start, end) in zip(runs, models, pairs, strict=True):
            assert run.ending
            state, reason = run.ending
            if end and end.id and run.rule:
                add_relaxations(connection, {end.id: Course(state == "converged", run.steps, run.rule)})
            if state in ("unfinished", "failed"):
                job.report.fail(Skip(run.where, f"{reason}" + "; its last step is kept, flagged" * bool(end)))
            # Runs that left nothing, such as empty files, differ only in where they are.
            identity = (
                (end.key, run.source and run.source.key) if end else (run.location, run.source and run.source.key)
            )
            rows.append(
                {"key": content_key(identity, run.index), "location": run.location, "source_index": run.index}
                | {"state": state, "reason": reason, "steps": run.steps, "model_id": model and model.id}
                | {"source_id": source_ids.get(run.source), "job_id": job.id}  # type: ignore[arg-type]
                | {"start_id": start and start.id, "end_id": end and end.id}
            )
        for row, is_new in zip(rows, add_runs(connection, rows), strict=True):
            nouns = {"single point": "single points", "other": "runs that are no relaxations, listed only"}
            job.report.count(nouns.get(str(row["state"]), f"{row['state']} runs"), is_new)
    return [end for _, end in pairs]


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


class _Methods:
    """Which method each run belongs to. For use within one transaction."""

    def __init__(self, connection: Connection, job: Job, named: str | None) -> None:
        self.connection, self.job, self.named = connection, job, named
        self.details: dict[int, dict[str, str]] = {}
        self.by_name: dict[str, StoredModel | None] = {}
        self.unnamed: dict[str, StoredModel] = {}

    def of(self, run: Run, published: Method | None) -> StoredModel | None:
        connection, job = self.connection, self.job
        if run.last is None or run.source is None or (run.ending and run.ending.state == "other"):
            return None
        if published:
            return add_hub_method(connection, job, published)
        if self.named:
            if self.named not in self.by_name:
                self.by_name[self.named] = add_method(connection, job, self.named)
            model = self.by_name[self.named]
            if model and run.method and (subject := self._join(model, run.method)):
                job.report.notes[f"runs differ from earlier ones of {self.named} in their {subject}"] += 1
            return model
        if run.method:
            return self._read_off(run.method)
        job.report.notes["runs do not say their DFT settings, so each file is a method of its own; see --method"] += 1
        if (own := f"{run.calculator} {run.source.key}") not in self.unnamed:
            self.unnamed[own] = unnamed_method(connection, job, run.source, run.calculator)
        return self.unnamed[own]

    def _read_off(self, method: DftMethod) -> StoredModel:
        """The first method of these settings that no detail contradicts."""
        settings = {"code": method.code, "functional": method.functional, "cutoff": method.cutoff}
        subject = None
        for variant in count(1):
            name = method.name + f" #{variant}" * (variant > 1)
            if name not in self.by_name:
                known = find_model(self.connection, name)
                new = Model("method", settings | ({"variant": variant} if variant > 1 else {}))
                # A name that the user gave to something else stays theirs.
                is_ours = known is None or known.key == new.key
                self.by_name[name] = add_model(self.connection, new, name, self.job.id) if is_ours else None
            if model := self.by_name[name]:
                if not (conflict := self._join(model, method)):
                    break
                subject = subject or conflict
        apart = f", apart from {method.name}, which has another {subject}" if subject else ""
        self.job.report.notes[f"runs are of the method {name!r}{apart}"] += 1
        assert model
        return model

    def _join(self, model: StoredModel, method: DftMethod) -> str | None:
        """Adds the run's details to the method's, unless they differ in a subject. Returns that subject."""
        if model.id not in self.details:
            self.details[model.id] = details_of(self.connection, model.id)
        known, own = self.details[model.id], {"settings": method.name} | method.details
        conflict = next((subject for subject, value in own.items() if known.get(subject, value) != value), None)
        if conflict is None:
            add_details(self.connection, model.id, {s: v for s, v in own.items() if s not in known}, self.job.id)
            known |= own
        return conflict
