"""Commands that look after a store."""

import shlex
import sys

import click

from storehouse.api import Store
from storehouse.cli.options import complete_path, force_option, with_store
from storehouse.cli.output import output_format_option, print_table, say


@click.command()
@click.argument("out", type=click.Path())
@force_option
@with_store
def backup(store: Store, out: str, force: bool) -> None:
    """Copy the store to a SQLite file. Jobs need not stop for it.

    \b
    Example:
      storehouse backup backups/monday.db
    """
    path = store.backup(out, force=force)
    say(f"Wrote {path}", f"it is a store itself; open it with --db {shlex.quote(str(path))}")


@click.command()
@click.option("--repair", is_flag=True, help="First clear up after dead jobs. No result is changed.")
@output_format_option
@with_store
def check(store: Store, repair: bool, output_format: str) -> None:
    """Look for damage, dangling rows and stale claims. The exit status is 1 if there are any.

    \b
    Example:
      storehouse check --repair
    """
    problems = store.check(repair=repair)
    if problems.num_rows or output_format != "table":
        print_table(problems, output_format)
    else:
        say("No problems found.")
    sys.exit(int(problems.num_rows > 0))


@click.command()
@click.argument("other", metavar="PATH_OR_URL", shell_complete=complete_path)
@with_store
def merge(store: Store, other: str) -> None:
    """Add what another store holds and this one lacks, with its provenance.

    \b
    Example:
      storehouse merge laptop.db --db postgresql://ada@server/catalysts
    """
    say(store.merge(other), "storehouse status")


@click.command()
@click.option("--job", type=int, required=True, help="Its job_id in the view `jobs`.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@with_store
def remove(store: Store, job: int, yes: bool) -> None:
    """Show a job's results and what was derived from them, then ask whether to remove them.

    \b
    Example:
      storehouse remove --job 12
    """
    removal = store.remove(job, confirm=yes)
    say(removal)
    if removal.rows and not yes:
        click.confirm("Remove them? Only a backup can bring them back", abort=True, err=True)
        say(f"Removed {store.remove(job, confirm=removal).rows.total():,} rows.", "storehouse status")
