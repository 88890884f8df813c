"""Where rows came from: files, publications and their reactions."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from storehouse.hashing import content_key
from storehouse.records import Publication, Source
from storehouse.store import tables
from storehouse.store.models import model_name
from storehouse.store.rows import Values, append, chunked, find_or_insert, ids_by_key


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
    rows = [
        term | {"reaction_id": reaction_id, "position": position}
        for reaction_id, (_, terms) in zip(ids, new, strict=True)
        for position, term in enumerate(terms)
    ]
    append(connection, tables.reaction_terms, rows)
    return len(set(ids))
