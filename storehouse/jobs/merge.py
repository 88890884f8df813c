"""Merge another store into this one. Slabs and minima are matched by geometry, as when they are first stored."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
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
from storehouse.store import checking, cluster_tables, jobs, merge_rules, minima, models, slabs, tables
from storehouse.store.codec import decode_structure, decode_vectors
from storehouse.store.database import Database
from storehouse.store.links import by_noun
from storehouse.store.merge_methods import MethodMatch
from storehouse.store.merging import Merge, Rule
from storehouse.store.rows import Values, ids_by_key, keys_by_id
from storehouse.store.structures import NewStructure

_FOUNDER = Proposal._fields.index("founder") - 1  # a saved queue keeps the positions apart
_NEWEST_WINS = {"bridge": "structures", "classifier": "verdicts"}
# Rows that come with others, and would only lengthen the summary.
_IMPLIED = ("tasks", "model_names", "energy_terms", "reaction_terms", "evolution_states", "minimum_structures")


def merge(
    database: Database, other: Database, same: Collection[str], renamed: Mapping[str, str], progress: bool
) -> Report:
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
        merging = Merge(source, target, rules, MethodMatch(source, target, same, renamed))
        before = {kind: models.oldest_first(target, kind) for kind in _NEWEST_WINS}
        merging.copy_all(lambda every: progress_bar("Merging", len(every), " tables", progress, iterable=every))
        after = {kind: models.oldest_first(target, kind) for kind in _NEWEST_WINS}
        report = Report(added=_told(merging.added), known=_told(merging.known), notes=merging.notes)
        for kind, results in _NEWEST_WINS.items():
            if before[kind] and before[kind][-1] != after[kind][-1]:
                name = models.name_of_id(target, after[kind][-1])
                report.notes[f"{kind}, {name}, is now the newest, so its {results} take the place of older ones"] = 1
        for table in (tables.slabs, tables.reactions):
            if count := merging.amendments.count(table):
                report.notes[f"{table.name} gained labels from the other store"] = count
        if (+merging.added).keys() == {"jobs"} and not report.notes and before == after:
            # No row names them. Two stores that merge each other would trade the jobs of their merges for ever.
            target.rollback()
            report.added.clear()
        elif +merging.added or report.notes:
            # Last, so that the jobs of a store that moves keep their numbers.
            said = {"same_methods": list(same), "rename_methods": dict(renamed)}
            parameters = {"other": other.name} | {name: value for name, value in said.items() if value}
            report.job_id = jobs.start_job(target, "merge", parameters, None, "cpu")
            merging.sign(report.job_id)
            jobs.end_job(target, report.job_id, "finished", str(report))
    return report


def _told(counts: Mapping[str, int]) -> Counter[str]:
    return by_noun({table: count for table, count in counts.items() if table not in _IMPLIED})


def _slabs(merge: Merge, rows: list[Values]) -> list[Values]:
    ids = ids_by_key(merge.target, tables.slabs, [row["key"] for row in rows])
    unknown = [row for row in rows if row["key"] not in ids]
    sheets = [
        Sheet(np.frombuffer(row["numbers"], "u1").copy(), decode_vectors(row["positions"]), decode_vectors(row["cell"]))
        for row in unknown
    ]
    ids |= {row["key"]: twin for row, twin in zip(unknown, stored_twins(merge.target, sheets), strict=True) if twin}
    keys = keys_by_id(merge.target, tables.slabs, ids.values())
    with merge.amendments.watching(tables.slabs, keys.values()):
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
