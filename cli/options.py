"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click
from click.shell_completion import CompletionItem

from storehouse.api import Store

Command = Callable[..., Any]


def _remember(context: click.Context, _: click.Parameter, location: str | None) -> None:
    if location is not None:
        context.meta["storehouse.location"] = location


def named_location() -> str | None:
    """What `--db` said, before or after the command's name."""
    return click.get_current_context().meta.get("storehouse.location")


def complete_path(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    """For a value that may be a file but need not be, which `click.Path` does not describe."""
    return [CompletionItem(typed, type="file")]


def complete_from(*names: str) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Offers these names without refusing others."""
    return lambda _context, _parameter, typed: [name for name in names if name.startswith(typed)]


store_option = click.option(
    "--db",
    metavar="PATH_OR_URL",
    expose_value=False,
    callback=_remember,
    shell_complete=complete_path,
    help="The store: a file, or postgresql://USER@HOST/DATABASE.  [default: $STOREHOUSE_DB, else storehouse.db]",
)
device_option = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Run the model on the workers of this Dask scheduler, or scheduler file."
)
pending_option = click.option(
    "--pending",
    is_flag=True,
    expose_value=False,
    help="Every structure that lacks its result under this model, which is the default.",
)
seed_option = click.option("--seed", default=0, show_default=True, help="Of the random numbers.")
retry_option = click.option(
    "--retry-failed", is_flag=True, help="Try again the structures that failed under this model."
)
adsorption_option = click.option(
    "--gives-adsorption-energies", is_flag=True, help="The model's energies already have the references taken off."
)
name_option = click.option("--name", help="What to call the model.  [default: from its data and settings]")
force_option = click.option("--force", is_flag=True, help="Replace a file that exists.")
file_format_option = click.option("--format", help="ASE's name for the format, where the file name does not tell.")


def with_store(command: Command) -> Command:
    """Adds `--db` and passes the store as the first argument."""

    @store_option
    @wraps(command)
    def wrapper(scheduler: str | None = None, **options: Any) -> Any:
        return command(Store(named_location(), scheduler=scheduler), **options)

    return wrapper
