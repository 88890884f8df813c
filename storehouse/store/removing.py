"""Remove one job's results, and whatever was derived from them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    delete,
    except_,
    exists,
    false,
    func,
    literal,
    or_,
    select,
    update,
)

from storehouse.store import tables
from storehouse.store.amendments import Amendments
from storehouse.store.cluster_tables import evolutions, individuals, minima, minimum_structures
from storehouse.store.columns import Id
from storehouse.store.links import is_keyed, lasting_tables, links_of, links_to, owner_column
from storehouse.store.sources import reinstate_stand_ins

_jobs, _models, _structures = tables.jobs, tables.models, tables.structures

# Rows that the first job to need them wrote for all. They are no results, and go only once nothing uses them.
_COMMON = (tables.sites, tables.slabs, tables.tasks)
_SHARED = (*_COMMON, tables.sources, tables.publications, _models)
_OF_A_MODEL = (tables.model_names, tables.method_details, tables.training_pairs)
# A search stands without what it began from.
_LOOSE = (individuals.c.founder_id, evolutions.c.teacher_id)
_FEW = 10  # rows

_doomed = Table(
    "doomed",
    MetaData(),
    Column("name", Text, primary_key=True),
    Column("id", Id, primary_key=True),
    prefixes=["TEMPORARY"],
)
_SPARED = "spared"  # in `_doomed`, the name for structures that another evolution reached too


def _listed(name: str) -> Any:
    return select(_doomed.c.id).where(_doomed.c.name == name)


class Removal:
    """It happens in the caller's transaction. To show what would go, roll that back."""

    def __init__(self, connection: Connection, job_id: int) -> None:
        self.connection, self.jobs = connection, [job_id]
        self.removed, self.restored, self.notes = Counter[str](), Counter[str](), Counter[str]()
        self._rewound: list[int] = []  # evolutions that lose only what a merge added to them
        self._ignored: list[Column[Any]] = [*_LOOSE, minima.c.structure_id]
        for own in self.jobs:  # the results of a merge are those of the jobs that it brought
            brought = select(_jobs.c.id).where(_jobs.c.merged_by == own, _jobs.c.id.not_in(self.jobs))
            self.jobs += connection.scalars(brought).all()

    def run(self) -> None:
        _doomed.create(self.connection)
        amendments = Amendments(self.connection, find_job(self.connection, self.jobs[0]).amendments)
        self.connection.execute(update(_jobs).where(_jobs.c.id.in_(self.jobs)).values(state="removed", amendments=None))
        self._rewound = amendments.rewind_evolutions(self.jobs)
        self._spare_what_others_reached()
        trainers = select(_jobs.c.model_key).where(_jobs.c.id.in_(self.jobs), _jobs.c.kind.startswith("train"))
        self._list(_models.name, select(_models.c.id).where(_models.c.key.in_(trainers), self._is_own(_models)))
        self._spread()
        self._hand_minima_on()
        self._spread()
        self._sweep()
        self._note_trained_models()
        self._delete()
        _doomed.drop(self.connection)
        self.restored.update({evolutions.name: len(self._rewound)} | amendments.restore_facts(self.jobs[0]))
        self.restored[tables.reactions.name] += reinstate_stand_ins(self.connection)

    def _list(self, name: str, ids: Any) -> int:
        new = except_(ids, _listed(name)).subquery()
        statement = _doomed.insert().from_select(["name", "id"], select(literal(name), *new.c))
        return self.connection.execute(statement.execution_options(preserve_rowcount=True)).rowcount

    def _is_own(self, table: Table) -> ColumnElement[bool]:
        return table.c.job_id.in_(self.jobs)

    def _goes(self, table: Table) -> ColumnElement[bool]:
        reasons: list[ColumnElement[bool]] = [
            table.c[name].in_(_listed(other.name))
            for name, other in links_of(table).items()
            if other is not _jobs and not any(table.c[name] is column for column in self._ignored)
        ]
        if "job_id" in table.c and table not in (*_SHARED, *_OF_A_MODEL, minima):
            structure = table.c.id if table is _structures else table.c.get("structure_id")
            is_spared = false() if structure is None or table is individuals else structure.in_(_listed(_SPARED))
            reasons.append(self._is_own(table) & is_spared.is_not(True))
        if len(self.jobs) > 1:
            reasons += self._said_of_our_models(table)
        return or_(false(), *reasons)

    def _said_of_our_models(self, table: Table) -> list[ColumnElement[bool]]:
        """The second names that a merge brought, and the DFT settings, unless a later run was checked against them."""
        if table is tables.model_names:
            other = table.alias()
            has_other = exists().where(other.c.model_id == table.c.model_id, ~other.c.job_id.in_(self.jobs))
            return [self._is_own(table) & has_other]
        if table is tables.method_details:
            later = exists().where(tables.runs.c.model_id == table.c.model_id, tables.runs.c.job_id > self.jobs[0])
            return [self._is_own(table) & ~later]
        return []

    def _spare_what_others_reached(self) -> None:
        """A minimum is stored once, by the first to reach it."""
        own = select(individuals.c.evolution_id).where(self._is_own(individuals)).distinct()
        reached = select(_structures.c.id).join(individuals, individuals.c.structure_id == _structures.c.id)
        reached = reached.where(self._is_own(_structures), individuals.c.evolution_id.not_in(own.correlate(None)))
        if spared := self._list(_SPARED, reached):
            self.notes["structures stay, because other evolutions reached them too"] = spared

    def _spread(self) -> None:
        while sum(self._spread_from(table) for table in lasting_tables()):
            pass

    def _spread_from(self, table: Table) -> int:
        if is_keyed(table):
            return self._list(table.name, select(table.c.id).where(self._goes(table)))
        # A sum cannot stay without one of its terms, nor an evolution's saved state without its past.
        owner = individuals.c.evolution_id if table is individuals else owner_column(table)
        if owner is None or table in _OF_A_MODEL:
            return 0
        owners = select(owner).where(self._goes(table))
        if table is individuals:
            owners = owners.where(owner.not_in(self._rewound))
        return self._list(links_of(table)[owner.name].name, owners)

    def _hand_minima_on(self) -> None:
        """A minimum lives as long as any of its structures."""
        members = minimum_structures
        heirs = select(func.min(members.c.structure_id)).where(
            members.c.minimum_id == minima.c.id, ~self._goes(members)
        )
        orphans = update(minima).where(minima.c.structure_id.in_(_listed(_structures.name)))
        self.connection.execute(
            orphans.values(structure_id=func.coalesce(heirs.scalar_subquery(), minima.c.structure_id))
        )
        self._ignored = list(_LOOSE)

    def _sweep(self) -> None:
        removed_jobs = select(_jobs.c.id).where(_jobs.c.state == "removed")
        for table in _SHARED:
            ids = select(table.c.id)
            uses = [
                select(column).where(self._is_listed(column.table).is_not(True)).distinct()
                for column in links_to(table)
                if column.table not in _OF_A_MODEL
            ]
            unused = except_(ids if table in _COMMON else ids.where(table.c.job_id.in_(removed_jobs)), *uses).subquery()
            self._list(table.name, select(*unused.c))

    def _is_listed(self, table: Table) -> ColumnElement[bool]:
        if not is_keyed(table):
            return self._goes(table)
        return exists().where(_doomed.c.name == table.name, _doomed.c.id == table.c.id)

    def _note_trained_models(self) -> None:
        pairs = tables.training_pairs
        taught = select(func.count(pairs.c.model_id.distinct())).where(self._goes(pairs), pairs.c.role == "training")
        if count := self.connection.scalar(taught.where(pairs.c.model_id.not_in(_listed(_models.name)))):
            self.notes["models learned from these structures, and stay; remove the jobs that trained them too"] = count

    def _delete(self) -> None:
        for column in _LOOSE:
            lost = column.in_(_listed(links_of(column.table)[column.name].name))
            self.connection.execute(update(column.table).where(lost).values({column.name: None}))
        sizes = dict(self.connection.execute(select(_doomed.c.name, func.count()).group_by(_doomed.c.name)).all())
        for table in reversed(lasting_tables()):
            goes = table.c.id.in_(_listed(table.name)) if is_keyed(table) else self._goes(table)
            with _indexed(self.connection, links_to(table) if sizes.get(table.name, 0) > _FEW else []):
                if count := self.connection.execute(delete(table).where(goes)).rowcount:
                    self.removed[table.name] = count


@contextmanager
def _indexed(connection: Connection, columns: list[Column[Any]]) -> Iterator[None]:
    """Without an index, the database reads a whole table for each deleted row that it might refer to."""

    def has_index(column: Column[Any]) -> bool:
        table = column.table
        unique = [rule for rule in table.constraints if isinstance(rule, UniqueConstraint)]
        indexes: list[Any] = [table.primary_key, *table.indexes, *unique]
        return any(next(iter(index.columns)) is column for index in indexes)

    names = {f"removing_{c.table.name}_{c.name}": c for c in columns if not has_index(c)}
    for name, column in names.items():
        connection.exec_driver_sql(f"CREATE INDEX {name} ON {column.table.name} ({column.name})")
    yield
    for name in names:
        connection.exec_driver_sql(f"DROP INDEX {name}")


def find_job(connection: Connection, job_id: int) -> Any:
    return connection.execute(select(_jobs).where(_jobs.c.id == job_id)).first() if 0 < job_id < 2**63 else None
