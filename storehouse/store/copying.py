"""Copy a store whole, to a SQLite file."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection, Table, select

from storehouse.errors import InputError, StoreError
from storehouse.files import replacing
from storehouse.store import checking, sqlite
from storehouse.store.database import Database
from storehouse.store.links import lasting_tables
from storehouse.store.rows import CHUNK, Values, append


def stream(connection: Connection, table: Table) -> Iterator[list[Values]]:
    """Every row, in the order of the primary key, a chunk at a time."""
    statement = select(table).order_by(*table.primary_key).execution_options(yield_per=CHUNK)
    with connection.execute(statement) as result:
        names = list(result.keys())
        for rows in result.partitions():
            yield [dict(zip(names, row, strict=True)) for row in rows]


def back_up(database: Database, path: Path, force: bool) -> None:
    """One state of the store, with the same ids. The file appears only once it is whole and has been read back."""
    database.check_output(path, force)
    if path.with_name(f"{path.name}-journal").exists():  # SQLite would play it back into the new file
        raise InputError(f"{path} is a store that is in use or was left in mid-write. Choose another name.")
    with replacing(path) as partial:
        with database.reading() as source:
            if database.path:
                try:
                    sqlite.copy_file(database.path, partial)
                except sqlite3.Error as error:
                    raise StoreError(f"The backup {path} {sqlite.explain(error)}.") from error
            else:
                partial.touch(0o600)  # the server gives these rows only to those who log in
                with Database(partial, create=True).writing() as target:
                    target.exec_driver_sql("PRAGMA defer_foreign_keys = 1")
                    for table in lasting_tables():
                        for rows in stream(source, table):
                            append(target, table, rows)
        with Database(partial, create=False).reading() as copy:
            if damage := next(checking.damaged_pages(copy), None):
                raise StoreError(f"{database.name} is damaged, so {path} was not written: {damage.detail}")
