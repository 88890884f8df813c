"""Tables and reports on stdout. Users' text stays text, in a terminal and in a spreadsheet."""

from __future__ import annotations

import json
import math
import re
import shlex
import sys
from collections.abc import Iterator
from decimal import Decimal
from functools import wraps
from itertools import chain
from typing import TYPE_CHECKING, Any

import click

from storehouse.cli.options import Command, named_location
from storehouse.errors import InputError, hide_passwords
from storehouse.sources.spreadsheets import write_csv

if TYPE_CHECKING:
    import pyarrow as pa

    from storehouse.records import Report

FORMATS = ("table", "csv", "json", "parquet")
output_format_option = click.option(
    "--format", "output_format", type=click.Choice(FORMATS), default="table", show_default=True, help="Of the output."
)


def printable(text: str, keep: str = "") -> str:
    """Control characters are spelled out, so that stored text cannot steer a terminal."""
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)


def say(text: object, next_step: str | None = None) -> None:
    click.echo(printable(hide_passwords(str(text)), keep="\n"))
    if next_step:
        suggest(next_step)


def suggest(next_step: str) -> None:
    """On stderr, to keep it out of a redirected table. A pasted command must reach the store that this one used."""
    if location := named_location():
        option = f"--db {shlex.quote(hide_passwords(location))}"
        next_step = re.sub(r"(^|, or |, then )storehouse ", lambda found: f"{found[0]}{option} ", next_step)
    sys.stdout.flush()
    click.echo(f"Next: {printable(next_step)}", err=True)


def finish_input(report: Report, next_step: str) -> None:
    """Input that was not stored makes the exit status 1, even beside input that was."""
    say(report, next_step if report.added.total() else None)
    if report.failed:
        sys.exit(1)


def finish_job(report: Report, model: str, next_step: str | None) -> None:
    """Failed structures are results too, so the exit status is 1 only if there were no others."""
    if report.added.total() or report.failed or report.notes:
        say(report, next_step if report.added.total() else None)
    else:
        say(f"Nothing is pending for {model}.", "storehouse status")
    if report.failed and not any(count for noun, count in report.added.items() if noun != "references"):
        sys.exit(1)


def listing(command: Command) -> Command:
    """Adds `--format` to a command that returns an Arrow table, and prints the table."""

    @output_format_option
    @wraps(command)
    def wrapper(*arguments: Any, output_format: str, **options: Any) -> None:
        if (table := command(*arguments, **options)) is not None:
            print_table(table, output_format)

    return wrapper


def print_table(table: pa.Table, output_format: str = "table") -> None:
    {"table": _print_text, "csv": _print_csv, "json": _print_json, "parquet": _print_parquet}[output_format](table)


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for batch in table.to_batches(10_000):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _print_text(table: pa.Table) -> None:
    import pyarrow as pa

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.4f}" if not value or abs(value) >= 0.001 else f"{value:.3g}"
        return "" if value is None else printable(str(value))

    lines = [[cell(value) for value in row] for row in (table.column_names, *_rows(table))]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    is_number = [
        any(test(t) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))
        for t in table.schema.types
    ]
    for line in lines:
        cells = (
            text.rjust(w) if right else text.ljust(w) for text, w, right in zip(line, widths, is_number, strict=True)
        )
        sys.stdout.write("  ".join(cells).rstrip() + "\n")


def _print_csv(table: pa.Table) -> None:
    write_csv(sys.stdout, chain([table.column_names], _rows(table)))


def _print_json(table: pa.Table) -> None:
    if len(set(table.column_names)) < table.num_columns:
        raise InputError("Two columns have the same name, which JSON cannot hold. Rename one with AS.")
    rows = (json.dumps(_plain(dict(zip(table.column_names, row, strict=True))), default=str) for row in _rows(table))
    sys.stdout.write("[" + ",\n ".join(rows) + "]\n")


def _plain(value: Any) -> Any:
    """DuckDB's sums and literals come as decimals, and JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print_parquet(table: pa.Table) -> None:
    import pyarrow.parquet

    if sys.stdout.isatty():
        raise InputError("Parquet is binary. Send it to a file: ... --format parquet > result.parquet")
    pyarrow.parquet.write_table(table, sys.stdout.buffer)
