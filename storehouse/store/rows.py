"""Statements that every table shares."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import (
    Boolean,
    Connection,
    Dialect,
    Double,
    Insert,
    Integer,
    LargeBinary,
    String,
    Table,
    bindparam,
    func,
    select,
)
from sqlalchemy.dialects import sqlite

Item = TypeVar("Item")
Values = dict[str, Any]
CHUNK = 1000  # rows per transaction, and values per IN list
MANY = 100  # rows
_PLAIN = (Boolean, Double, Integer, LargeBinary, String)


def chunked(items: Iterable[Item], size: int = CHUNK) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def insert_missing(table: Table) -> Insert:
    """An INSERT that passes over rows which are already there. PostgreSQL spells it the same way."""
    return sqlite.insert(table).on_conflict_do_nothing()


def append(connection: Connection, table: Table, rows: Sequence[Values]) -> None:
    """Every row has the same keys."""
    if not rows:
        return
    if len(rows) > MANY and connection.dialect.name == "sqlite":
        # Keys fall all over their index, which SQLite's usual 2 MB would write out and read back for every row.
        connection.exec_driver_sql("PRAGMA cache_size = -131072")
    if plain := _plain_insert(table, tuple(rows[0]), connection.dialect):
        sql, values_of = plain
        connection.exec_driver_sql(sql, list(map(values_of, rows)))
    else:
        connection.execute(insert_missing(table), rows)


@lru_cache(maxsize=256)
def _plain_insert(table: Table, names: tuple[str, ...], dialect: Dialect) -> tuple[str, Callable[..., Any]] | None:
    """SQL for the driver itself, if no value needs converting: SQLAlchemy takes longer per row than SQLite."""
    compiled = insert_missing(table).compile(dialect=dialect, column_keys=list(names))
    order = compiled.positiontup or []
    is_plain = all(isinstance(table.c[name].type, _PLAIN) for name in names)
    return (str(compiled), itemgetter(*order)) if is_plain and len(order) == len(names) > 1 else None


def ids_by_key(connection: Connection, table: Table, keys: Iterable[str]) -> dict[str, int]:
    statement = select(table.c.key, table.c.id).where(table.c.key.in_(bindparam("keys", expanding=True)))
    found: dict[str, int] = {}
    for chunk in chunked(keys):
        if len(chunk) > MANY and connection.dialect.paramstyle == "qmark":  # as in `_plain_insert`
            sql = f"SELECT key, id FROM {table.name} WHERE key IN ({'?, ' * (len(chunk) - 1)}?)"
            found.update(connection.exec_driver_sql(sql, tuple(chunk)).all())
        else:
            found.update(connection.execute(statement, {"keys": chunk}).all())
    return found


def find_or_insert(connection: Connection, table: Table, rows: Sequence[Values]) -> list[int]:
    """The id of each row, by its key."""
    distinct: dict[str, Values] = {}
    for row in rows:
        distinct.setdefault(row["key"], row)
    # Reading the end of the table is much quicker than looking up each key.
    last = connection.scalar(select(func.coalesce(func.max(table.c.id), 0))) if len(distinct) > MANY else None
    append(connection, table, list(distinct.values()))
    ids = (
        {} if last is None else dict(connection.execute(select(table.c.key, table.c.id).where(table.c.id > last)).all())
    )
    ids |= ids_by_key(connection, table, [key for key in distinct if key not in ids])
    return [ids[row["key"]] for row in rows]
