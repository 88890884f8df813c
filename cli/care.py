"""Commands that look after a store."""

import shlex
import sys

import click

from storehouse.api import Store
from storehouse.cli.options import complete_path, force_option, with_store
from storehouse.cli.output import output_format_option, print_table, say
from storehouse.wording import counted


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
@click.option(
    "--same-method", metavar="NAME", multiple=True, help="This DFT method has the same settings in both stores."
)
@click.option(
    "--rename-method",
    metavar="NAME NEW_NAME",
    nargs=2,
    multiple=True,
    help="Keep the other store's method apart, under a new name.",
)
@with_store
def merge(store: Store, other: str, same_method: tuple[str, ...], rename_method: tuple[tuple[str, str], ...]) -> None:
    """Add what another store holds and this one lacks, with its provenance.

    \b
    Example:
      storehouse merge laptop.db --db postgresql://ada@server/catalysts
      storehouse merge grace.db --rename-method RPBE RPBE-grace
    """
    say(store.merge(other, same_methods=same_method, rename_methods=dict(rename_method)), "storehouse status")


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
    if not (removal.is_empty or yes):
        click.confirm("Remove them? Only a backup can bring them back", abort=True, err=True)
        say(f"Removed {counted(store.remove(job, confirm=removal).rows.total(), 'rows')}.", "storehouse status")
