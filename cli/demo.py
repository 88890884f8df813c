"""A first run that needs no input."""

import tempfile
from pathlib import Path

import click

from storehouse.api import Store
from storehouse.cli.options import named_location, store_option
from storehouse.cli.output import print_table, say
from storehouse.cli.screening import print_screen

_QUERY = "SELECT structure_id, adsorbate, start_site, site FROM generated_structures WHERE alloy = 'Pt'"
_NEXT = "open the report in a browser, then storehouse screen --elements Pt,Pd,Ni"


@click.command()
@store_option
def demo() -> None:
    """Screen a few alloys, search for a cluster, re-rank it, and write demo-report.html. All offline.

    It works in a scratch store, unless --db names one to keep.

    \b
    Example:
      storehouse demo --db demo.db
    """
    click.echo("Screening, searching and drawing. The first run also compiles the numerical code.", err=True)
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(named_location() or Path(scratch) / "demo.db")
        screen, evolution, reranking, report = store.demo()
        say(_QUERY)
        print_table(store.query(_QUERY))
    click.echo()
    print_screen(screen, top=10)
    say(f"\n{evolution.system} under {evolution.model}: {evolution.distinct_minima:,} minima")
    say(f"{reranking.title}:")
    print_table(reranking.table)
    say("\n".join([*reranking.remarks, "", f"Report: {report.path}"]), _NEXT)
