"""Triggers give a block of rows a new random stamp whenever anything changes it, even another program.

So a copy of a block is current exactly if its stamp is the store's: across removals, restored backups and stores
that began as copies of each other.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Integer, Table, UniqueConstraint, select, text, true

from storehouse.store import tables
from storehouse.store.links import lasting_tables
from storehouse.store.rows import last_id

BLOCK_BITS = 15  # part of the format

_stamps = tables.stamps
_UPSERT = "INSERT INTO stamps {} ON CONFLICT (table_name, block) DO UPDATE SET stamp = excluded.stamp"
_RANDOM = "('x' || md5(gen_random_uuid()::text))::bit(64)::bigint"


def block_column(table: Table) -> Column[Any] | None:
    """The number that puts a row in its block. A table without one is a single block."""
    first = next(iter(table.primary_key), None)
    return first if first is not None and isinstance(first.type, Integer) else None


def in_block(table: Table, block: int) -> ColumnElement[bool]:
    column = block_column(table)
    return true() if column is None else column.between(block << BLOCK_BITS, (block + 1 << BLOCK_BITS) - 1)


def read_stamps(connection: Connection, table: Table) -> dict[int, int]:
    statement = select(_stamps.c.block, _stamps.c.stamp).where(_stamps.c.table_name == table.name)
    return dict(connection.execute(statement.order_by(_stamps.c.block)).all())


def _block_of(table: Table, row: str) -> str:
    column = block_column(table)
    return "0" if column is None else f"{row}.{column.name} >> {BLOCK_BITS}"


def _stamp_all(connection: Connection, table: Table, rows: str) -> str:
    random = "random()" if connection.dialect.name == "sqlite" else _RANDOM
    blocks = f"SELECT DISTINCT {_block_of(table, rows)} AS block FROM {rows}"
    return _UPSERT.format(f"SELECT '{table.name}', block, {random} FROM ({blocks}) AS blocks WHERE true")


def _events(connection: Connection) -> dict[str, tuple[str, ...]]:
    """Each with the rows that it tells of."""
    events = {"INSERT": ("new",), "UPDATE": ("old", "new"), "DELETE": ("old",)}
    return events | ({} if connection.dialect.name == "sqlite" else {"TRUNCATE": ()})


def _displacing(connection: Connection, table: Table) -> dict[str, str]:
    """By name, the triggers for a row that SQLite's OR REPLACE deletes, for which it fires none.

    That row may be in any block, unless it shares the primary key. A statement's OR REPLACE overrides the OR IGNORE
    in its triggers, so no other statement that meets a row changes a stamp.
    """
    uniques = sorted(rule.columns.keys() for rule in table.constraints if isinstance(rule, UniqueConstraint))
    if connection.dialect.name != "sqlite" or not uniques:
        return {}
    stamp = f"INSERT OR IGNORE INTO stamps SELECT '{table.name}', {_block_of(table, table.name)}, random()"
    rivals = (" AND ".join(f"{name} = new.{name}" for name in names) for names in uniques)
    body = "; ".join(f"{stamp} FROM {table.name} WHERE {rival}" for rival in rivals)
    events = {"INSERT": "INSERT", "UPDATE": f"UPDATE OF {', '.join(sorted(set().union(*uniques)))}"}
    return {
        _trigger_name(table, f"before_{word}"): f"BEFORE {event} ON {table.name} BEGIN {body}; END"
        for word, event in events.items()
    }


def _trigger_name(table: Table, event: str) -> str:
    return f"stamp_{table.name}_{event.lower()}"


def install(connection: Connection) -> None:
    """Make the triggers afresh, and restamp every block."""
    uninstall(connection)
    connection.execute(_stamps.delete())
    for table in lasting_tables():
        for event, rows in _events(connection).items():
            name = _trigger_name(table, event)
            start = f"CREATE TRIGGER {name} AFTER {event} ON {table.name}"
            if connection.dialect.name == "sqlite":
                values = (f"VALUES ('{table.name}', {_block_of(table, row)}, random())" for row in rows)
                connection.exec_driver_sql(f"{start} BEGIN {'; '.join(map(_UPSERT.format, values))}; END")
            else:
                body = "; ".join(_stamp_all(connection, table, f"{row}_rows") for row in rows)
                body = body or f"DELETE FROM stamps WHERE table_name = '{table.name}'"
                changed = "REFERENCING " * bool(rows) + " ".join(f"{row} TABLE AS {row}_rows" for row in rows)
                connection.exec_driver_sql(
                    f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT "
                    f"AS $$ BEGIN {body}; RETURN NULL; END $$; {start} {changed} EXECUTE FUNCTION {name}()"
                )
        for name, definition in _displacing(connection, table).items():
            connection.exec_driver_sql(f"CREATE TRIGGER {name} {definition}")
        connection.exec_driver_sql(_stamp_all(connection, table, table.name))


@contextmanager
def appending_in_bulk(connection: Connection, table: Table) -> Iterator[None]:
    """Stamp a keyed table's new blocks once, at the end: SQLite journals each statement that has a trigger.

    No other connection sees the triggers missing, and an error that rolls the transaction back restores them.
    """
    triggers: dict[str, str] = {}
    if connection.dialect.name == "sqlite":
        names = {"after": _trigger_name(table, "INSERT"), "before": _trigger_name(table, "before_INSERT")}
        found = text("SELECT name, sql FROM sqlite_master WHERE name IN (:after, :before)")
        triggers = dict(connection.execute(found, names).all())
    if not triggers:
        yield
        return
    before = last_id(connection, table)
    for name in triggers:
        connection.exec_driver_sql(f"DROP TRIGGER {name}")
    yield
    for trigger in triggers.values():
        connection.exec_driver_sql(trigger)
    if (last := last_id(connection, table)) > before:
        for block in range(before + 1 >> BLOCK_BITS, (last >> BLOCK_BITS) + 1):
            connection.exec_driver_sql(_UPSERT.format(f"VALUES ('{table.name}', {block}, random())"))


def uninstall(connection: Connection) -> None:
    """For a migration, whose changes to a table its triggers might not survive."""
    drop = "DROP TRIGGER {}" if connection.dialect.name == "sqlite" else "DROP FUNCTION {} CASCADE"
    for name in _installed(connection, "pg_proc"):
        connection.exec_driver_sql(drop.format(name))


def missing_triggers(connection: Connection) -> set[str]:
    wanted = {_trigger_name(table, event) for table in lasting_tables() for event in _events(connection)}
    wanted.update(*(_displacing(connection, table) for table in lasting_tables()))
    return wanted - _installed(connection, "pg_proc JOIN pg_trigger ON tgfoid = pg_proc.oid AND tgenabled != 'D'")


def _installed(connection: Connection, catalogue: str) -> set[str]:
    if connection.dialect.name == "sqlite":
        sql = "SELECT name FROM sqlite_master WHERE type = 'trigger'"
    else:
        sql = f"SELECT proname FROM {catalogue} WHERE pronamespace = quote_ident(current_schema())::regnamespace"
    return {name for name in connection.scalars(text(sql)) if name.startswith("stamp_")}
