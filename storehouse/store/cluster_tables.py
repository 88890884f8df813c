"""The schema of cluster searches. A change here needs a revision in `migrations/versions`."""

from sqlalchemy import BigInteger, Column, Double, ForeignKeyConstraint, Integer, LargeBinary, Table, Text

from storehouse.store.columns import Id, keyed, link, metadata, one_of, required
from storehouse.vocabulary import OUTCOMES

# A geometry, whichever model found it. `structure_id` is its first structure.
minima = keyed(
    "minima",
    required("system", Text, index=True),
    link("structure_id", "structures"),
    link("job_id", "jobs"),
)

minimum_structures = Table(
    "minimum_structures",
    metadata,
    link("structure_id", "structures", primary_key=True),
    link("minimum_id", "minima", index=True),
    required("shape", Text),
    link("job_id", "jobs"),
)

evolutions = keyed(
    "evolutions",
    required("system", Text),
    required("seed", BigInteger),
    required("preset", Text),
    link("task_id", "tasks", index=True),
    link("model_id", "models"),
    link("teacher_id", "evolutions", nullable=True),  # whose denoiser it started from
    link("job_id", "jobs"),
)

# Where each evolution stands. The one table here whose rows change.
evolution_states = Table(
    "evolution_states",
    metadata,
    link("evolution_id", "evolutions", primary_key=True),
    required("force_calls", BigInteger),
    required("state", LargeBinary),
)

generations = Table(
    "generations",
    metadata,
    link("evolution_id", "evolutions", primary_key=True),
    Column("number", Integer, primary_key=True),
    link("job_id", "jobs"),
)

individuals = Table(
    "individuals",
    metadata,
    Column("evolution_id", Id, primary_key=True),
    Column("number", Integer, primary_key=True),
    required("generation", Integer),
    required("operator", Text),
    Column("parent", Integer),  # an individual's number, like the next
    Column("second_parent", Integer),
    link("founder_id", "structures", nullable=True),
    required("force_calls", Integer),
    required("outcome", Text),
    Column("energy", Double),
    required("connected_atoms", Integer),
    link("structure_id", "structures", nullable=True, index=True),
    link("minimum_id", "minima", nullable=True),
    link("job_id", "jobs"),
    ForeignKeyConstraint(["evolution_id", "generation"], ["generations.evolution_id", "generations.number"]),
    one_of("outcome", OUTCOMES),
)
