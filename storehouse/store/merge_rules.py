"""Where two stores can disagree about more than ids."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Connection, Table, delete, select, update

from storehouse.hashing import content_key
from storehouse.store import cluster_tables, tables
from storehouse.store.energies import adsorption_key
from storehouse.store.merging import Merge, Rule
from storehouse.store.rows import Values, keys_by_id
from storehouse.store.slabs import site_key
from storehouse.store.sources import add_hub_facts


def _jobs(merge: Merge, rows: list[Values]) -> list[Values]:
    jobs = tables.jobs
    stored = merge.target.execute(select(jobs).where(jobs.c.key.in_([row["key"] for row in rows])))
    here = {job.key: job for job in stored}
    for row in rows:
        row["merged_by"] = None
        if not merge.was_empty:  # they tell of the other store's rows
            row["amendments"] = None
        if row["state"] == "running":  # it is not running on this store
            row["state"] = "interrupted"
        own = here.get(row["key"])
        is_back = own and own.state == "removed" and row["state"] != "removed"
        if not own or is_back:
            merge.arrived_jobs.append(row["id"])
        if own and is_back and not own.merged_by:
            merge.notes[f"removed job is back, with its results; `remove --job {own.id}` takes them out again"] += 1
        if own and (is_back or (own.ended_at is None and row["ended_at"] and row["state"] != "removed")):
            ending = {name: row[name] for name in ("state", "summary", "ended_at", "model_key")}
            merge.target.execute(update(jobs).where(jobs.c.id == own.id).values(ending))
    return rows


def _model_names(merge: Merge, rows: list[Values]) -> list[Values]:
    """A name never moves, so one that means another model here gets its hash added."""
    names, models = tables.model_names, tables.models
    taken = dict(merge.target.execute(select(names.c.name, names.c.model_id)).all())
    for row in rows:
        while taken.get(row["name"], row["model_id"]) != row["model_id"]:
            key = merge.target.execute(select(models.c.key).where(models.c.id == row["model_id"])).scalar_one()
            row["name"] += f"#{key[:8]}"
            if row["name"] not in taken:
                merge.notes[f"model is named {row['name']} here, since its name means another"] += 1
    return rows


def _sites(merge: Merge, rows: list[Values]) -> list[Values]:
    """Their slab may have been matched to one with another key."""
    slab_keys = keys_by_id(merge.target, tables.slabs, {row["slab_id"] for row in rows})
    return [row | {"key": site_key(slab_keys[row["slab_id"]], row["label"])} for row in rows]


def _energies(merge: Merge, rows: list[Values]) -> list[Values]:
    """A renamed method's sums take the keys that `score` gives them here."""
    if not merge.methods.moved:
        return rows
    terms = tables.energy_terms.c.energy_id
    summed = set(merge.source.scalars(select(terms).where(terms.in_([row["id"] for row in rows]))))
    sums = [row for row in rows if row["id"] in summed]
    structures = keys_by_id(merge.target, tables.structures, {row["structure_id"] for row in sums})
    models = keys_by_id(merge.target, tables.models, {row["model_id"] for row in sums})
    for row in sums:
        row["key"] = adsorption_key(structures[row["structure_id"]], models[row["model_id"]])
    return rows


def _reactions(merge: Merge, rows: list[Values]) -> list[Values]:
    """As in an ingest, a reaction with structures takes over the hub's number from one without."""
    reactions = tables.reactions
    numbered = [row for row in rows if row["hub_id"] is not None and row["product_id"]]
    whole = select(reactions.c.publication_id, reactions.c.hub_id).where(
        reactions.c.hub_id.in_([row["hub_id"] for row in numbered]), reactions.c.product_id.is_not(None)
    )
    settled, facts = set(map(tuple, merge.target.execute(whole))), defaultdict(list)
    for row in numbered:
        if (row["publication_id"], row["hub_id"]) not in settled:
            facts[row["publication_id"]].append(
                {"reaction_key": row["key"], "number": row["hub_id"], "label": row["site"], "face": row["hub_facet"]}
            )
    for publication_id, own in facts.items():
        with merge.amendments.watching(reactions, [fact["reaction_key"] for fact in own]):
            add_hub_facts(merge.target, publication_id, own)
    return rows


def _course(connection: Connection, evolution_id: int) -> list[Any]:
    columns = cluster_tables.individuals.c
    statement = select(columns.operator, columns.force_calls, columns.energy)
    return list(connection.execute(statement.where(columns.evolution_id == evolution_id).order_by(columns.number)))


def _evolutions(merge: Merge, rows: list[Values]) -> list[Values]:
    """Two are one if the shorter is the start of the longer. Rounding can send the same seed another way."""
    evolutions = cluster_tables.evolutions
    for row in rows:
        course = _course(merge.source, row["id"])
        alike = select(evolutions.c.id, evolutions.c.key).where(evolutions.c.task_id == row["task_id"])
        rivals = merge.target.execute(alike.order_by(evolutions.c.key != row["key"], evolutions.c.id)).all()
        for own in rivals:
            pairs = list(zip(course, _course(merge.target, own.id), strict=False))
            if all(theirs == ours for theirs, ours in pairs) and (pairs or own.key == row["key"]):
                row["key"] = own.key
                break
        else:
            while any(own.key == row["key"] for own in rivals):
                row["key"] = content_key(row["key"], "diverged")
    return rows


def longer_states(merge: Merge, rows: list[Values]) -> list[Values]:
    """An evolution goes on from wherever it got furthest."""
    states = cluster_tables.evolution_states
    for row in rows:
        is_shorter = (states.c.evolution_id == row["evolution_id"]) & (states.c.force_calls < row["force_calls"])
        if own := merge.target.execute(select(states).where(is_shorter)).first():
            merge.amendments.keep_state(own, len(_course(merge.target, own.evolution_id)))
            merge.target.execute(delete(states).where(is_shorter))
            merge.notes["evolutions were extended"] += 1
    return rows


def first_member(connection: Connection, minimum_id: int) -> Any:
    """The structure that a minimum began with, and its own energy."""
    structures, energies, minima = tables.structures, tables.energies, cluster_tables.minima
    own = (energies.c.structure_id == structures.c.id) & (energies.c.model_id == structures.c.model_id)
    statement = select(structures, energies.c.energy).join(minima, minima.c.structure_id == structures.c.id)
    return connection.execute(statement.outerjoin(energies, own).where(minima.c.id == minimum_id)).first()


RULES: dict[Table, Rule] = {
    tables.jobs: _jobs,
    tables.model_names: _model_names,
    tables.sites: _sites,
    tables.energies: _energies,
    tables.reactions: _reactions,
    cluster_tables.evolutions: _evolutions,
}
