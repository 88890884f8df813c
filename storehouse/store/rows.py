"""Statements that every table shares."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from itertools import islice
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable, Insert, Table, bindparam, func, select
from sqlalchemy.exc import DBAPIError, IntegrityError

from storehouse.store.postgres import storable

Item = TypeVar("Item")
Values = dict[str, Any]
CHUNK = 1000  # rows per transaction, and values per IN list
MANY = 100  # rows; from here on it pays to go around SQLAlchemy, which takes longer per row than the database
_PER_STATEMENT = 50  # rows


def chunked(items: Iterable[Item], size: int = CHUNK) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def insert_missing(connection: Connection, table: Table) -> Insert:
    """An INSERT that passes over rows which are already there."""
    dialect = import_module(f"sqlalchemy.dialects.{connection.dialect.name}")  # only the one in use is loaded
    return dialect.insert(table).on_conflict_do_nothing()


@contextmanager
def _driver_cursor(connection: Connection) -> Iterator[Any]:
    root = connection.dialect.loaded_dbapi.Error
    try:
        with closing(connection.connection.cursor()) as cursor:
            yield cursor
    except root as error:
        raise DBAPIError.instance(None, None, error, root) from error


def fetch_plain(connection: Connection, statement: Executable) -> list[tuple[Any, ...]]:
    """The driver's own tuples: JSON is text and, from SQLite, so are times, and booleans are 0 and 1."""
    sql = statement.compile(connection, compile_kwargs={"literal_binds": True})  # type: ignore[attr-defined]
    with _driver_cursor(connection) as cursor:
        options = {} if connection.dialect.name == "sqlite" else {"binary": True}
        return list(cursor.execute(str(sql), **options).fetchall())


def append(connection: Connection, table: Table, rows: Sequence[Values]) -> None:
    """Every row has the same keys."""
    if len(rows) > MANY:
        append_columns(connection, table, {name: list(map(itemgetter(name), rows)) for name in rows[0]})
    elif rows:
        connection.execute(insert_missing(connection, table), rows)


def append_columns(
    connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]], are_valid: bool = False, **same: Any
) -> None:
    """The quick way to `append`: a list for each column, but one value for those that are the `same` throughout.

    With `are_valid`, SQLite would pass over a row that breaks a rule, which spares it a journal per statement.
    """
    count = len(next(iter(columns.values())))
    defaults = {column.name: column.default.arg for column in table.c if column.default}  # type: ignore[attr-defined]
    same = defaults | same
    if connection.dialect.name == "sqlite":  # whose driver takes a detour for each bool
        same = {name: int(value) if isinstance(value, bool) else value for name, value in same.items()}
    given = {name: [value] * count for name, value in same.items()} | dict(columns)
    stored = {}
    for name, values in given.items():
        kind = table.c[name].type.dialect_impl(connection.dialect)
        convert = None if kind.python_type in (bytes, float, bool) else kind.bind_processor(connection.dialect)
        if any(value is not None for value in values):
            stored[name] = list(map(convert, values)) if convert else values
    if not count:
        return
    if connection.dialect.name == "sqlite":
        _insert_into_sqlite(connection, table, stored, count, are_valid)
        return
    with suppress(IntegrityError), connection.begin_nested():  # COPY cannot pass over a row
        with (
            _driver_cursor(connection) as cursor,
            cursor.copy(f"COPY {table.name} ({', '.join(stored)}) FROM STDIN") as copy,
        ):
            for row in zip(*stored.values(), strict=True):
                copy.write_row(list(map(storable, row)))
        return
    rows = [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
    connection.execute(insert_missing(connection, table), rows)


def _insert_into_sqlite(
    connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]], count: int, are_valid: bool
) -> None:
    # Keys fall all over their index, which SQLite's usual 2 MB would write out and read back for every row.
    connection.exec_driver_sql("PRAGMA cache_size = -131072")
    width, marks = len(columns), f"({', '.join('?' * len(columns))})"
    flat: list[Any] = [None] * (width * count)
    for place, values in enumerate(columns.values()):
        flat[place::width] = values
    whole = count - count % _PER_STATEMENT
    with _driver_cursor(connection) as cursor:
        for first, end, size in ((0, whole, _PER_STATEMENT), (whole, count, 1)):
            sql = f"INTO {table.name} ({', '.join(columns)}) VALUES {', '.join([marks] * size)}"
            groups = (flat[row * width : (row + size) * width] for row in range(first, end, size))
            cursor.executemany(
                f"INSERT OR IGNORE {sql}" if are_valid else f"INSERT {sql} ON CONFLICT DO NOTHING", groups
            )


def keys_by_id(connection: Connection, table: Table, ids: Iterable[int]) -> dict[int, str]:
    statement = select(table.c.id, table.c.key)
    return {
        own: key for chunk in chunked(ids) for own, key in connection.execute(statement.where(table.c.id.in_(chunk)))
    }


def ids_by_key(connection: Connection, table: Table, keys: Iterable[str]) -> dict[str, int]:
    statement = select(table.c.key, table.c.id).where(table.c.key.in_(bindparam("keys", expanding=True)))
    found: dict[str, int] = {}
    for chunk in chunked(keys):
        if len(chunk) <= MANY:
            found.update(connection.execute(statement, {"keys": chunk}).all())
            continue
        with _driver_cursor(connection) as cursor:
            if connection.dialect.name == "sqlite":
                cursor.execute(f"SELECT key, id FROM {table.name} WHERE key IN ({'?, ' * (len(chunk) - 1)}?)", chunk)
            else:
                cursor.execute(f"SELECT key, id FROM {table.name} WHERE key = ANY(%s)", [chunk])
            found.update(cursor.fetchall())
    return found


def row_count(connection: Connection, table: Table) -> int:
    return connection.scalar(select(func.count()).select_from(table)) or 0


def last_id(connection: Connection, table: Table) -> int:
    return connection.scalar(select(func.max(table.c.id))) or 0


def ids_after(connection: Connection, table: Table, last: int, keys: Iterable[str]) -> dict[str, int]:
    """`ids_by_key` for rows that were just appended: reading the end of the table is quicker than looking each up."""
    ids = dict(fetch_plain(connection, select(table.c.key, table.c.id).where(table.c.id > last)))
    return ids | ids_by_key(connection, table, [key for key in keys if key not in ids])


def find_or_insert(connection: Connection, table: Table, rows: Sequence[Values]) -> list[int]:
    """The id of each row, by its key."""
    distinct: dict[str, Values] = {}
    for row in rows:
        distinct.setdefault(row["key"], row)
    # In PostgreSQL, a row that is passed over uses up an id.
    ids = {} if connection.dialect.name == "sqlite" else ids_by_key(connection, table, distinct)
    new = {key: row for key, row in distinct.items() if key not in ids}
    last = last_id(connection, table) if len(new) > MANY else None
    append(connection, table, list(new.values()))
    ids |= ids_by_key(connection, table, new) if last is None else ids_after(connection, table, last, new)
    return [ids[row["key"]] for row in rows]
