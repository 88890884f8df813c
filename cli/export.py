"""`storehouse export`."""

from typing import Any

import click

from storehouse.api import Store
from storehouse.cli.options import file_format_option, force_option, with_store
from storehouse.cli.output import say
from storehouse.vocabulary import STAGES


@click.command()
@click.argument("out", type=click.Path())
@click.option("--stage", type=click.Choice(STAGES))
@click.option("--where", metavar="SQL", help="A condition on the view `structures`.")
@file_format_option
@force_option
@with_store
def export(store: Store, **options: Any) -> None:
    """Write structures as Parquet, CSV or any format that ASE writes. {id} in the name gives a file each.

    \b
    Example:
      storehouse export 'runs/{id}/POSCAR' --stage generated --where "alloy = 'Pt' AND NOT flagged"
    """
    say(store.export(**options))
