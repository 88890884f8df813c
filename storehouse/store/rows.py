"""Statements that every table shares."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import Connection, Insert, Table, select
from sqlalchemy.dialects import sqlite

Item = TypeVar("Item")
Values = dict[str, Any]
CHUNK = 1000  # rows per transaction, and values per IN list


def chunked(items: Iterable[Item], size: int = CHUNK) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def insert_missing(table: Table) -> Insert:
    """An INSERT that passes over rows which are already there. PostgreSQL spells it the same way."""
    return sqlite.insert(table).on_conflict_do_nothing()


def append(connection: Connection, table: Table, rows: Sequence[Values]) -> None:
    if rows:
        connection.execute(insert_missing(table), rows)


def ids_by_key(connection: Connection, table: Table, keys: Iterable[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for chunk in chunked(keys):
        found.update(connection.execute(select(table.c.key, table.c.id).where(table.c.key.in_(chunk))).all())
    return found


def find_or_insert(connection: Connection, table: Table, rows: Sequence[Values]) -> list[int]:
    """The id of each row, by its key."""
    distinct = {row["key"]: row for row in reversed(rows)}
    append(connection, table, list(reversed(distinct.values())))
    ids = ids_by_key(connection, table, distinct)
    return [ids[row["key"]] for row in rows]
