"""A store in a SQLite file."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine

# By the start of SQLite's error name.
_ADVICE = {
    "SQLITE_NOTADB": "is not a storehouse store, or its start is damaged. Pass another path with --db",
    "SQLITE_CORRUPT": "is damaged. Restore it from a backup; it has not been changed",
    "SQLITE_BUSY": "is locked by another process, or its file system has no working locks. Wait for that "
    "process or move the store to a local disk, then run the command again",
    "SQLITE_IOERR_LOCK": "is on a file system without locks. Move it to a local disk",
    "SQLITE_IOERR_RDLOCK": "is on a file system without locks. Move it to a local disk",
    "SQLITE_IOERR_WRITE": "cannot be written: its disk or your quota may be full. Free some space and run the "
    "command again; committed rows are safe",
    "SQLITE_FULL": "is on a full disk. Free some space and run the command again; committed rows are safe",
    "SQLITE_READONLY": "is read-only. Copy it, or make it and its folder writable",
    "SQLITE_CANTOPEN": "cannot be opened. Check that its folder exists and that you may use it",
}


def make_engine(path: Path, wait: float) -> Engine:
    # No pool: nothing holds the file between transactions, so a store needs no closing and survives a fork.
    return create_engine(
        URL.create("sqlite", database=str(path)),
        poolclass=NullPool,
        connect_args={"timeout": wait, "isolation_level": None},
    )


def begin(connection: Connection, writes: bool, checks_links: bool, patience: float) -> None:
    connection.exec_driver_sql(f"PRAGMA foreign_keys = {int(checks_links)}")
    if writes:
        connection.exec_driver_sql("PRAGMA temp_store = MEMORY")  # else each long statement journals to a file
        # Taking the write lock up front waits for it; upgrading to it later would fail at once.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.exec_driver_sql("BEGIN")
        connection.exec_driver_sql("PRAGMA schema_version").all()  # a first read takes the read lock
    if patience:
        # A commit waits for the readers, such as a backup.
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {round(patience * 1000)}")


def is_passing(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def explain(error: BaseException) -> str:
    name = getattr(error, "sqlite_errorname", "")
    return f"{next((text for code, text in _ADVICE.items() if name.startswith(code)), 'cannot be used')} ({error})"


def copy_file(path: Path, to: Path) -> None:
    """Through SQLite: closing a plain file handle on the store would drop this process's locks."""
    to.touch(0o600)
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(to)) as target:
        source.backup(target)
    with suppress(OSError):  # some file systems have no modes
        to.chmod(path.stat().st_mode & 0o777 | 0o600)
