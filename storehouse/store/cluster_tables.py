"""The schema of cluster searches. A change here needs a revision in `migrations/versions`."""

from sqlalchemy import BigInteger, Column, Double, ForeignKeyConstraint, Integer, LargeBinary, Table, Text

from storehouse.store.tables import _keyed, _link, _one_of, _required, metadata
from storehouse.vocabulary import OUTCOMES

# A geometry, whichever model found it. `structure_id` is its first structure.
minima = _keyed(
    "minima",
    _required("system", Text, index=True),
    _link("structure_id", "structures"),
    _link("job_id", "jobs"),
)

minimum_structures = Table(
    "minimum_structures",
    metadata,
    _link("structure_id", "structures", primary_key=True),
    _link("minimum_id", "minima", index=True),
    _required("shape", Text),
    _link("job_id", "jobs"),
)

evolutions = _keyed(
    "evolutions",
    _required("system", Text),
    _required("seed", BigInteger),
    _required("preset", Text),
    _link("task_id", "tasks", index=True),
    _link("model_id", "models"),
    _link("teacher_id", "evolutions", nullable=True),  # whose denoiser it started from
    _link("job_id", "jobs"),
)

# Where each evolution stands. The one table here whose rows change.
evolution_states = Table(
    "evolution_states",
    metadata,
    _link("evolution_id", "evolutions", primary_key=True),
    _required("force_calls", BigInteger),
    _required("state", LargeBinary),
)

generations = Table(
    "generations",
    metadata,
    _link("evolution_id", "evolutions", primary_key=True),
    Column("number", Integer, primary_key=True),
    _link("job_id", "jobs"),
)

individuals = Table(
    "individuals",
    metadata,
    Column("evolution_id", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("generation", Integer),
    _required("operator", Text),
    Column("parent", Integer),  # an individual's number, like the next
    Column("second_parent", Integer),
    _link("founder_id", "structures", nullable=True),
    _required("force_calls", Integer),
    _required("outcome", Text),
    Column("energy", Double),
    _required("connected_atoms", Integer),
    _link("structure_id", "structures", nullable=True, index=True),
    _link("minimum_id", "minima", nullable=True),
    _link("job_id", "jobs"),
    ForeignKeyConstraint(["evolution_id", "generation"], ["generations.evolution_id", "generations.number"]),
    _one_of("outcome", OUTCOMES),
)
