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
from storehouse.errors import StorehouseError, hide_passwords, is_device_fault, is_out_of_memory
from storehouse.version import VERSION

_SECTIONS = {
    "Start here": (demo, screen, report),
    "A screen, step by step": (enumerate_starts, generate, classify, score, refine),
    "Clusters": (evolve, rerank),
    "Your own data and models": (ingest, export, train, models),
    "Results": (query, status, why),
    "Looking after a store": (backup, check, merge, remove),
}


class _Bug(click.ClickException):
    exit_code = 70  # EX_SOFTWARE, so that scripts and tests can tell it from bad input


def _as_message(error: Exception) -> click.ClickException:
    text = printable(hide_passwords(str(error)), keep="\n")
    if is_out_of_memory(error):
        return click.ClickException(f"Out of memory. {text}")
    if isinstance(error, StorehouseError | OSError) or is_device_fault(error):
        return click.ClickException(text)
    return _Bug(f"Unexpected {type(error).__name__}: {text}\nTo see where, run it again as: storehouse --traceback ...")


class _Storehouse(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:9}", each.get_short_help_str(limit=200)) for each in commands])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            # It may quote a URL that was typed in the wrong place.
            error.message = hide_passwords(error.message)  # type: ignore[misc]
            raise
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise  # click ends these quietly itself
        except Exception as error:
            if ctx.params["traceback"] or os.environ.get("STOREHOUSE_TRACEBACK"):
                raise
            raise _as_message(error) from error
        except KeyboardInterrupt:
            click.echo("\nInterrupted. What was committed is kept; the same command carries on.", err=True)
            sys.exit(130)


@click.group(
    cls=_Storehouse,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog='\b\nTab completion in bash:\n  eval "$(_STOREHOUSE_COMPLETE=bash_source storehouse)"',
)
@click.version_option(VERSION, prog_name="storehouse")
@store_option
@click.option("--traceback", is_flag=True, help="Show an error's traceback.")
def main(traceback: bool) -> None:
    """Screen catalysts, generate relaxed structures, search for clusters, and query it all beside DFT in SQL.

    \b
    Example:
      storehouse demo
    """


ingest.add_command(clusters)
train.add_command(classifier)
