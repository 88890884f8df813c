"""`storehouse export`."""

import json
import shlex
from typing import Any

import click

from storehouse.api import Store
from storehouse.cli.options import file_format_option, force_option, with_store
from storehouse.cli.output import finish_input, say
from storehouse.vocabulary import STAGES

_CODES = {"vasp": "vasp", "espresso": "espresso", "qe": "espresso", "quantum-espresso": "espresso", "gpaw": "gpaw"}


def _pairs(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, Any] | None:
    if lone := [each for each in given if "=" not in each]:
        raise click.BadParameter(f"{lone[0]!r} is not of the form {option.metavar}.")
    pairs = {name.strip(): text.strip() for name, _, text in (each.partition("=") for each in given)}
    return ({name: _typed(text) for name, text in pairs.items()} if option.name == "settings" else pairs) or None


def _typed(text: str) -> Any:
    """A number or truth value as Fortran, Python or JSON spells it, other JSON, or else the text."""
    if text.lower().strip(".") in ("true", "false"):
        return "true" in text.lower()
    try:
        return (
            float(text.lower().replace("d", "e"))
            if text[-1:].isdigit() and not text.lstrip("+-").isdigit()
            else json.loads(text)
        )
    except ValueError:
        return text or None


@click.command()
@click.argument("out", type=click.Path())
@click.option("--stage", type=click.Choice(STAGES), help="Only structures of this stage.")
@click.option("--where", metavar="SQL", help="A condition on the view `structures`.")
@file_format_option
@force_option
@click.option(
    "--for",
    "code",
    type=click.Choice(list(_CODES), case_sensitive=False),
    help="Write a folder of DFT inputs per structure, clean slab and gas. The options below go with it.",
)
@click.option("--functional", help="Of exchange and correlation.  [default: RPBE]")
@click.option("--cutoff", type=float, help="Of the plane waves, in eV.  [default: 450]")
@click.option("--k-length", type=float, help="k-points along a cell vector times its length, in Å.  [default: 30]")
@click.option("--fmax", type=float, help="The largest force that may remain, in eV/Å.  [default: 0.05]")
@click.option("--max-steps", type=int, help="Per relaxation.  [default: 300]")
@click.option("--spin/--no-spin", default=None, help="Spin polarisation.  [default: spin]")
@click.option(
    "--pseudopotential", "pseudopotentials", metavar="ELEMENT=NAME", multiple=True, callback=_pairs, help="Repeatable."
)
@click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_pairs,
    help="One of the code's own settings; without a value it is taken out. Repeatable.",
)
@click.option("--method", help="The stored method that these runs will join, where its settings do not tell.")
@click.option("--repeat", is_flag=True, default=None, help="Also write what the method has relaxed already.")
@with_store
def export(store: Store, out: str, code: str | None, format: str | None, **options: Any) -> None:
    """Write structures as Parquet, CSV or any format that ASE writes, or as inputs for DFT.

    {id} in the name gives a file each.

    \b
    Example:
      storehouse export generated.extxyz --stage generated --where "alloy = 'Pt' AND NOT flagged"
      storehouse export runs/ --for vasp --where flagged
    """
    given = {name: value for name, value in options.items() if value is not None}
    if code and format:
        raise click.UsageError("--for chooses the formats, so it does not go with --format.")
    if code:
        finish_input(
            store.export_runs(out, _CODES[code], **given), f"run them, then storehouse ingest runs {shlex.quote(out)}"
        )
    elif given.keys() - {"stage", "where", "force"}:
        raise click.UsageError("DFT settings need --for vasp, espresso or gpaw.")
    else:
        say(store.export(out, format=format, **given))
