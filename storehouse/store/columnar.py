"""Columnar copies of the tables, for DuckDB. Those of a large store are cached, as a Parquet file per block of rows.

A file is named by its block's stamp and never changes, so a stale one is simply not asked for.
"""

import os
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa
from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    DateTime,
    Double,
    Integer,
    LargeBinary,
    Table,
    func,
    literal_column,
    select,
)

from storehouse.errors import InputError
from storehouse.files import cache_folder, replacing
from storehouse.hashing import content_key
from storehouse.store import stamps, tables
from storehouse.store.database import Database
from storehouse.store.links import lasting_tables
from storehouse.store.rows import fetch_plain

SMALL = 1  # blocks; a store with no longer table is read afresh each time
KEPT_SUPERSEDED, KEPT_UNUSED = 3600, 30 * 86400  # seconds since a file was last used

Copy: TypeAlias = pa.Table | list[Path]
_TYPES = {
    Integer: (pa.int64(), "BIGINT"),
    Double: (pa.float64(), "DOUBLE"),
    Boolean: (pa.bool_(), "BOOLEAN"),
    DateTime: (pa.timestamp("us"), "TIMESTAMP"),
    object: (pa.string(), "VARCHAR"),
}


def column_types(table: Table) -> dict[str, tuple[pa.DataType, str]]:
    """In Arrow and in DuckDB, for all but the arrays."""
    return {
        column.name: next(types for kind, types in _TYPES.items() if isinstance(column.type, kind))
        for column in _scalars(table)
    }


def _scalars(table: Table) -> list[Column[Any]]:
    return [column for column in table.columns if not isinstance(column.type, LargeBinary)]


def folder_of(database: Database) -> Path:
    """Each user has their own, since a group may share its cache of downloads."""
    user = os.getuid() if os.name == "posix" else ""
    return cache_folder().absolute() / f"tables-{user}" / content_key(database.name)


def forget(database: Database) -> None:
    shutil.rmtree(folder_of(database), ignore_errors=True)


def copy_tables(database: Database, wanted: Collection[Table]) -> dict[Table, Copy]:
    """All from one state of the store."""
    folder = folder_of(database)
    with database.reading() as connection:
        is_large = (connection.scalar(select(func.max(tables.stamps.c.block))) or 0) >= SMALL
        if not is_large or stamps.missing_triggers(connection):
            return {table: _read_whole(connection, table) for table in wanted}
        cached = [table for table in wanted if table in lasting_tables()]
        files = {table: _files(connection, folder, table) for table in cached}
    try:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        lacking = [(table, block) for table in cached for block, file in files[table].items() if not file.exists()]
        # A transaction each, so that filling the cache keeps no writer waiting.
        for table, block in lacking:
            with database.reading() as connection:
                _fill(connection, folder, table, block)
        with database.reading() as connection:
            copies = {t: _fill(connection, folder, t) if t in cached else _read_whole(connection, t) for t in wanted}
    except (OSError, InputError):  # a cache that is full or read-only costs time, not the answer
        with database.reading() as connection:
            return {table: _read_whole(connection, table) for table in wanted}
    if lacking:
        _prune(folder, cached)
    return copies


def _files(connection: Connection, folder: Path, table: Table) -> dict[int, Path]:
    layout = content_key([column.name for column in _scalars(table)])[:8]
    return {
        block: folder / f"{table.name}.{block}.{stamp % 2**64:016x}{layout}.parquet"
        for block, stamp in stamps.read_stamps(connection, table).items()
    }


def _fill(connection: Connection, folder: Path, table: Table, only: int | None = None) -> list[Path]:
    files = {block: file for block, file in _files(connection, folder, table).items() if only in (None, block)}
    for block, file in files.items():
        if file.exists():
            file.touch()
            continue
        import pyarrow.parquet

        with replacing(file) as partial:
            pyarrow.parquet.write_table(_read(connection, table, stamps.in_block(table, block)), partial)
    return list(files.values())


def _read_whole(connection: Connection, table: Table) -> pa.Table:
    number = stamps.block_column(table)
    if number is None:
        return _read(connection, table)
    last = (connection.scalar(select(func.max(number))) or 0) >> stamps.BLOCK_BITS
    used = select(number.op(">>")(literal_column(str(stamps.BLOCK_BITS)))).distinct()
    blocks = connection.scalars(used).all() if last else [0]
    return pa.concat_tables(_read(connection, table, stamps.in_block(table, block)) for block in sorted(blocks))


def _read(connection: Connection, table: Table, *conditions: Any) -> pa.Table:
    rows = fetch_plain(connection, select(*_scalars(table)).where(*conditions).order_by(*table.primary_key))
    types = column_types(table)
    columns = zip(*rows, strict=True) if rows else [()] * len(types)
    arrays = [
        # SQLite gives numbers for booleans, and text for times.
        pa.array(values).cast(kind) if kind in (pa.bool_(), pa.timestamp("us")) else pa.array(values, kind)
        for values, (kind, _) in zip(columns, types.values(), strict=True)
    ]
    return pa.table(arrays, names=list(types))


def _prune(folder: Path, refreshed: Collection[Table]) -> None:
    """Files stay for a while after they are superseded, since another query may be reading them."""
    names, now = {table.name for table in refreshed}, time.time()
    for scratch in folder.parent.glob("*/.storehouse-*"):  # of a query that was killed while it wrote
        with suppress(OSError):
            if now - scratch.stat().st_mtime > KEPT_SUPERSEDED:
                shutil.rmtree(scratch)
    for file in folder.parent.glob("*/*.parquet"):
        is_superseded = file.parent == folder and file.name.partition(".")[0] in names
        with suppress(OSError):
            if now - file.stat().st_mtime > (KEPT_SUPERSEDED if is_superseded else KEPT_UNUSED):
                file.unlink()
