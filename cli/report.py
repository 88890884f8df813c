"""The command that writes a report."""

from typing import Any

import click

from storehouse.api import Store
from storehouse.cli.options import force_option, with_store
from storehouse.cli.output import say
from storehouse.vocabulary import DEFAULT_REPORT, FIGURE_FORMATS, PROJECTIONS, TOPICS


@click.command()
@click.argument("out", type=click.Path(dir_okay=False), default=DEFAULT_REPORT)
@click.option("--title", help="The page's heading.")
@click.option("--only", multiple=True, metavar="TOPIC", help=f"Some of {','.join(TOPICS)}.")
@click.option("--model", "models", multiple=True, metavar="NAME", help="Only this model's results. Repeat it for more.")
@click.option("--system", "systems", multiple=True, metavar="FORMULA", help="Only these clusters, such as Au13,LJ38.")
@click.option("--figures", type=click.Path(), metavar="FOLDER", help="Also write each figure alone, into this folder.")
@click.option(
    "--format", "formats", multiple=True, help=f"Of those: some of {','.join(FIGURE_FORMATS)}.  [default: png]"
)
@click.option(
    "--projection",
    type=click.Choice(PROJECTIONS),
    default="auto",
    help="Of the map of minima.  [default: umap if it is installed, else pca]",
)
@force_option
@with_store
def report(store: Store, **options: Any) -> None:
    """Write the store's screens, clusters and models as one HTML page that works offline: report.html, or OUT.

    \b
    Example:
      storehouse report screen.html --figures figures --format pdf
    """
    say(store.report(**options), "open it in a browser, or send it on; it needs no other file")
