"""Rewrite the parts of the manual that come from the code: `python -m scripts.update_manual`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click
from sqlalchemy import Column

import storehouse.store.cluster_tables
import storehouse.store.tables  # noqa: F401  (both fill `metadata`)
from storehouse.cli.main import main
from storehouse.store.columns import metadata

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- The rest is written by scripts/update_manual.py -->\n"


def _cell(text: str) -> str:
    return re.sub(r"([|*<$])", r"\\\1", " ".join(text.split()))


def _command_sections(context: click.Context) -> Iterator[str]:
    command = context.command
    about, _, examples = inspect.cleandoc(command.help or "").partition("\n\n\b\nExample:\n")
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    yield f"## {context.command_path}\n\n`{usage}`\n\n{about}"
    options = [each for each in command.params if isinstance(each, click.Option)]
    records = [each.get_help_record(context) for each in options if each.name != "db" or not context.parent]
    if rows := ["| `{}` | {} |".format(name.replace("|", r"\|"), _cell(text)) for name, text in filter(None, records)]:
        yield "\n".join(["| Option | Meaning |", "|---|---|", *rows])
    yield "\n".join(["```sh", *map(str.strip, examples.splitlines()), "```"])
    if isinstance(command, click.Group):
        for name, child in command.commands.items():
            yield from _command_sections(click.Context(child, context, name))


def options() -> str:
    return "\n\n".join(_command_sections(click.Context(main, info_name="storehouse")))


def _column(column: Column[object]) -> str:
    name = f"**`{column.name}`**" if column.primary_key else f"`{column.name}`"
    return name + ("?" if column.nullable else "")


def tables() -> str:
    ordered = sorted(metadata.tables.values(), key=lambda table: table.name)
    links: dict[tuple[str, str], list[Column[object]]] = {}
    for table in ordered:
        for column in table.columns:
            # Nearly every table names its job, and those lines would hide the others.
            for parent in sorted({key.column.table.name for key in column.foreign_keys} - {"jobs"}):
                links.setdefault((parent, table.name), []).append(column)
    lines = ["```mermaid", "erDiagram"]
    for (parent, child), columns in links.items():
        one = "|o" if all(column.nullable for column in columns) else "||"
        many = "o|" if metadata.tables[child].primary_key.columns.keys() == [columns[0].name] else "o{"
        lines.append(f'    {parent} {one}--{many} {child} : "{", ".join(column.name for column in columns)}"')
    lines += ["```", "", "| Table | Columns |", "|---|---|"]
    lines += [f"| `{table.name}` | {', '.join(map(_column, table.columns))} |" for table in ordered]
    return "\n".join(lines)


def pages() -> dict[Path, str]:
    """What each page should hold: its own text as far as the mark, then the generated part."""
    parts = {DOCS / "options.md": options(), DOCS / "schema.md": tables()}
    return {page: f"{page.read_text('utf-8').partition(MARK)[0]}{MARK}\n{part}\n" for page, part in parts.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
