"""Run one SELECT in a sealed DuckDB, over copies of the tables that it needs."""

import glob
import os
import re
from functools import cache
from importlib.resources import files
from typing import Any

import duckdb
import pyarrow as pa

from storehouse.errors import QueryError
from storehouse.store import columnar, tables
from storehouse.store.database import Database

_SEALED: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}
# Words of a query that lists what there is.
_CATALOGUE = re.compile(r"show|information_schema|sqlite_\w+|duckdb_\w+|pragma_\w+|pg_\w+")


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
    folder = str(columnar.folder_of(database))
    try:
        try:
            return _run(database, sql, values, folder)
        except duckdb.Error as error:
            if folder not in str(error) and not re.search("TProtocolException|[Ss]nappy", str(error)):
                raise
        columnar.forget(database)  # a cached file is damaged or gone
        return _run(database, sql, values, folder)
    except duckdb.Error as error:
        raise QueryError(str(error)) from error


def _run(database: Database, sql: str, values: dict[str, Any] | None, folder: str) -> pa.Table:
    threads = os.environ.get("OMP_NUM_THREADS", "")  # how a batch system says what share of a node is ours
    with duckdb.connect(
        config=_SEALED | ({"threads": threads} if re.fullmatch("[1-9][0-9]*", threads) else {})
    ) as duck:
        duck.execute(f"SET allowed_directories = [{_quoted(folder)}]; SET enable_external_access = false")
        statements = duck.extract_statements(sql)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise QueryError("A query is a single SELECT, and a PIVOT must list its values with IN.")
        _load(duck, database, sql)
        duck.execute("SET search_path = 'main,raw'; SET lock_configuration = true")
        return duck.sql(sql, params=values).to_arrow_table()


def _quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def matching_ids(database: Database, condition: str) -> set[int]:
    """The structures that meet a SQL condition on the view `structures`."""
    table = run_query(database, f"SELECT structure_id FROM structures WHERE (\n{condition}\n)")
    return set(table.column(0).to_pylist())


def _load(duck: duckdb.DuckDBPyConnection, database: Database, sql: str) -> None:
    """Define and fill only the tables and views that `sql` may reach."""
    words, every = set(re.findall(r"\w+", sql.lower())), tables.metadata.tables
    needed = {name for name in words if name in every and (name not in views() or "raw" in words)}
    defined = _in_dependency_order(words & views().keys())
    for view in defined:
        needed.update(re.findall(r"\braw\.(\w+)", views()[view]))
    if words & {"query", "query_table"}:  # these take a table's name from an expression
        needed = set(every)
    lists_all = not needed or len(needed) == len(every) or any(map(_CATALOGUE.fullmatch, words))

    duck.execute("CREATE SCHEMA raw")
    copies = columnar.copy_tables(database, [every[name] for name in needed])
    for name in every if lists_all else needed:
        copy = copies.get(every[name], [])
        if isinstance(copy, pa.Table):
            duck.register(f"_{name}", copy)
            rows = f"FROM _{name}"
        elif copy:
            listed = ", ".join(_quoted(glob.escape(str(file))) for file in copy)
            rows = f"FROM read_parquet([{listed}], hive_partitioning = false)"
        else:
            columns = (f'NULL::{kind} AS "{own}"' for own, (_, kind) in columnar.column_types(every[name]).items())
            rows = f"SELECT {', '.join(columns)} WHERE false"
        duck.execute(f"CREATE VIEW raw.{name} AS {rows}")
    for view in _in_dependency_order(set(views())) if lists_all else defined:
        # It is small, and a view would be planned anew for each of the dozens of times that others read it.
        kind = "TABLE" if view == "models" else "VIEW"
        duck.execute(f"CREATE {kind} main.{view} AS {views()[view]}")


def _in_dependency_order(names: set[str]) -> list[str]:
    """These views and those that they read, each after the ones it needs."""
    ordered: list[str] = []
    for name in sorted(names):
        ordered += [*_in_dependency_order(set(re.findall(r"\bmain\.(\w+)", views()[name]))), name]
    return list(dict.fromkeys(ordered))
