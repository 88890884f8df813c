"""Read tables as people save them: CSV with any usual separator, Excel, OpenDocument or Parquet."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from storehouse.errors import InputError
from storehouse.sources import packing
from storehouse.sources.hub import finite
from storehouse.sources.packing import File, reading

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (*WORKBOOKS, ".csv", ".tsv", ".parquet")
LATEST_HEADER = 100  # rows of titles and notes that may come first
Columns = Mapping[str, Sequence[str]]  # the names that each column may go by, the preferred one first
Lines = Iterable[tuple[int, Sequence[Any]]]


class NoHeader(InputError):
    """No row names the required columns."""


class Row(NamedTuple):
    where: str
    cells: dict[str, str]  # without the empty ones
    is_too_long: bool
    is_too_short: bool


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    units: dict[str, str]  # by column, where its header has one in brackets

    def number_reader(self, column: str) -> Callable[[str], float]:
        """The decimal mark is a point or a comma. Only a column with both can leave a number in doubt."""
        texts = [row.cells.get(column, "") for row in self.rows]
        points, commas = (sum(mark in text for text in texts) for mark in ".,")
        rarer = "" if not (points and commas) else "." if points < commas else ","

        def read(text: str) -> float:
            if rarer and re.fullmatch(rf"[-+]?[1-9]\d?\d?[{rarer}]\d\d\d", text):
                raise InputError(
                    f"its {column} {text!r} could have a decimal or a thousands mark; use one mark for the column"
                )
            try:
                return finite(text.replace(",", ".").replace("_", "?"))
            except ValueError:
                raise InputError(f"its {column} {text!r} is not a number") from None

        return read


def read_table(file: File, columns: Columns, required: Sequence[str], sheet: str | None = None) -> Table:
    name = file.bare_name.lower()
    if sheet is not None and not name.endswith(WORKBOOKS):
        raise InputError(f"{file.name} is not a workbook, so it has no sheet {sheet!r}")
    if name.endswith(WORKBOOKS):
        with reading(file.name, "a workbook"):
            sheets = _sheets(file, sheet)
    elif name.endswith(".parquet"):
        with reading(file.name, "Parquet"):
            sheets = {f"{file.name}, row": _parquet_lines(file)}
    else:
        with reading(file.name, "a CSV table in UTF-8"):
            sheets = {f"{file.name}, line": list(_csv_lines(file.read().decode("utf-8-sig"), columns, required))}

    tables = {place: table for place, lines in sheets.items() if (table := _table(place, lines, columns, required))}
    if len(tables) > 1:
        listed = ", ".join(place.removeprefix(f"{file.name}, ").removesuffix(", row") for place in tables)
        raise InputError(f"{file.name} has several such tables ({listed}). Choose one with --sheet")
    if not tables:
        raise NoHeader(f"{file.name} has no header row with the columns {', '.join(required)}")
    return next(iter(tables.values()))


def _sheets(file: File, chosen: str | None) -> dict[str, Lines]:
    from python_calamine import CalamineWorkbook

    content = io.BytesIO(file.read())
    if zipfile.is_zipfile(content):
        with zipfile.ZipFile(content) as parts:
            if sum(part.file_size for part in parts.infolist()) > packing.LARGEST_UNPACKED:
                raise InputError(
                    f"{file.name} unpacks to more than the limit of {packing.LARGEST_UNPACKED // 2**30} GB"
                )
    content.seek(0)
    workbook = CalamineWorkbook.from_filelike(content)
    if chosen is not None and chosen not in workbook.sheet_names:
        raise InputError(f"{file.name} has no sheet {chosen!r}, but {', '.join(workbook.sheet_names)}")
    can_merge = not file.bare_name.lower().endswith(".ods")
    sheets: dict[str, Lines] = {}
    for name in [chosen] if chosen else workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=can_merge)
        lines = sheet.to_python(skip_empty_area=False)
        # A cell that is merged down a column stands for each of its rows.
        for (top, column), (bottom, _) in sheet.merged_cell_ranges if can_merge else []:
            for line in lines[top + 1 : bottom + 1]:
                line[column : column + 1] = lines[top][column : column + 1]
        sheets[f"{file.name}, sheet {name}, row"] = enumerate(lines, 1)
    return sheets


def _parquet_lines(file: File) -> Lines:
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(io.BytesIO(file.read()))
    return enumerate([table.column_names, *zip(*(column.to_pylist() for column in table.columns), strict=True)])


def _csv_lines(text: str, columns: Columns, required: Sequence[str]) -> Lines:
    """The separator is that of the header line: titles and decimal commas would mislead the sniffer."""
    for line in islice(io.StringIO(text, newline=""), LATEST_HEADER):
        try:
            separator = csv.Sniffer().sniff(line[:10_000].replace('"', ""), ",;\t|").delimiter
        except csv.Error:
            continue
        if _header(next(csv.reader([line], delimiter=separator, skipinitialspace=True)), columns, required):
            lines = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
            return ((lines.line_num, cells) for cells in lines)
    return []


def _text(cell: Any) -> str:
    """A spreadsheet makes the facet 111 a float. Subscripts, hard spaces and typeset minus signs become plain."""
    text = "" if cell is None else str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    return re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", unicodedata.normalize("NFKC", text)).strip()


def _header(cells: Sequence[Any], columns: Columns, required: Sequence[str]) -> dict[str, list[tuple[int, str]]]:
    """Where each column is, with its unit. Empty unless this row is the header."""
    named: dict[str, list[tuple[int, str]]] = {}
    for index, cell in enumerate(cells):
        title = re.fullmatch(r"(?s)#?(.*?)(?:[(\[/] *(.*?)[ )\]]*|[ _](m?eV))?", _text(cell), re.IGNORECASE)
        assert title
        named.setdefault("_".join(re.findall(r"[^\W_]+", title[1].lower())), []).append(
            (index, title[2] or title[3] or "")
        )
    found = {name: next((named[each] for each in names if each in named), []) for name, names in columns.items()}
    return {name: places for name, places in found.items() if places} if all(map(found.get, required)) else {}


def _table(place: str, lines: Lines, columns: Columns, required: Sequence[str]) -> Table | None:
    filled: Iterator[tuple[int, list[str]]] = (
        (number, texts) for number, cells in lines if any(texts := list(map(_text, cells)))
    )
    for number, titles in islice(filled, LATEST_HEADER):
        if header := _header(titles, columns, required):
            if doubled := [name for name, places in header.items() if len(places) > 1]:
                raise InputError(f"{place} {number} has more than one column {doubled[0]!r}")
            break
    else:
        return None
    rows = [
        Row(
            f"{place} {number}",
            {name: cells[index] for name, ((index, _),) in header.items() if index < len(cells) and cells[index]},
            any(cells[len(titles) :]),
            any(titles[len(cells) :]),
        )
        for number, cells in filled
        if cells != titles  # tables that were joined repeat their header
    ]
    return Table(rows, {name: unit for name, ((_, unit),) in header.items() if unit})
