"""Where rows came from: files, publications and their reactions."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, exists, func, select, update

from storehouse.hashing import content_key
from storehouse.records import Publication, Source
from storehouse.store import tables
from storehouse.store.models import model_name
from storehouse.store.rows import Values, append, chunked, find_or_insert, ids_by_key

IS_CURRENT = tables.reactions.c.replaced_hub_id.is_(None)


def add_publication(connection: Connection, publication: Publication, job_id: int) -> int:
    row = vars(publication) | {"key": content_key(publication.name), "job_id": job_id}
    return find_or_insert(connection, tables.publications, [row])[0]


def add_source(connection: Connection, source: Source, job_id: int, publication_id: int | None = None) -> int:
    row = vars(source) | {"publication_id": publication_id, "job_id": job_id}
    return find_or_insert(connection, tables.sources, [row])[0]


def publication_of(connection: Connection, source: Source) -> str | None:
    """The publication that this content was first ingested as."""
    return connection.scalar(
        select(tables.publications.c.name).join(tables.sources).where(tables.sources.c.key == source.key)
    )


def citations_of(connection: Connection, structure_ids: Sequence[int]) -> list[str]:
    """The methods behind these structures, each with its publication's citation and licence if it has one."""
    structures, publications = tables.structures, tables.publications
    statement = (
        select(model_name(structures.c.model_id), publications.c.citation, publications.c.licence)
        .select_from(structures.outerjoin(tables.sources).outerjoin(publications))
        .distinct()
    )
    rows = {
        row
        for chunk in chunked(structure_ids)
        for row in connection.execute(statement.where(structures.c.id.in_(chunk)))
    }
    return sorted("; ".join(filter(None, row)) for row in rows)


def add_reactions(connection: Connection, reactions: Sequence[tuple[Values, list[Values]]]) -> int:
    """Store each (reaction, terms). Returns how many were new."""
    known = ids_by_key(connection, tables.reactions, [reaction["key"] for reaction, _ in reactions])
    new = [(reaction, terms) for reaction, terms in reactions if reaction["key"] not in known]
    ids = find_or_insert(connection, tables.reactions, [reaction for reaction, _ in new])
    rows = []
    for reaction_id, (_, terms) in zip(ids, new, strict=True):
        for position, term in enumerate(terms):
            term["reaction_id"], term["position"] = reaction_id, position
        rows += terms
    append(connection, tables.reaction_terms, rows)
    return len(set(ids))


class StoredReaction(NamedTuple):
    key: str
    hub_id: int | None
    energy: float | None
    source_key: str
    slab: str | None  # its clean slab's formula
    has_structures: bool
    terms: list[Any]  # each with a name and a coefficient


def reactions_of(connection: Connection, publication: str) -> list[StoredReaction]:
    reactions, terms, structures = tables.reactions, tables.reaction_terms, tables.structures
    rows = connection.execute(
        select(
            *(reactions.c.key, reactions.c.hub_id, reactions.c.energy, tables.sources.c.key.label("source_key")),
            *(terms.c.name, terms.c.coefficient, structures.c.formula),
        )
        .join_from(reactions, tables.sources, tables.sources.c.id == reactions.c.source_id)
        .join(tables.publications, tables.publications.c.id == reactions.c.publication_id)
        .outerjoin(terms, terms.c.reaction_id == reactions.c.id)
        .outerjoin(structures, structures.c.id == terms.c.structure_id)
        .where(tables.publications.c.name == publication, IS_CURRENT)
        .order_by(reactions.c.id)
    )
    stored = []
    for (key, hub_id, energy, source_key), group in groupby(rows, lambda row: row[:4]):
        own = list(group)
        slab = next((term.formula for term in own if term.name == "star"), None)
        stored.append(StoredReaction(key, hub_id, energy, source_key, slab, any(term.formula for term in own), own))
    return stored


def add_hub_facts(connection: Connection, publication_id: int, facts: Sequence[Values]) -> None:
    """Give each `reaction_key` the hub's `number`, `label` of its site and `face`.

    A row without structures that stood in for it until now is hidden.
    """
    reactions = tables.reactions
    for chunk in chunked(facts):
        numbers = [row["number"] for row in chunk]
        stand_ins = (reactions.c.publication_id == publication_id) & reactions.c.hub_id.in_(numbers)
        connection.execute(update(reactions).where(stand_ins).values(replaced_hub_id=reactions.c.hub_id, hub_id=None))
        connection.execute(
            update(reactions)
            .where(reactions.c.key == bindparam("reaction_key"))
            .values(
                hub_id=bindparam("number"),
                replaced_hub_id=None,
                hub_facet=bindparam("face"),
                site=func.coalesce(reactions.c.site, bindparam("label")),
                facet=func.coalesce(reactions.c.facet, bindparam("face")),
            ),
            chunk,
        )


def reinstate_stand_ins(connection: Connection) -> int:
    """Show again those whose replacement is gone. Returns how many."""
    reactions, hidden, holder = tables.reactions, tables.reactions.alias(), tables.reactions.alias()
    place = hidden.c.publication_id, hidden.c.replaced_hub_id
    is_held = exists().where(holder.c.publication_id == place[0], holder.c.hub_id == place[1])
    free = select(func.max(hidden.c.id)).where(place[1].is_not(None), ~is_held).group_by(*place)
    statement = update(reactions).where(reactions.c.id.in_(free))
    return connection.execute(statement.values(hub_id=reactions.c.replaced_hub_id, replaced_hub_id=None)).rowcount
