"""Evolutions, their saved states and their individuals."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, delete, func, select

from storehouse.store.cluster_tables import evolution_states, evolutions, generations, individuals
from storehouse.store.models import StoredModel
from storehouse.store.rows import Values, append, find_or_insert
from storehouse.store.work import Task

_states = evolution_states


def find_evolution(connection: Connection, task: Task) -> Any:
    """Its id, force calls and state."""
    statement = select(evolutions.c.id, _states.c.force_calls, _states.c.state).join(_states)
    return connection.execute(statement.where(evolutions.c.task_id == task.id).order_by(evolutions.c.id)).first()


def earlier_evolutions(connection: Connection, model: StoredModel) -> Sequence[Any]:
    """Id and system of the model's runs with the default preset, the longest first."""
    statement = select(evolutions.c.id, evolutions.c.system).join(_states)
    statement = statement.where(evolutions.c.model_id == model.id, evolutions.c.preset == "default")
    return connection.execute(statement.order_by(_states.c.force_calls.desc(), evolutions.c.key)).all()


def load_state(connection: Connection, evolution_id: int) -> bytes:
    return bytes(connection.execute(select(_states.c.state).where(_states.c.evolution_id == evolution_id)).scalar_one())


def spent(connection: Connection, task: Task) -> int:
    statement = select(_states.c.force_calls).join(evolutions).where(evolutions.c.task_id == task.id)
    return connection.scalar(statement.order_by(evolutions.c.id)) or 0


def add_evolution(connection: Connection, row: Values) -> int:
    return find_or_insert(connection, evolutions, [row])[0]


def save_state(connection: Connection, evolution_id: int, force_calls: int, state: bytes) -> None:
    connection.execute(delete(_states).where(_states.c.evolution_id == evolution_id))
    append(connection, _states, [{"evolution_id": evolution_id, "force_calls": force_calls, "state": state}])


def add_individuals(connection: Connection, evolution_id: int, rows: Sequence[Values], job_id: int) -> None:
    own = {"evolution_id": evolution_id, "job_id": job_id}
    append(connection, generations, [own | {"number": n} for n in sorted({row["generation"] for row in rows})])
    append(connection, individuals, [own | row for row in rows])


def minima_reached(connection: Connection, evolution_id: int) -> dict[int, float]:
    """The lowest energy at which the evolution reached each minimum, by its id."""
    statement = select(individuals.c.minimum_id, func.min(individuals.c.energy)).group_by(individuals.c.minimum_id)
    own = statement.where(individuals.c.evolution_id == evolution_id, individuals.c.minimum_id.is_not(None))
    return dict(connection.execute(own).all())
