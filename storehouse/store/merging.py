"""Copy into one store the rows of another that it lacks. Keys say which those are; ids are translated."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, UniqueConstraint, select, text, true, update

from storehouse.store import tables
from storehouse.store.amendments import Amendments
from storehouse.store.copying import stream
from storehouse.store.links import is_keyed, lasting_tables, links_of, owner_column
from storehouse.store.merge_methods import MethodMatch
from storehouse.store.rows import Values, append, chunked, ids_by_key, last_id, row_count

# Sees rows whose links are translated, but which still have their own `id`. It returns those to go on with, and
# can make one stand for a row that is here already by giving it that row's key.
Rule = Callable[["Merge", list[Values]], list[Values]]


class Merge:
    """Both connections stay in one transaction each, so a merge happens whole or not at all."""

    def __init__(
        self, source: Connection, target: Connection, rules: Mapping[Table, Rule], methods: MethodMatch
    ) -> None:
        self.source, self.target, self.rules, self.methods = source, target, rules, methods
        self.amendments, self.was_empty = Amendments(target), not last_id(target, tables.jobs)
        self.added, self.known, self.notes = Counter[str](), Counter[str](), Counter[str]()
        self.arrived_jobs: list[int] = []  # by their ids in the source
        self._ids: dict[Table, tuple[array[int], array[int]]] = {}  # there, in rising order, and here

    def new_id(self, table: Table, source_id: int) -> int:
        """Zero if the row is not here yet."""
        theirs, ours = self._ids[table]
        place = bisect_left(theirs, source_id)
        return ours[place] if place < len(theirs) and theirs[place] == source_id else 0

    def copy(self, table: Table) -> None:
        if is_keyed(table):
            self._copy_keyed(table)
            return
        before, owner, offered, last_owner = row_count(self.target, table), owner_column(table), 0, None
        for chunk in stream(self.source, table):
            rows, offered = self._translated(table, chunk), offered + len(chunk)
            if owner is not None and rows:
                # Parts are never mixed: a sum that is here keeps its own terms.
                whole = set(self.target.scalars(select(owner).where(owner.in_({row[owner.name] for row in rows}))))
                whole.discard(last_owner)
                rows = [row for row in rows if row[owner.name] not in whole]
                last_owner = rows[-1][owner.name] if rows else None
            append(self.target, table, rows)
        self.added[table.name] = row_count(self.target, table) - before
        self.known[table.name] = offered - self.added[table.name]

    def _translated(self, table: Table, rows: list[Values]) -> list[Values]:
        self.methods.rename(table, rows)
        for name, other in links_of(table).items():
            for row in rows:
                if row[name] is not None:
                    row[name] = self.new_id(other, row[name]) or None
        return self.rules[table](self, rows) if table in self.rules else rows

    def _copy_keyed(self, table: Table) -> None:
        theirs, ours = self._ids[table] = array("q"), array("q")
        last = last_id(self.target, table)
        keeps_ids = not last  # so a store that moves keeps the numbers that exported files go by
        for chunk in stream(self.source, table):
            for run in _without_inner_links(table, chunk):
                rows = self._translated(table, run)
                found = ids_by_key(self.target, table, {row["key"] for row in rows})
                found |= _twins(self.target, table, [row for row in rows if row["key"] not in found])
                new = []
                for row in rows:
                    if row["key"] not in found:
                        last = found[row["key"]] = row["id"] if keeps_ids else last + 1
                        new.append(row | {"id": last})
                    theirs.append(row["id"])
                    ours.append(found[row["key"]])
                append(self.target, table, new)
                self.added[table.name] += len(new)
                self.known[table.name] += len(rows) - len(new)
        if self.added[table.name] and self.target.dialect.name == "postgresql":
            sequence = f"pg_get_serial_sequence('{table.name}', 'id')"
            self.target.execute(text(f"SELECT setval({sequence}, greatest(nextval({sequence}), {last}))"))

    def copy_all(self, progress: Callable[[list[Table]], Any] = iter) -> None:
        for table in progress(lasting_tables()):
            self.copy(table)

    def sign(self, job_id: int) -> None:
        """Say of each job that arrived which merge brought it: one in the source, or else this one."""
        jobs = tables.jobs
        self.target.execute(update(jobs).where(jobs.c.id == job_id).values(amendments=self.amendments.packed()))
        for chunk in chunked(self.arrived_jobs):
            for own, earlier in self.source.execute(select(jobs.c.id, jobs.c.merged_by).where(jobs.c.id.in_(chunk))):
                by = self.new_id(jobs, earlier) if earlier in self.arrived_jobs else job_id
                self.target.execute(update(jobs).where(jobs.c.id == self.new_id(jobs, own)).values(merged_by=by))


def _without_inner_links(table: Table, rows: list[Values]) -> Iterator[list[Values]]:
    """Runs of rows of which none refers to another, so that a parent has its new id before its child needs it."""
    inner = [name for name, other in links_of(table).items() if other is table]
    run: list[Values] = []
    for row in rows:
        if run and any(run[0]["id"] <= (row[name] or 0) < row["id"] for name in inner):
            yield run
            run = []
        run.append(row)
    yield run


def _twins(connection: Connection, table: Table, rows: list[Values]) -> dict[str, int]:
    """By key, the ids of rows that hold the same place: the same work, done twice with other rounding."""
    places: list[tuple[list[str], ColumnElement[bool]]] = [
        (rule.columns.keys(), true())
        for rule in table.constraints
        if isinstance(rule, UniqueConstraint) and "key" not in rule.columns
    ]
    if table is tables.energies:  # only a method from elsewhere may give one structure several energies
        computed = select(tables.models.c.id).where(tables.models.c.kind != "method")
        places.append((["structure_id", "model_id", "kind"], table.c.model_id.in_(computed)))
    twins: dict[str, int] = {}
    for names, condition in places:
        wanted = {row["key"]: place for row in rows if None not in (place := tuple(row[name] for name in names))}
        if wanted:
            near = (table.c[name].in_({place[i] for place in wanted.values()}) for i, name in enumerate(names))
            held = connection.execute(select(table.c.id, *table.c[tuple(names)]).where(condition, *near))
            holders = {tuple(place): own for own, *place in held}
            twins |= {key: holders[place] for key, place in wanted.items() if place in holders}
    return twins
