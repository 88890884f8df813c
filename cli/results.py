"""Commands that show what a store holds."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import click

from storehouse.api import Store
from storehouse.cli.options import named_location, store_option, with_store
from storehouse.cli.output import listing, print_table, printable, say
from storehouse.cli.screening import print_screen

if TYPE_CHECKING:
    import pyarrow as pa

_DEMO_QUERY = "SELECT structure_id, adsorbate, start_site, site FROM generated_structures WHERE alloy = 'Pt'"


@click.command()
@click.argument("sql", metavar="SQL_OR_NAME")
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


@click.command()
@store_option
def demo() -> None:
    """Run a small screen and query its generated structures, offline.

    It works in a scratch store, unless --db names one to keep.

    \b
    Example:
      storehouse demo --db demo.db
    """
    click.echo("storehouse screen --elements Pt,Pd,Au,Cu", err=True)
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(named_location() or Path(scratch) / "demo.db")
        print_screen(store.demo(), top=10)
        say(f"\n{_DEMO_QUERY}")
        print_table(generated := store.query(_DEMO_QUERY))
        first = generated["structure_id"][0].as_py()
        say(f"\nstorehouse why {first}\n{store.why(first)}", "storehouse screen --help")
