"""`storehouse ingest`."""

from __future__ import annotations

from typing import Any

import click

from storehouse.api import Store
from storehouse.cli.options import file_format_option, with_store
from storehouse.cli.output import finish_input
from storehouse.vocabulary import DEFAULT_PUBLICATION

_METHOD = "What gave the energies and relaxed geometries, such as 'VASP RPBE'."


@click.group()
def ingest() -> None:
    """Load structures and results. Loading them twice adds nothing.

    What cannot be read is listed with its reason and the rest is stored; the exit status is then 1.

    \b
    Example:
      storehouse ingest structures starts.extxyz --stage initial
    """


@ingest.command("catalysis-hub")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path())
@click.option(
    "--publication",
    help=f"The hub's id of what to download, or of a JSON file.  [default: {DEFAULT_PUBLICATION}]",
)
@click.option("--url", help="Where the bulk copies are.  [default: $STOREHOUSE_BULK_URL, else CatBench]")
@click.option("--elements", multiple=True, help="Only slabs made of these, such as Pt,Ni.")
@click.option("--adsorbates", multiple=True, help="Only reactions that make these, such as O,OH.")
@click.option(
    "--max-requests",
    type=click.IntRange(min=0),
    help="To the hub itself; 0 makes none.  [default: what is left of the day's 450]",
)
@with_store
def catalysis_hub(store: Store, paths: tuple[str, ...], **options: Any) -> None:
    """Load cathub .db files and CatBench's JSON, or download a publication.

    With CATHUB_API_KEY set, the hub itself adds its sites, facets and ids, and serves publications that have no
    bulk copy. The cost in requests is stated first, and the hub's daily limit is never reached.

    \b
    Example:
      storehouse ingest catalysis-hub --publication MamunHighT2019
    """
    finish_input(store.ingest_catalysis_hub(*paths, **options), "storehouse query published_reactions")


@ingest.command()
@click.argument("initial", type=click.Path())
@click.argument("relaxed", type=click.Path())
@click.option("--method", required=True, help=_METHOD)
@click.option("--approximate", is_flag=True, help="The method is a potential, which DFT outranks in training.")
@click.option("--facet", help="The slabs' face, such as 100. Only (111) is recognised from the atoms.")
@file_format_option
@with_store
def pairs(store: Store, **options: Any) -> None:
    """Load starts and their relaxed structures, matched by order.

    \b
    Example:
      storehouse ingest pairs starts.extxyz relaxed.extxyz --method 'VASP RPBE'
    """
    finish_input(store.ingest_pairs(**options), "storehouse train bridge --name mine --from shipped")


@ingest.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@click.option("--stage", required=True, type=click.Choice(["initial", "relaxed"]), help="Starts, or results.")
@click.option("--method", help=_METHOD)
@file_format_option
@with_store
def structures(store: Store, paths: tuple[str, ...], **options: Any) -> None:
    """Load every frame of any files that ASE reads.

    \b
    Example:
      storehouse ingest structures runs/*/POSCAR --stage initial
    """
    next_step = "generate --pending" if options["stage"] == "initial" else "query structures"
    finish_input(store.ingest_structures(*paths, **options), f"storehouse {next_step}")


@ingest.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@click.option("--method", help="One name for all of these runs.  [default: read from each run's output]")
@with_store
def runs(store: Store, paths: tuple[str, ...], **options: Any) -> None:
    """Load VASP and Quantum ESPRESSO runs, trajectories and ASE databases from files, folders and archives.

    A relaxation gives its start and its end, or is attached to the stored structure that it began from. Adsorption
    energies follow once the clean slabs and gases are in. The view `runs` lists every run, with how it ended.

    \b
    Example:
      storehouse ingest runs calculations/ H.tar.gz
    """
    finish_input(store.ingest_runs(*paths, **options), "storehouse query runs")


@ingest.command()
@click.argument("table", type=click.Path())
@click.option("--method", required=True, help="What gave the energies, such as 'VASP RPBE'.")
@click.option("--facet", default="111", show_default=True, help="Of rows that name none.")
@click.option("--sheet", help="Of a workbook in which several sheets hold such a table.")
@with_store
def energies(store: Store, **options: Any) -> None:
    """Load a CSV, Excel or Parquet table of adsorption energies: slab, adsorbate, energy and, if known, site.

    \b
    Example:
      storehouse ingest energies energies.csv --method 'VASP RPBE'
    """
    finish_input(store.ingest_energies(**options), "storehouse train energy --name mine --from sites")
