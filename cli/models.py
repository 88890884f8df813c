"""Commands that train, run and list models."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any

import click

from storehouse.api import Store
from storehouse.cli.options import (
    complete_path,
    device_option,
    force_option,
    name_option,
    pending_option,
    retry_option,
    scheduler_option,
    seed_option,
    with_store,
)
from storehouse.cli.output import finish_job, listing, say
from storehouse.models.settings import PRESETS
from storehouse.vocabulary import DEFAULT_VALIDATION, SHIPPED

if TYPE_CHECKING:
    import pyarrow as pa


@click.group()
def train() -> None:
    """Train a model on the store's data.

    \b
    Example:
      storehouse train bridge --name mine
    """


@train.command()
@name_option
@click.option(
    "--from",
    "parent",
    metavar="MODEL",
    help=f"Fine-tune this one: {SHIPPED}, a name, or a .safetensors file.",
)
@click.option("--preset", type=click.Choice(list(PRESETS)), help="The fast default, or DBCata's own settings.")
@click.option("--epochs", type=int, help="Passes over the pairs.  [default: the preset's]")
@click.option("--where", metavar="SQL", help="Use only pairs whose relaxed structure meets this condition.")
@click.option("--validation", default=DEFAULT_VALIDATION, show_default=True, help="The share of pairs held out.")
@click.option(
    "--split-by",
    type=click.Choice(["pair", "alloy"]),
    default="pair",
    show_default=True,
    help="Hold out single pairs or whole alloys.",
)
@seed_option
@device_option
@with_store
def bridge(store: Store, **options: Any) -> None:
    """Train the model that generates relaxed structures. The same command resumes it.

    \b
    Example:
      storehouse train bridge --name mine --from shipped
    """
    report = store.train_bridge(**options)
    say(report, f"storehouse generate --pending --model {shlex.quote(report.name)}")


@train.command()
@name_option
@click.option("--from", "parent", metavar="MODEL", help="Fine-tune this one: sites, a name, or a .safetensors file.")
@click.option("--method", help="Whose energies to learn, if the store has several.")
@click.option("--same-method", is_flag=True, help="They are of the method that the parent predicts, by another name.")
@click.option("--epochs", type=int, help="Passes over the alloys, per network. Not with --from.")
@click.option("--validation", default=DEFAULT_VALIDATION, show_default=True, help="The share of alloys held out.")
@seed_option
@with_store
def energy(store: Store, **options: Any) -> None:
    """Train a model of adsorption energies on the (111) sites of ordered fcc alloys.

    A few dozen energies are enough with --from. Without it, the same command resumes a run.

    \b
    Example:
      storehouse train energy --name mine --from sites --method 'VASP RPBE 400 eV'
    """
    report = store.train_energy(**options)
    say(report, f"storehouse score --pending --model {shlex.quote(report.name)}")


@click.command()
@pending_option
@click.option("--model", default=SHIPPED, show_default=True, help="A bridge's name, or a .safetensors file.")
@click.option(
    "--noise",
    default=0.0,
    show_default=True,
    help="Above 0 and up to 1: draw random samples, as stage 'sampled'.",
)
@click.option("--samples", default=1, show_default=True, help="Noisy samples per start.")
@click.option("--seed", default=0, show_default=True, help="Of the noise.")
@retry_option
@device_option
@scheduler_option
@with_store
def generate(store: Store, **options: Any) -> None:
    """Generate relaxed structures from the stored starts.

    A start that fails is recorded in the view `failures` and the rest go on. The exit status is 1 only
    if all failed.

    \b
    Example:
      storehouse generate --pending
    """
    next_step = None if options["noise"] else "storehouse classify --pending, or storehouse query generated_structures"
    finish_job(store.generate(**options), options["model"], next_step)


@click.command()
@click.option(
    "--save",
    nargs=2,
    shell_complete=complete_path,
    metavar="NAME FILE",
    help="Write a trained model to a .safetensors file instead.",
)
@force_option
@listing
@with_store
def models(store: Store, save: tuple[str, str] | None, force: bool) -> pa.Table | None:
    """List the models and DFT methods.

    \b
    Example:
      storehouse models --save mine mine.safetensors
    """
    if save is None:
        return store.models()
    store.save_model(*save, force=force)
    say(f"Saved {save[0]} as {save[1]}", f"in any store, name it with --model {shlex.quote(save[1])}")
    return None
