"""A first run that needs no input."""

import tempfile
from pathlib import Path

import click

from storehouse.api import Store
from storehouse.cli.options import named_location, store_option
from storehouse.cli.output import print_table, say
from storehouse.cli.screening import print_screen

_DEMO_QUERY = "SELECT structure_id, adsorbate, start_site, site FROM generated_structures WHERE alloy = 'Pt'"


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
