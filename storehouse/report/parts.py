"""What a report is made of. Every string here is plain text, which the page and the figures keep as text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


class Chart(NamedTuple):
    name: str  # what its file is named after
    title: str
    caption: str
    draw: Callable[[], "Figure"]


class Column(NamedTuple):
    key: str
    heading: str
    digits: int | None = None  # set for numbers
    meaning: str = ""


@dataclass
class Listing:
    """A sortable table. Beside its columns, each row has a `label` and the `structures` that a click shows."""

    title: str
    caption: str
    columns: Sequence[Column]
    rows: list[Row]
    most: int  # rows that the page takes
    total: int = field(init=False)

    def __post_init__(self) -> None:
        self.total, self.rows = len(self.rows), self.rows[: self.most]
        self.columns = [
            column
            for column in self.columns
            if column.key == "flags" or any(row[column.key] is not None for row in self.rows)
        ]


@dataclass
class Section:
    topic: str
    title: str
    findings: list[str] = field(default_factory=list)  # the first also goes in the page's summary
    cautions: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    charts: list[Chart] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)


def grouped(rows: Iterable[Row], *keys: str) -> dict[Any, list[Row]]:
    """In the order of first appearance."""
    groups, key_of = defaultdict(list), itemgetter(*keys)
    for row in rows:
        groups[key_of(row)].append(row)
    return dict(groups)


def formula(text: str) -> str:
    """Pt₃Ni for Pt3Ni."""
    return re.sub(r"(?<=[A-Za-z])\d+", lambda count: count[0].translate(_SUBSCRIPTS), text)


def number(value: float, digits: int = 2, error: float | None = None) -> str:
    """With a true minus sign, and no negative zero."""
    text = f"{value:z,.{digits}f}".replace("-", "\N{MINUS SIGN}")
    return f"{text} ± {error:.{digits}f}" if error else text
