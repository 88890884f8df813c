"""Commands that search for clusters and re-rank them."""

from __future__ import annotations

import shlex
from typing import Any

import click

from storehouse.api import Store
from storehouse.cli.options import (
    complete_from,
    device_option,
    file_format_option,
    retry_option,
    scheduler_option,
    seed_option,
    with_store,
)
from storehouse.cli.output import finish_input, output_format_option, print_table, printable, say, suggest

_MODELS = "gupta, emt, chgnet, mace:..., uma:..., ase:module:factory, or lj for LJ clusters."
_complete_model = complete_from("gupta", "emt", "chgnet", "lj")
_floor_option = click.option(
    "--energy-floor", type=float, metavar="ENERGY", help="Flag what the model relaxes below this as its fault."
)


def _lengths(_context: click.Context, _option: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter("give lengths in Å, such as 5 or 6,6,3") from None


@click.command()
@click.argument("system")
@click.option("--model", shell_complete=_complete_model, help=_MODELS)
@seed_option
@click.option("--stop-at", type=float, metavar="ENERGY", help="End the run once it reaches this energy.")
@click.option(
    "--max-force-calls",
    type=int,
    help="For the whole run.  [default: 500 per atom; 25,000 with --stop-at or the paper preset]",
)
@click.option("--fresh", is_flag=True, help="Take nothing from what the store holds.")
@click.option("--operators", multiple=True, help="Only these, such as symmetric,surface.")
@_floor_option
@click.option(
    "--preset", type=click.Choice(["default", "paper"]), default="default", help="The fast search, or the paper's own."
)
@click.option("--population", type=int, help="Paper preset.  [default: 64 for LJ, else 256]")
@click.option("--pressure", type=float, help="Paper preset: the selection pressure.  [default: 20]")
@click.option("--radii", callback=_lengths, metavar="R[,R,R]", help="Paper preset: the sphere or ellipsoid, in Å.")
@device_option
@scheduler_option
@with_store
def evolve(store: Store, **options: Any) -> None:
    """Search for the low-energy structures of a cluster, such as LJ38, Au20 or Pt13Ni6.

    The same command resumes a run that was stopped, and a larger budget extends a finished one.

    \b
    Example:
      storehouse evolve Au20 --model gupta
    """
    result = store.evolve(**options)
    if result.best_energy is None:
        say(result)
        raise SystemExit(1)
    rerank_step = f"storehouse rerank {shlex.quote(result.system)} --model OTHER --relax --top 30"
    say(result, f"storehouse query ranked_minima, or {rerank_step}")


@click.command()
@click.argument("system")
@click.option("--model", required=True, shell_complete=_complete_model, help=_MODELS)
@click.option("--relax", is_flag=True, help="Relax each minimum, in place of a single point.")
@click.option("--top", type=int, metavar="K", help="Only the K lowest under the old model.")
@click.option("--from", "old", metavar="MODEL", help="The old model.  [default: the one that found most minima]")
@click.option("--show", default=30, show_default=True, type=click.IntRange(0), help="Rows of the table; 0 for all.")
@_floor_option
@output_format_option
@retry_option
@device_option
@scheduler_option
@with_store
def rerank(store: Store, show: int, output_format: str, **options: Any) -> None:
    """Rank a cluster's stored minima under another model, without searching again.

    \b
    Example:
      storehouse rerank Au20 --model emt --relax --top 50
    """
    result, aside = store.rerank(**options), output_format != "table"
    shown = result.table if aside else result.table.slice(0, show or None)
    if result.report.added.total() or result.report.failed or result.report.notes:
        click.echo(printable(str(result.report), keep="\n"), err=True)
    click.echo(printable(f"{result.title}: {shown.num_rows:,} of {result.table.num_rows:,}"), err=aside)
    print_table(shown, output_format)
    click.echo("\n".join(map(printable, result.remarks)), err=aside)
    if result.table["new_rank"].null_count == result.table.num_rows:
        raise SystemExit(1)
    system = shlex.quote(options["system"])
    suggest(f"storehouse report {system}.html --system {system}")


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@click.option("--method", help="What relaxed them and gave their energies, such as 'VASP PBE'.")
@file_format_option
@with_store
def clusters(store: Store, paths: tuple[str, ...], **options: Any) -> None:
    """Add your own clusters to the minima, to be re-ranked beside those that a search found.

    \b
    Example:
      storehouse ingest clusters gold.xyz
    """
    finish_input(store.ingest_clusters(*paths, **options), "storehouse rerank SYSTEM --model NAME --relax")
