"""Commands that find the structures to distrust, and refine them."""

from __future__ import annotations

import shlex
from typing import Any

import click

from storehouse.api import Store
from storehouse.cli.options import (
    adsorption_option,
    complete_from,
    device_option,
    name_option,
    pending_option,
    retry_option,
    scheduler_option,
    seed_option,
    with_store,
)
from storehouse.cli.output import finish_job, say
from storehouse.vocabulary import CLASSIFIER, SHIPPED


@click.command()
@name_option
@click.option(
    "--bridge",
    "bridges",
    multiple=True,
    help=f"Whose samples to label, on the pairs that it never trained on.  [default: {SHIPPED}]",
)
@click.option("--folds", type=int, help="Label every pair, by training this many bridges that each leave a share out.")
@click.option("--epochs", type=int, help="Passes over the samples.")
@click.option("--where", metavar="SQL", help="Use only pairs whose relaxed structure meets this condition.")
@seed_option
@device_option
@with_store
def classifier(store: Store, **options: Any) -> None:
    """Train the model that flags a bridge's outliers, and cross-validate it.

    \b
    Example:
      storehouse train classifier --name doubt --bridge mine
    """
    report = store.train_classifier(**options)
    say(report, f"storehouse classify --pending --model {shlex.quote(report.name)}")


@click.command()
@pending_option
@click.option("--model", default=CLASSIFIER, show_default=True, help="A classifier's name, or a .safetensors file.")
@retry_option
@device_option
@scheduler_option
@with_store
def classify(store: Store, **options: Any) -> None:
    """Flag the generated structures that are likely to be wrong.

    \b
    Example:
      storehouse classify --pending
    """
    finish_job(store.classify(**options), options["model"], "storehouse refine --flagged --model MODEL")


@click.command()
@click.option(
    "--model",
    required=True,
    shell_complete=complete_from("emt", "chgnet"),
    help="emt, chgnet, mace:..., uma:... or ase:module:factory.",
)
@click.option("--flagged", is_flag=True, help="Those that a check or the classifier flagged.")
@click.option("--top", type=int, metavar="K", help="The K best candidates; with --flagged, the K least trusted.")
@click.option("--where", metavar="SQL", help="A condition on the view `structures`.")
@click.option("--ranked-by", metavar="MODEL", help="Whose ranking --top takes.  [default: the one with most rows]")
@click.option("--from-start", is_flag=True, help="Relax the starts themselves.")
@click.option("--fmax", default=0.05, show_default=True, help="The largest force that may remain, in eV/Å.")
@click.option("--max-steps", default=300, show_default=True, help="Per relaxation.")
@adsorption_option
@retry_option
@device_option
@scheduler_option
@with_store
def refine(store: Store, **options: Any) -> None:
    """Relax chosen generated structures with a potential, and score them.

    \b
    Example:
      storehouse refine --flagged --model chgnet
    """
    finish_job(store.refine(**options), options["model"], "storehouse query refinements")
