"""Options as people type them, on the command line or in Python."""

import re
from collections.abc import Iterable
from typing import Any

from ase import Atoms

from storehouse.errors import InputError
from storehouse.vocabulary import STAGES

# Commas separate facets, but also the indices of one, as in (1,1,1).
_FACET = re.compile(r"\([^)]*\)|(?<![\d-])-?\d\s*,\s*-?\d\s*,\s*-?\d(?!\d)|[^,\s][^,]*")


def _items(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes | Atoms) else [given]


def as_list(given: Any) -> list[Any]:
    """One item or several, in which text may be comma-separated."""
    split = (
        [name.strip() for name in item.split(",") if name.strip()] if isinstance(item, str) else [item]
        for item in _items(given)
    )
    return [item for items in split for item in items]


def split_facets(given: Any) -> list[str]:
    return _FACET.findall(",".join(map(str, _items(given))))


def as_size(given: Any) -> tuple[int, int] | None:
    if given is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d+)\s*[xX×,]\s*(\d+)\s*", ",".join(map(str, _items(given))))):
        raise InputError(f"A slab's size is two numbers, such as 2x2, not {given!r}.")
    return int(match[1]), int(match[2])


def check_stage(stage: str | None) -> None:
    if stage is not None and stage not in STAGES:
        raise InputError(f"There is no stage {stage!r}. Choose from: {', '.join(STAGES)}.")


def check_ingested_stage(stage: str) -> None:
    if stage not in ("initial", "relaxed"):
        raise InputError(f"Ingested structures are initial or relaxed, not {stage!r}.")
