"""Thousands of structures with their lineages, in a few queries in place of dozens each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Table, select

from storehouse.store import tables
from storehouse.store.lineage import Lineage, Tracer
from storehouse.store.models import recency_by_id
from storehouse.store.rows import chunked
from storehouse.store.trust import is_flagged

_structures = tables.structures


class Family(NamedTuple):
    lineage: Lineage
    members: list[Row[Any]]  # the structure itself, then the newest one generated from it, if any
    flagged: set[int]  # those of the members


def read_families(connection: Connection, ids: Iterable[int]) -> dict[int, Family]:
    tracer = _BulkTracer(connection)
    return {each: family for chunk in chunked(ids) for each, family in tracer.families(chunk)}


class _BulkTracer(Tracer):
    """Asked for one structure's rows of a table, it fetches those of all the structures in hand."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, 0)
        self._names: dict[int, str] = {}
        self._fetched: dict[tuple[Table, str], dict[int, list[Row[Any]]]] = defaultdict(dict)
        self._in_hand: dict[Table, set[int]] = {}

    def families(self, ids: list[int]) -> Iterator[tuple[int, Family]]:
        self._fetched.clear()
        rows = self._fetch(_structures, "id", ids) + self._fetch(_structures, "parent_id", ids)
        rows += self._fetch(_structures, "id", {row.parent_id for row in rows if row.parent_id} - set(ids))
        self._in_hand = {
            table: {getattr(row, column) for row in rows} - {None}
            for table, column in ((_structures, "id"), (tables.slabs, "slab_id"), (tables.sites, "site_id"))
        }
        energies = self._fetch(tables.energies, "structure_id", self._in_hand[_structures])
        self._in_hand[tables.energies] = {row.id for row in energies}
        doubtful = select(_structures.c.id).where(is_flagged(self.connection, _structures.c.id))
        flagged = {
            each
            for chunk in chunked(self._in_hand[_structures])
            for each in self.connection.scalars(doubtful.where(_structures.c.id.in_(chunk)))
        }
        recency = recency_by_id(self.connection, "bridge")
        for asked in ids:
            self.asked = asked
            generated = [row for row in self._rows(_structures, parent_id=asked) if row.stage == "generated"]
            generated.sort(key=lambda row: recency.get(row.model_id, -1))
            members = [self._row(_structures, asked), *generated[-1:]]
            yield asked, Family(self.tree(), members, flagged & {row.id for row in members})

    def _fetch(self, table: Table, name: str, values: Iterable[int]) -> list[Row[Any]]:
        known = self._fetched[table, name]
        rows: list[Row[Any]] = []
        statement = select(*(column for column in table.columns if column.name != "weights"))
        for chunk in chunked(values):
            known.update({value: [] for value in chunk})
            rows += self.connection.execute(statement.where(table.c[name].in_(chunk)).order_by(*table.primary_key))
        for row in rows:
            known[getattr(row, name)].append(row)
        return rows

    def _rows(self, table: Table, limit: int | None = None, **equal: Any) -> list[Row[Any]]:
        if len(equal) != 1:
            return super()._rows(table, limit, **equal)
        ((name, value),) = equal.items()
        if value not in (known := self._fetched[table, name]):
            owner = next((key.column.table for key in table.c[name].foreign_keys), table)
            self._fetch(table, name, {value, *self._in_hand.get(owner, ())} - known.keys())
        return known[value][:limit]

    def _name(self, model_id: int) -> str:
        if model_id not in self._names:
            self._names[model_id] = super()._name(model_id)
        return self._names[model_id]

    def _reactions(self, structure_id: int) -> Iterator[Lineage]:
        if self._rows(tables.reaction_terms, structure_id=structure_id):
            yield from super()._reactions(structure_id)
