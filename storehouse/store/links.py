"""How the tables refer to each other, read from their metadata, so that a new table is cared for too."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any

from sqlalchemy import Column, Table

from storehouse.store import tables

# What users call the rows of those tables whose names would tell them nothing.
_NOUNS = {
    "checkpoints": "unfinished trainings",
    "energy_terms": "energy terms",
    "evolution_states": "saved searches",
    "method_details": "DFT settings",
    "minimum_structures": "cluster shapes",
    "model_names": "model names",
    "reaction_terms": "reaction terms",
    "tasks": "job settings",
    "training_pairs": "training pairs",
    "verdicts": "flags",
}


def by_noun(counts: Mapping[str, int]) -> Counter[str]:
    """From counts by table, without the zeros."""
    return Counter({_NOUNS.get(table, table): count for table, count in counts.items() if count})


def lasting_tables() -> list[Table]:
    """All but the bookkeeping. Each comes after those that it refers to, and those with keys come first."""
    kept = [table for table in tables.metadata.sorted_tables if table not in (tables.stamps, tables.claims)]
    return sorted(kept, key=lambda table: not is_keyed(table))


def is_keyed(table: Table) -> bool:
    return "id" in table.c and "key" in table.c


def _target(column: Column[Any]) -> Table | None:
    for key in column.foreign_keys:
        return key.column.table if key.column.name == "id" else _target(key.column)
    return None


@cache
def links_of(table: Table) -> dict[str, Table]:
    """The columns that hold another row's id, each with that row's table."""
    return {column.name: target for column in table.c if (target := _target(column)) is not None}


def links_to(target: Table) -> list[Column[Any]]:
    return [table.c[name] for table in lasting_tables() for name, other in links_of(table).items() if other is target]


def owner_column(table: Table) -> Column[Any] | None:
    """Rows without a key or a job of their own are parts of another row, such as the terms of a reaction."""
    first = next(iter(table.primary_key))
    return None if is_keyed(table) or "job_id" in table.c or first.name not in links_of(table) else first
