"""Commands that show what a store holds."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from storehouse.api import Store
from storehouse.cli.options import with_store
from storehouse.cli.output import listing, printable, say

if TYPE_CHECKING:
    import pyarrow as pa


def _complete_view(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from storehouse.store.query import views

    return [view for view in sorted(views()) if view.startswith(typed)]


@click.command()
@click.argument("sql", metavar="SQL_OR_NAME", shell_complete=_complete_view)
@listing
@with_store
def query(store: Store, sql: str) -> pa.Table:
    """Run one SELECT in DuckDB's dialect, or print a view. `SHOW TABLES` lists them.

    \b
    Example:
      storehouse query "SELECT alloy, site FROM generated_structures WHERE adsorbate = 'OH'"
    """
    return store.query(sql)


@click.command()
@listing
@with_store
def status(store: Store) -> pa.Table:
    """Count what the store holds and what is pending.

    \b
    Example:
      storehouse status --db screen.db
    """
    return store.status()


@click.command()
@click.argument("structure_id", metavar="ID", type=int)
@with_store
def why(store: Store, structure_id: int) -> None:
    """Show where a structure came from and what came of it.

    \b
    Example:
      storehouse why 42
    """
    say("\n".join(map(printable, store.why(structure_id).lines())))
