"""Run one SELECT in a sealed DuckDB, over Arrow copies of the tables that it needs."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

import duckdb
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
    Text,
    select,
    type_coerce,
)

from storehouse.errors import QueryError
from storehouse.store import tables
from storehouse.store.columns import Json
from storehouse.store.database import Database

_SEALED: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
_ARROW_TYPES = {Integer: pa.int64(), Double: pa.float64(), Boolean: pa.bool_(), DateTime: pa.timestamp("us")}


@cache
def views() -> dict[str, str]:
    """Each view's SQL by its name. A view reads `raw.TABLE` and other views as `main.VIEW`."""
    folder = files("storehouse.sql")
    return {f.name.removesuffix(".sql"): f.read_text("utf-8") for f in folder.iterdir() if f.name.endswith(".sql")}


def run_query(database: Database, sql: str, values: dict[str, Any] | None = None) -> pa.Table:
    """`sql` is one SELECT, or the name of a view or table. `values` fill its `$name` parameters."""
    name = sql.strip().rstrip(";").lower()
    if re.fullmatch(r"\w+", name):
        if name not in views() and name not in tables.metadata.tables:
            raise QueryError(f"There is no view {name!r}. The views are: {', '.join(sorted(views()))}.")
        sql = f"SELECT * FROM {name}"
    with duckdb.connect(config=_SEALED) as duck:
        try:
            statements = duck.extract_statements(sql)
            if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
                raise QueryError("A query is a single SELECT, and a PIVOT must list its values with IN.")
            _load(duck, database, sql)
            duck.execute("SET search_path = 'main,raw'; SET lock_configuration = true")
            return duck.sql(sql, params=values).to_arrow_table()
        except duckdb.Error as error:
            raise QueryError(str(error)) from error


def matching_ids(database: Database, condition: str) -> set[int]:
    """The structures that meet a SQL condition on the view `structures`."""
    table = run_query(database, f"SELECT structure_id FROM structures WHERE (\n{condition}\n)")
    return set(table.column(0).to_pylist())


def _load(duck: duckdb.DuckDBPyConnection, database: Database, sql: str) -> None:
    """Define every table and view, so that all can be listed, but fill only those that `sql` may reach."""
    words = set(re.findall(r"\w+", sql.lower()))
    needed = {name for name in words if name in tables.metadata.tables and (name not in views() or "raw" in words)}
    for view in _in_dependency_order(words & views().keys()):
        needed.update(re.findall(r"\braw\.(\w+)", views()[view]))
    if words & {"query", "query_table"}:  # these take a table's name from an expression
        needed = set(tables.metadata.tables)

    duck.execute("CREATE SCHEMA raw")
    with database.reading() as connection:
        for name, table in tables.metadata.tables.items():
            duck.register(f"_{name}", _read(connection, table, name in needed))
            duck.execute(f"CREATE VIEW raw.{name} AS FROM _{name}")
    for view in _in_dependency_order(set(views())):
        duck.execute(f"CREATE VIEW main.{view} AS {views()[view]}")


def _in_dependency_order(names: set[str]) -> list[str]:
    """These views and those that they read, each after the ones it needs."""
    ordered: list[str] = []
    for name in sorted(names):
        ordered += [*_in_dependency_order(set(re.findall(r"\bmain\.(\w+)", views()[name]))), name]
    return list(dict.fromkeys(ordered))


def _read(connection: Connection, table: Table, with_rows: bool) -> pa.Table:
    columns = [column for column in table.columns if not isinstance(column.type, LargeBinary)]
    schema = pa.schema([(column.name, _arrow_type(column)) for column in columns])
    batches = []
    if with_rows:
        as_stored = [type_coerce(column, Text) if isinstance(column.type, Json) else column for column in columns]
        for rows in connection.execute(select(*as_stored)).partitions(50_000):
            batches.append(pa.record_batch(list(zip(*rows, strict=True)), schema=schema))
    return pa.Table.from_batches(batches, schema)


def _arrow_type(column: Column[object]) -> pa.DataType:
    return next((arrow for kind, arrow in _ARROW_TYPES.items() if isinstance(column.type, kind)), pa.string())
