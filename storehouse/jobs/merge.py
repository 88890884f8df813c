"""Merge another store into this one. Slabs and minima are matched by geometry, as when they are first stored."""

import json
from functools import partial
from typing import Any

import numpy as np
import safetensors.numpy

from storehouse.errors import InputError
from storehouse.evolver.search import Proposal
from storehouse.geometry.clusters import System, isolated, survey
from storehouse.geometry.matching import Sheet
from storehouse.jobs.minimum_finder import Find, MinimumFinder
from storehouse.jobs.runner import Job
from storehouse.jobs.slab_finder import stored_twins
from storehouse.progress import progress_bar
from storehouse.records import Frame, Report, SlabFacts
from storehouse.store import checking, cluster_tables, jobs, merge_rules, minima, slabs, tables
from storehouse.store.codec import decode_structure, decode_vectors
from storehouse.store.database import Database
from storehouse.store.merging import Merge, Rule
from storehouse.store.rows import Values, ids_by_key
from storehouse.store.structures import NewStructure

_FOUNDER = Proposal._fields.index("founder") - 1  # a saved queue keeps the positions apart


def merge(database: Database, other: Database, progress: bool) -> Report:
    if other.name == database.name or (other.path and database.is_file(other.path)):
        raise InputError(f"{other.name} is this store itself.")
    if faults := [found for found in checking.find_problems(other) if found.problem not in checking.REPAIRABLE]:
        raise InputError(f"{other.name} has {faults[0].problem}: {faults[0].detail}. Nothing was merged.")
    with other.reading() as source, database.writing() as target:
        scratch = Job(0, database, Report(), False)
        finders = {name: MinimumFinder(System.named(name), scratch) for name in minima.systems(target)}
        rules: dict[Any, Rule] = {
            **merge_rules.RULES,
            tables.slabs: _slabs,
            cluster_tables.minima: partial(_minima, finders),
            cluster_tables.evolution_states: _states,
        }
        merging = Merge(source, target, rules)
        merging.copy_all(lambda every: progress_bar("Merging", len(every), " tables", progress, iterable=every))
        report = Report(added=+merging.added, known=+merging.known, notes=merging.notes)
        if report.added.keys() == {"jobs"} and not report.notes:
            # No row names them. Two stores that merge each other would trade the jobs of their merges for ever.
            target.rollback()
            report.added.clear()
        elif report.added or report.notes:
            # Last, so that the jobs of a store that moves keep their numbers.
            report.job_id = jobs.start_job(target, "merge", {"other": other.name}, None, "cpu")
            merging.sign(report.job_id)
            jobs.end_job(target, report.job_id, "finished", str(report))
    return report


def _slabs(merge: Merge, rows: list[Values]) -> list[Values]:
    ids = ids_by_key(merge.target, tables.slabs, [row["key"] for row in rows])
    unknown = [row for row in rows if row["key"] not in ids]
    sheets = [
        Sheet(np.frombuffer(row["numbers"], "u1").copy(), decode_vectors(row["positions"]), decode_vectors(row["cell"]))
        for row in unknown
    ]
    ids |= {row["key"]: twin for row, twin in zip(unknown, stored_twins(merge.target, sheets), strict=True) if twin}
    keys = slabs.keys_of_slabs(merge.target, ids.values())
    for row in rows:
        if own := ids.get(row["key"]):
            row["key"] = keys[own]
            if row["facet"]:
                slabs.fill_in(merge.target, own, SlabFacts(*(row[name] for name in SlabFacts._fields)))
    return rows


def _minima(finders: dict[str, MinimumFinder], merge: Merge, rows: list[Values]) -> list[Values]:
    known = minima.minimum_ids(merge.target, [row["key"] for row in rows])
    placed = minima.minimum_keys(merge.target, [row["structure_id"] for row in rows])
    for row in rows:
        if row["structure_id"] in placed:
            row["key"] = placed[row["structure_id"]]
        elif row["key"] not in known and (finder := finders.get(row["system"])):
            first = merge_rules.first_member(merge.source, row["id"])
            structure = decode_structure(first)
            new = NewStructure(first.key, Frame(structure, energy=first.energy), first.stage, first.origin, first.kind)
            new.model_id = first.model_id and merge.new_id(tables.models, first.model_id)
            cluster = isolated(structure)
            find = Find(new, cluster, survey(cluster.positions, finder.system.radii(cluster.numbers)))
            key = finder.minimum_of(merge.target, find)
            if key and minima.minimum_ids(merge.target, [key]):
                row["key"] = key
    return rows


def _states(merge: Merge, rows: list[Values]) -> list[Values]:
    """A search that stopped in its first generation has yet to relax some stored structures, which it names by id."""
    for row in rows:
        arrays = safetensors.numpy.load(row["state"])
        rest = json.loads(arrays[""].tobytes())
        if founded := [proposal for proposal in rest["queue"] if proposal[_FOUNDER]]:
            for proposal in founded:
                proposal[_FOUNDER] = merge.new_id(tables.structures, proposal[_FOUNDER]) or None
            row["state"] = safetensors.numpy.save(arrays | {"": np.frombuffer(json.dumps(rest).encode(), "u1")})
    return merge_rules.longer_states(merge, rows)
