"""Commands that build starts, score them and rank the results."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from storehouse.api import Store
from storehouse.cli.options import (
    Command,
    adsorption_option,
    complete_from,
    device_option,
    pending_option,
    retry_option,
    scheduler_option,
    with_store,
)
from storehouse.cli.output import finish_input, finish_job, output_format_option, print_table, printable, suggest
from storehouse.vocabulary import CLASSIFIER, SHIPPED, SITES

if TYPE_CHECKING:
    from storehouse.jobs.screen import Screen


_SURFACE_OPTIONS = (
    click.option("--elements", multiple=True, help="Every A1, L12 and L10 of these metals: Pt,Pd,Au."),
    click.option("--alloys", multiple=True, help="Just these: Pt,Pt3Ni,PtAu."),
    click.option("--bulk", type=click.Path(), help="Your own bulk crystal."),
    click.option("--slab", type=click.Path(), help="Your own clean slab, used as it is."),
    click.option(
        "--facets",
        multiple=True,
        default=["111"],
        help="Such as 111,100,211.  [default: 111]",
    ),
    click.option(
        "--adsorbates",
        multiple=True,
        default=["O,OH"],
        help="Names, or files such as co2.xyz@C.  [default: O,OH]",
    ),
    click.option("--skin", metavar="ELEMENT", help="Replace the top layer."),
    click.option(
        "--size",
        metavar="NxM",
        help="Surface cells.  [default: 5 Å or more; 2x2 on fcc(111)]",
    ),
    click.option("--layers", default=3, show_default=True, help="Each about as thick as a close-packed one."),
    click.option("--fixed-layers", type=int, help="From the bottom.  [default: all but one]"),
    click.option("--vacuum", default=20.0, show_default=True, help="Å, on both sides together."),
)
_model_option = click.option(
    "--model",
    default=SITES,
    shell_complete=complete_from(SITES, "emt", "chgnet"),
    show_default=True,
    help="A trained energy model, a DFT method, emt, chgnet, mace:..., uma:... or ase:module:factory.",
)


def _surface_options(command: Command) -> Command:
    for option in reversed(_SURFACE_OPTIONS):
        command = option(command)
    return command


@click.command("enumerate")
@_surface_options
@with_store
def enumerate_starts(store: Store, **options: Any) -> None:
    """Build slabs, and a start for each adsorbate on each distinct site.

    \b
    Example:
      storehouse enumerate --alloys Pt,Pt3Ni --facets 111,211 --adsorbates O,OH
    """
    finish_input(store.enumerate(**options), "storehouse generate --pending")


@click.command()
@pending_option
@_model_option
@adsorption_option
@retry_option
@device_option
@scheduler_option
@with_store
def score(store: Store, **options: Any) -> None:
    """Compute adsorption energies, with their references under the same model.

    \b
    Example:
      storehouse score --pending --model emt
    """
    finish_job(store.score(**options), options["model"], "storehouse query best_sites")


@click.command()
@_surface_options
@_model_option
@click.option("--bridge", default=SHIPPED, show_default=True, help="What generates the structures.")
@click.option("--classifier", default=CLASSIFIER, show_default=True, help="What flags the doubtful ones.")
@click.option("--top", default=20, show_default=True, type=click.IntRange(0), help="Candidates to print; 0 for all.")
@output_format_option
@device_option
@scheduler_option
@with_store
def screen(store: Store, top: int, output_format: str, **options: Any) -> None:
    """Rank surfaces for oxygen reduction (O,OH) or hydrogen evolution (H).

    It runs enumerate, generate, classify and score, and computes only what the store lacks.

    \b
    Example:
      storehouse screen --elements Pt,Pd,Au,Ag,Cu,Ni --facets 111 --adsorbates O,OH
    """
    result = store.screen(**options)
    for report in result.reports:
        if report.added.total() or report.failed:
            click.echo(printable(str(report), keep="\n"), err=True)
    print_screen(result, top, output_format)
    if not result.ranked:
        raise SystemExit(1)
    suggest("storehouse report, or storehouse refine --top 5 --model MODEL")


def print_screen(result: Screen, top: int, output_format: str = "table") -> None:
    shown = result.candidates.slice(0, top or None)
    aside = output_format != "table"
    click.echo(printable(f"{result.title}: {shown.num_rows:,} of {result.candidates.num_rows:,}"), err=aside)
    print_table(shown, output_format)
    click.echo("\n".join(map(printable, result.remarks)), err=aside)
