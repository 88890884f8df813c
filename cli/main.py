"""The `storehouse` command."""

import os
import sys
from typing import Any

import click

from storehouse.cli.care import backup, check, merge, remove
from storehouse.cli.clusters import clusters, evolve, rerank
from storehouse.cli.demo import demo
from storehouse.cli.export import export
from storehouse.cli.ingest import ingest
from storehouse.cli.models import generate, models, train
from storehouse.cli.options import store_option
from storehouse.cli.output import printable
from storehouse.cli.report import report
from storehouse.cli.results import query, status, why
from storehouse.cli.screening import enumerate_starts, score, screen
from storehouse.cli.trust import classifier, classify, refine
from storehouse.errors import StorehouseError, hide_passwords
from storehouse.version import VERSION


class _Storehouse(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (StorehouseError, MemoryError) as error:
            if os.environ.get("STOREHOUSE_TRACEBACK"):
                raise
            prefix = "Out of memory. " if isinstance(error, MemoryError) else ""
            raise click.ClickException(printable(prefix + str(error), keep="\n")) from error
        except click.UsageError as error:
            error.message = hide_passwords(error.message)  # it may quote a URL that was typed in the wrong place
            raise
        except KeyboardInterrupt:
            click.echo("\nInterrupted. What was committed is kept; the same command carries on.", err=True)
            sys.exit(130)


@click.group(cls=_Storehouse, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="storehouse")
@store_option
def main() -> None:
    """Screen catalysts, generate relaxed adsorption structures, and query them beside DFT in SQL.

    \b
    Example:
      storehouse demo
    """


for command in (
    ingest,
    enumerate_starts,
    train,
    generate,
    classify,
    score,
    refine,
    screen,
    evolve,
    rerank,
    query,
    export,
    status,
    models,
    why,
    backup,
    check,
    merge,
    remove,
    report,
    demo,
):
    main.add_command(command)
ingest.add_command(clusters)
train.add_command(classifier)
