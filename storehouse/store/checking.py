"""Look for what should never be in a store."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, exists, func, or_, select, text

from storehouse.records import Model
from storehouse.store import jobs, stamps, tables
from storehouse.store.database import Database

REPAIRABLE = ("dead jobs", "stale claims", "missing triggers")
_REPAIR = "`check --repair` puts this right"


class Problem(NamedTuple):
    problem: str
    rows: int
    detail: str


def find_problems(database: Database) -> list[Problem]:
    found: list[Problem] = []
    for check in (damaged_pages, _dangling_rows, _misshapen_arrays, _altered_weights, _leftovers):
        with database.reading() as connection:  # one each, to let writers in between
            found += check(connection)
        if found and check is damaged_pages:
            break  # nothing else can be trusted
    return found


def repair(connection: Connection) -> None:
    """Only bookkeeping: no result is changed."""
    jobs.bury_the_dead(connection)
    connection.execute(tables.claims.delete().where(_is_stale(connection)))
    if stamps.missing_triggers(connection):
        stamps.install(connection)


def damaged_pages(connection: Connection) -> Iterator[Problem]:
    """A server looks after its own pages."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA cache_size = -131072")
        faults = connection.scalars(text("PRAGMA integrity_check")).all()
        if faults != ["ok"]:
            yield Problem("damaged file", len(faults), f"{' '.join(faults[0].split())}. Restore it from a backup")


def _rows_where(
    connection: Connection, table: Table, condition: ColumnElement[bool], problem: str, what: str
) -> Iterator[Problem]:
    first = next(iter(table.primary_key))
    count, example = connection.execute(select(func.count(), func.min(first)).where(condition)).one()
    if count:
        yield Problem(problem, count, f"{table.name} {what}; the first has {first.name} {example}")


def _dangling_rows(connection: Connection) -> Iterator[Problem]:
    for table in tables.metadata.sorted_tables:
        for rule in sorted(table.foreign_key_constraints, key=lambda rule: str(rule.name)):
            other = rule.referred_table.alias()
            dangles: Any = ~exists().where(*(other.c[key.column.name] == key.parent for key in rule.elements))
            for column in rule.columns:
                dangles &= column.is_not(None)
            what = f"whose {', '.join(rule.column_keys)} is not in {rule.referred_table.name}"
            yield from _rows_where(connection, table, dangles, "dangling rows", what)


def _misshapen_arrays(connection: Connection) -> Iterator[Problem]:
    structures, energies = tables.structures, tables.energies
    atoms = structures.c.atom_count
    lengths = {"numbers": atoms, "fixed": atoms, "positions": 24 * atoms, "cell": 72}
    is_off = or_(*(func.length(structures.c[name]) != length for name, length in lengths.items()))
    yield from _rows_where(connection, structures, is_off, "misshapen arrays", "whose arrays do not fit their atoms")
    own_atoms = select(atoms).where(structures.c.id == energies.c.structure_id).scalar_subquery()
    is_off = energies.c.forces.is_not(None) & (func.length(energies.c.forces) != 24 * own_atoms)
    yield from _rows_where(connection, energies, is_off, "misshapen arrays", "whose forces do not fit their atoms")


def _altered_weights(connection: Connection) -> Iterator[Problem]:
    models = tables.models
    for model_id in connection.scalars(select(models.c.id).where(models.c.weights.is_not(None))).all():
        row = connection.execute(select(models).where(models.c.id == model_id)).one()
        if Model(row.kind, row.settings, row.weights).key != row.key:
            yield Problem("altered model", 1, f"the weights or settings of model {model_id} do not match its hash")


def _is_stale(connection: Connection) -> ColumnElement[bool]:
    alive = [job.id for job in jobs.running_jobs(connection)[0]]
    return (tables.claims.c.expires_at < jobs.now(connection)) | tables.claims.c.job_id.not_in(alive)


def _leftovers(connection: Connection) -> Iterator[Problem]:
    if dead := jobs.running_jobs(connection)[1]:
        yield Problem("dead jobs", len(dead), f"job {dead[0].id} died while running. {_REPAIR}")
    if stale := connection.scalar(select(func.count()).select_from(tables.claims).where(_is_stale(connection))):
        yield Problem("stale claims", stale, f"no live job holds them. {_REPAIR}")
    if missing := stamps.missing_triggers(connection):
        yield Problem("missing triggers", len(missing), f"without {min(missing)}, queries are slow. {_REPAIR}")
