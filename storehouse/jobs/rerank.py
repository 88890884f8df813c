"""Rank a system's stored minima under another model, without searching again."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection, Row

from storehouse.energy.forgiving import failure_of, forgiving
from storehouse.energy.interface import EnergyModel
from storehouse.energy.relax import relax
from storehouse.errors import InputError
from storehouse.evolver.moves import shaken
from storehouse.evolver.search import cluster_rule, judge
from storehouse.geometry.clusters import System, isolated
from storehouse.geometry.structures import Batch
from storehouse.jobs.minimum_finder import Find, MinimumFinder, apply_floor
from storehouse.jobs.potentials import named
from storehouse.jobs.runner import Failure, Job, begin_task, run_pending, running
from storehouse.jobs.workers import Workers
from storehouse.records import Frame, Report
from storehouse.store import minima
from storehouse.store.codec import decode_structure
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, find_model, name_of_key
from storehouse.store.query import run_query
from storehouse.store.structures import add_total_energies
from storehouse.store.work import Task

# Minima that only came of relaxing under the new model are results here, not inputs.
_INPUTS = """
SELECT m.id AS minimum_id, coalesce(old.structure_id, m.structure_id) AS structure_id, old.rank AS old_rank,
    old.energy AS old_energy
FROM raw.minima AS m
JOIN structures AS first ON first.structure_id = m.structure_id
LEFT JOIN ranked_minima AS old ON old.minimum_id = m.id AND old.model = $old
WHERE m.system = $system AND (first.parent_id IS NULL OR first.model != $new)
    AND (old.rank IS NOT NULL OR NOT first.flagged)
ORDER BY old.rank NULLS LAST, m.id"""
# Relaxing lowers every energy, so relaxed structures and single points are ranked apart.
_SINGLE_POINTS = """
SELECT member.minimum_id, row_number() OVER (ORDER BY e.energy, member.minimum_id) AS new_rank, e.energy AS new_energy,
    e.energy - min(e.energy) OVER () AS above_lowest, member.shape, structure_id
FROM energies AS e JOIN raw.minimum_structures AS member USING (structure_id)
WHERE e.model = $new AND structure_id IN (SELECT unnest($ids::BIGINT[]))"""
_RELAXED = """
WITH new AS (
    SELECT minimum_id, row_number() OVER (ORDER BY rank) AS new_rank, energy AS new_energy,
        energy - min(energy) OVER () AS above_lowest, shape, structure_id
    FROM ranked_minima WHERE system = $system AND model = $new AND relaxed
)
SELECT m.id AS minimum_id, new.* EXCLUDE (minimum_id, structure_id),
    coalesce(f.fate, CASE WHEN new_rank IS NULL THEN 'failed' ELSE 'already relaxed' END) AS fate,
    nullif(f.ended_in, m.id) AS ended_in, new.structure_id
FROM raw.minima AS m
LEFT JOIN minimum_fates AS f ON f.minimum_id = m.id AND f.model = $new
LEFT JOIN new ON new.minimum_id = coalesce(f.ended_in, m.id)
WHERE m.system = $system"""
_RANKERS = """
SELECT model FROM ranked_minima JOIN models ON name = model WHERE system = $system
GROUP BY model ORDER BY min(model_id)"""
_FIRST_COLUMNS = ["minimum_id", "old_rank", "new_rank", "old_energy"]


@dataclass(frozen=True)
class Reranking:
    title: str
    table: pa.Table  # a row per minimum, the lowest under the new model first
    correlation: float | None  # Spearman's, of the minima that both models rank
    left_out: int
    force_calls: int
    remarks: list[str]
    report: Report


def refuse_unknown(database: Database, system: System) -> None:
    with database.reading() as connection:
        known = minima.systems(connection)
    if system.name not in known:
        others = f" It has {', '.join(known)}." if known else ""
        raise InputError(
            f"The store has no minima of {system.name}.{others} Add some with `evolve` or `ingest clusters`."
        )


def rerank(
    database: Database,
    system: System,
    name: str,
    potential: EnergyModel,
    relaxed: bool,
    top: int | None,
    old: str | None,
    floor: float | None,
    retry_failed: bool,
    progress: bool,
    workers: Workers | None,
) -> Reranking:
    if top is not None and top < 1:
        raise InputError(f"--top takes a number from 1 up, not {top}.")
    name, identity = named(database, name, potential)
    old = _old_model(database, system, old)
    parameters = {"system": system.name, "model": name, "relax": relaxed, "top": top, "from": old}
    with running(database, "rerank", parameters, progress, None, potential.device, workers) as job:
        stored, task = begin_task(
            job, "rerank", identity, name, {"system": system.name, "relax": relaxed}, retry_failed
        )
        with database.reading() as connection:
            values = {"system": system.name, "new": name_of_key(connection, identity.key)}
        apply_floor(job, system, stored, floor)
        every = run_query(database, _INPUTS, values | {"old": old})
        ranked = every.num_rows - every["old_rank"].null_count
        if top and not ranked:
            raise InputError(f"No model has ranked {system.name} yet, so it has no top {top}. Leave --top out.")
        inputs = every.slice(0, min(top, ranked)) if top else every
        ids = inputs["structure_id"].to_pylist()
        pending = minima.not_yet_relaxed(ids, stored, task) if relaxed else minima.not_yet_scored(ids, stored, task)
        work = _Reranker(job, system, forgiving(potential), stored, task, MinimumFinder(system, job), floor)
        if relaxed:
            run_pending(job, task, pending, work.relax, work.append_relaxed, "Relaxing", potential)
        else:
            run_pending(job, task, pending, work.evaluate, work.append_energies, "Scoring", potential)

    if relaxed:
        results = run_query(database, _RELAXED, values)
    else:
        results = run_query(database, _SINGLE_POINTS, {"new": values["new"], "ids": ids})
    table = inputs.drop_columns("structure_id").join(results, "minimum_id")
    table = table.select(list(dict.fromkeys(_FIRST_COLUMNS + results.column_names)))
    table = table.sort_by([(key, "ascending") for key in ("new_rank", "old_rank", "minimum_id")])
    correlation, left_out = _spearman(table), every.num_rows - inputs.num_rows
    remarks = [] if correlation is None else [f"Rank correlation with {old} (Spearman): {correlation:.2f}"]
    if relaxed:
        fates = Counter(table["fate"].to_pylist()).most_common()
        remarks.append("After relaxing: " + ", ".join(f"{count:,} {fate}" for fate, count in fates))
    if top:
        unranked = f", {every.num_rows - ranked:,} of which {old} has not ranked" if ranked < every.num_rows else ""
        remarks.append(
            f"Left out by --top: {left_out:,} minima{unranked}." + " Any of them may be lower." * bool(left_out)
        )
    remarks.append(f"Force calls: {sum(work.spent):,}")
    title = (
        f"{system.name} under {values['new']}, {'relaxed' if relaxed else 'as single points'}"
        + f", from {old}" * bool(old)
    )
    return Reranking(title, table, correlation, left_out, sum(work.spent), remarks, job.report)


def _old_model(database: Database, system: System, name: str | None) -> str | None:
    """The one named, else the one that found most of the minima, else the first to have ranked them."""
    with database.reading() as connection:
        finders = minima.finders(connection, system.name)
        if name is None and finders:
            return finders[0]
        model = find_model(connection, name or "")
        first_name = model and name_of_key(connection, model.key)
    rankers = run_query(database, _RANKERS, {"system": system.name})["model"].to_pylist()
    if name and first_name not in rankers:
        raise InputError(f"{name} has not ranked {system.name}. These have: {', '.join(rankers) or 'none'}.")
    return first_name or next(iter(rankers), None)


def _spearman(table: pa.Table) -> float | None:
    ranks = table.select(["old_rank", "new_rank"]).drop_null()
    middles = []
    for column in ranks.columns:
        _, group, sizes = np.unique(column.to_numpy(), return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            return None
        middles.append((np.cumsum(sizes) - sizes / 2)[group].tolist())  # minima that merged share a rank
    return float(statistics.correlation(*middles))


@dataclass
class _Reranker:
    job: Job
    system: System
    potential: EnergyModel
    model: StoredModel
    task: Task
    finder: MinimumFinder
    floor: float | None
    spent: list[int] = field(default_factory=list)  # force calls; several threads may add to it

    def evaluate(self, rows: Sequence[Row[Any]]) -> list[tuple[int, str, Frame] | Failure]:
        batch = Batch.of([isolated(decode_structure(row)) for row in rows])
        energies, forces = self.potential.evaluate(batch)
        self.spent.append(len(rows))
        return [
            (row.id, row.key, Frame(batch[i], energy=energy, forces=forces[batch.span(i)]))
            if math.isfinite(energy)
            else Failure(failure_of(self.potential))
            for i, (row, energy) in enumerate(zip(rows, energies.tolist(), strict=True))
        ]

    def append_energies(self, connection: Connection, frames: Sequence[tuple[int, str, Frame]]) -> None:
        self.job.report.added["energies"] += add_total_energies(connection, frames, self.model, self.job.id)

    def relax(self, rows: Sequence[Row[Any]]) -> list[Find | Failure]:
        rule, starts = cluster_rule(self.system, self.potential), []
        for row in rows:
            start = isolated(decode_structure(row))
            moved = shaken(start.positions, 2 * self.system.radii().mean(), np.random.default_rng(int(row.key, 16)))
            starts.append(start.moved_to(np.where(start.fixed[:, None], start.positions, moved)))
        batch = Batch.of(starts)
        outcomes = judge(self.system, batch, relax(self.potential, batch, rule), rule, self.floor)
        self.spent.extend([outcome.force_calls for outcome in outcomes])
        with self.job.database.reading() as connection:
            keys = minima.minimum_keys(connection, [row.id for row in rows])
        finds: list[Find | Failure] = []
        for row, outcome in zip(rows, outcomes, strict=True):
            find = Find.relaxed(outcome, str(rule), self.model, self.task, keys[row.id])
            find.new.parent_id = row.id
            finds.append(find if math.isfinite(outcome.energy) else Failure(failure_of(self.potential)))
        return finds

    def append_relaxed(self, connection: Connection, finds: Sequence[Find]) -> None:
        self.finder.store(connection, finds, self.model, keep_repeats=True)
        self.job.report.added["relaxed structures"] += len(finds)
