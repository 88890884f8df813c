"""Runs that were made elsewhere, and the details of their methods."""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from storehouse.store import tables
from storehouse.store.rows import Values, append, ids_by_key

_details = tables.method_details


def add_runs(connection: Connection, rows: Sequence[Values]) -> list[bool]:
    """Whether each was new."""
    known = set(ids_by_key(connection, tables.runs, [row["key"] for row in rows]))
    append(connection, tables.runs, rows)
    is_new = []
    for row in rows:
        is_new.append(row["key"] not in known)
        known.add(row["key"])
    return is_new


def details_of(connection: Connection, model_id: int) -> dict[str, str]:
    statement = select(_details.c.subject, _details.c.value).where(_details.c.model_id == model_id)
    return dict(connection.execute(statement).all())


def add_details(connection: Connection, model_id: int, details: dict[str, str], job_id: int) -> None:
    """A subject keeps its first value."""
    rows = [{"model_id": model_id, "subject": key, "value": value, "job_id": job_id} for key, value in details.items()]
    append(connection, _details, rows)
