"""Open a store, and turn the database's errors into ones that name the way out."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError, IntegrityError

from storehouse.errors import StoreError
from storehouse.store import versions

LOCK_WAIT = 30.0  # seconds

# By the start of SQLite's error name.
_ADVICE = {
    "SQLITE_NOTADB": "is not a storehouse store, or its start is damaged. Pass another path with --db",
    "SQLITE_CORRUPT": "is damaged. Restore it from a backup; it has not been changed",
    "SQLITE_BUSY": "is locked by another process, or its file system has no working locks. Wait for that "
    "process or move the store to a local disk, then run the command again",
    "SQLITE_IOERR_LOCK": "is on a file system without locks. Move it to a local disk",
    "SQLITE_IOERR_RDLOCK": "is on a file system without locks. Move it to a local disk",
    "SQLITE_FULL": "is on a full disk. Free some space and run the command again; committed rows are safe",
    "SQLITE_READONLY": "is read-only. Copy it, or make it and its folder writable",
    "SQLITE_CANTOPEN": "cannot be opened. Check that its folder exists and that you may use it",
}


class Database:
    def __init__(self, location: str | os.PathLike[str], create: bool) -> None:
        self.path = _sqlite_path(os.fspath(location))
        if not create and not (self.path.is_file() and self.path.stat().st_size):
            raise StoreError(f"There is no store at {self.path}. Pass --db, or make one with `storehouse ingest`.")
        self._engine = _sqlite_engine(self.path)
        with self.reading() as connection:
            revision = versions.read_revision(connection, self.path)
        if revision != versions.newest_revision():
            with self._transaction(writes=True, migrates=True) as connection:
                versions.migrate(connection, self.path)

    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one state of the store."""
        return self._transaction(writes=False)

    def writing(self) -> AbstractContextManager[Connection]:
        """A transaction that commits whole or not at all."""
        return self._transaction(writes=True)

    @contextmanager
    def _transaction(self, writes: bool, migrates: bool = False) -> Iterator[Connection]:
        try:
            with (
                self._engine.connect().execution_options(writes=writes, migrates=migrates) as connection,
                connection.begin(),
            ):
                yield connection
        except IntegrityError:
            raise
        except DatabaseError as error:
            name = getattr(error.orig, "sqlite_errorname", "")
            advice = next((text for code, text in _ADVICE.items() if name.startswith(code)), "cannot be used")
            raise StoreError(f"{self.path} {advice} ({error.orig}).") from error


def _sqlite_path(location: str) -> Path:
    if "://" in location:
        try:
            url = make_url(location)
        except (ArgumentError, ValueError):
            raise StoreError("The store's URL is malformed. Give a path, or sqlite:///PATH.") from None
        if url.get_backend_name() != "sqlite" or not url.database:
            raise StoreError(f"Only SQLite files are supported, not {url.get_backend_name()} URLs. Give a path.")
        location = url.database
    return Path(location).expanduser().absolute()


def _sqlite_engine(path: Path) -> Engine:
    # No pool: nothing holds the file between transactions, so a store needs no closing and survives a fork.
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        poolclass=NullPool,
        connect_args={"timeout": LOCK_WAIT, "isolation_level": None},
    )

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        options = connection.get_execution_options()
        # SQLite alters a table by rebuilding it, which foreign keys would forbid half way.
        connection.exec_driver_sql(f"PRAGMA foreign_keys = {int(not options['migrates'])}")
        # Taking the write lock up front waits for it; upgrading to it later would fail at once.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if options["writes"] else "BEGIN")

    return engine
