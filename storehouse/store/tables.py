"""The schema. A change here needs a revision in `migrations/versions`."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    UniqueConstraint,
)

from storehouse.vocabulary import JOB_STATES, KINDS, ORIGINS, STAGES

# `other` is no relaxation at all, such as molecular dynamics.
RUN_STATES = ("converged", "single point", "unconverged", "unfinished", "failed", "other")

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)


def _required(name: str, kind: Any, *rules: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, *rules, nullable=False, **options)


def _link(name: str, table: str, nullable: bool = False, **options: Any) -> Column[int]:
    return Column(name, Integer, ForeignKey(f"{table}.id"), nullable=nullable, **options)


def _keyed(name: str, *columns: Any) -> Table:
    """A table whose rows have a row number, and a key that is the same in every store."""
    return Table(
        name,
        metadata,
        Column("id", Integer, primary_key=True),
        _required("key", String(32), unique=True),
        *columns,
    )


def _one_of(column: str, values: tuple[str, ...]) -> CheckConstraint:
    return CheckConstraint(f"{column} IN ({', '.join(map(repr, values))})", name=column)


def _geometry() -> list[Column[Any]]:
    return [_required(name, LargeBinary) for name in ("numbers", "positions", "cell")]


jobs = _keyed(
    "jobs",
    _required("kind", Text),
    _required("state", Text),
    _required("parameters", JSON),
    Column("seed", BigInteger),
    # A job and its model name each other, so this side has no foreign key.
    Column("model_key", String(32)),
    _required("code_version", Text),
    _required("device", Text),
    _required("host", Text),
    _required("process_id", Integer),
    _required("started_at", DateTime),  # UTC, like every time here
    Column("ended_at", DateTime),
    Column("summary", Text),
    _one_of("state", JOB_STATES),
)

models = _keyed(
    "models",
    _required("kind", Text),
    _required("settings", JSON),
    Column("training", JSON(none_as_null=True)),
    _link("parent_id", "models", nullable=True),
    _link("job_id", "jobs"),
    Column("weights", LargeBinary),
)

model_names = Table(
    "model_names",
    metadata,
    Column("name", Text, primary_key=True),
    _link("model_id", "models"),
    _link("job_id", "jobs"),
)

publications = _keyed(
    "publications",
    _required("name", Text),
    _required("citation", Text),
    _required("licence", Text),
    Column("doi", Text),
    _link("job_id", "jobs"),
)

sources = _keyed(
    "sources",
    _required("location", Text),
    _required("format", Text),
    _link("publication_id", "publications", nullable=True),
    _link("job_id", "jobs"),
)

slabs = _keyed(
    "slabs",
    _required("formula", Text),
    _required("alloy", Text),
    Column("facet", Text),
    Column("termination", Text),
    _required("is_standard", Boolean),  # enumerated from an alloy's name, without a skin
    # Set for a perfect (111) slab.
    Column("layers", Integer),
    Column("layer_size", Integer),
    # Set for the plain 2x2 (111) slab of an ordered fcc alloy.
    Column("prototype", Text),
    Column("lattice_a", Double),
    Column("lattice_c", Double),
    _required("area", Double),
    _link("job_id", "jobs"),
    *_geometry(),
    Index(None, "formula", "area"),
)

sites = _keyed(
    "sites",
    _link("slab_id", "slabs"),
    _required("label", Text),
    _required("kind", Text),
    _required("elements", Text),
    _link("job_id", "jobs"),
)

# A model with its settings: work that is done at most once per input.
tasks = _keyed(
    "tasks",
    _required("kind", Text),
    _link("model_id", "models"),
    _required("settings", JSON),
    _link("job_id", "jobs"),
)

structures = _keyed(
    "structures",
    _required("stage", Text),
    _required("kind", Text),
    _required("origin", Text),
    _required("formula", Text),
    _required("atom_count", Integer),
    Column("adsorbate", Text),
    _link("slab_id", "slabs", nullable=True, index=True),
    _link("site_id", "sites", nullable=True),
    _link("parent_id", "structures", nullable=True),
    _link("model_id", "models", nullable=True),
    _link("task_id", "tasks", nullable=True),
    _link("source_id", "sources", nullable=True),
    Column("source_index", Integer),
    _link("job_id", "jobs", index=True),
    _required("pbc", Integer),
    _required("fixed", LargeBinary),
    *_geometry(),
    Column("info", Text),
    Column("constraints", Text),
    Column("arrays", Text),
    # Set for relaxed structures: a clean slab's energy cancels only where both agree.
    Column("fixed_count", Integer),
    Column("box_length", Integer),  # Å
    _one_of("stage", STAGES),
    _one_of("kind", KINDS),
    _one_of("origin", ORIGINS),
    CheckConstraint("atom_count > 0", name="atom_count"),
    CheckConstraint("(task_id IS NOT NULL) = (origin = 'computed')", name="computed_by_task"),
    UniqueConstraint("parent_id", "task_id"),
    Index(None, "stage", "id"),
)

energies = _keyed(
    "energies",
    _link("structure_id", "structures"),
    _link("model_id", "models"),
    _required("kind", Text),
    _required("energy", Double),
    Column("uncertainty", Double),  # one standard deviation
    _required("extrapolated", Boolean, default=False),
    _link("job_id", "jobs", index=True),
    Column("forces", LargeBinary),
    Column("results", Text),
    _one_of("kind", ("total", "adsorption")),
    Index(None, "structure_id", "model_id"),
)

# The total energies that an adsorption energy is the sum of.
energy_terms = Table(
    "energy_terms",
    metadata,
    _link("energy_id", "energies", primary_key=True),
    _link("term_id", "energies", primary_key=True),
    _required("coefficient", Double),
)

relaxations = Table(
    "relaxations",
    metadata,
    _link("structure_id", "structures", primary_key=True),
    _required("converged", Boolean),
    _required("force_calls", Integer),
    _required("rule", Text),
)

# A calculation that was run elsewhere, whatever came of it.
runs = _keyed(
    "runs",
    _required("location", Text),
    _required("source_index", Integer),
    _required("state", Text),
    Column("reason", Text),
    _required("steps", Integer),
    _link("source_id", "sources", nullable=True),
    _link("model_id", "models", nullable=True),
    _link("start_id", "structures", nullable=True),
    _link("end_id", "structures", nullable=True),
    _link("job_id", "jobs"),
    _one_of("state", RUN_STATES),
)

# What a DFT method's runs have settled so far, such as the pseudopotential of Pt.
method_details = Table(
    "method_details",
    metadata,
    _link("model_id", "models", primary_key=True),
    Column("subject", Text, primary_key=True),
    _required("value", Text),
    _link("job_id", "jobs"),
)

verdicts = Table(
    "verdicts",
    metadata,
    _link("structure_id", "structures", primary_key=True),
    Column("check_name", Text, primary_key=True),
    _required("reason", Text),
    _link("job_id", "jobs"),
)

reactions = _keyed(
    "reactions",
    _link("publication_id", "publications", nullable=True),
    _link("model_id", "models"),
    Column("surface", Text),
    Column("facet", Text),
    _required("equation", Text),
    # Set where the energy is that of one adsorbate against the hub's gases, and so compares with computed ones.
    Column("alloy", Text),
    Column("adsorbate", Text),
    Column("site", Text),
    Column("energy", Double),
    Column("activation_energy", Double),
    _required("recomputes", Boolean),
    _link("product_id", "structures", nullable=True, index=True),
    _link("source_id", "sources"),
    _link("job_id", "jobs"),
    # Set where the live hub has been asked.
    Column("hub_id", Integer),
    Column("hub_facet", Text),
    UniqueConstraint("publication_id", "hub_id"),
)

reaction_terms = Table(
    "reaction_terms",
    metadata,
    _link("reaction_id", "reactions", primary_key=True),
    Column("position", Integer, primary_key=True),
    _required("name", Text),
    _required("coefficient", Double),
    _required("correction", Double),
    _link("structure_id", "structures", nullable=True, index=True),
)

failures = Table(
    "failures",
    metadata,
    _link("structure_id", "structures", primary_key=True),
    _link("task_id", "tasks", primary_key=True),
    _required("reason", Text),
    _link("job_id", "jobs"),
)

claims = Table(
    "claims",
    metadata,
    _link("structure_id", "structures", primary_key=True),
    _link("task_id", "tasks", primary_key=True),
    _link("job_id", "jobs"),
    _required("expires_at", DateTime),
)

training_pairs = Table(
    "training_pairs",
    metadata,
    _link("model_id", "models", primary_key=True),
    _link("structure_id", "structures", primary_key=True),  # the pair's relaxed structure
    _required("role", Text),
    Column("reason", Text),
    Column("dmae", Double),
    _one_of("role", ("training", "validation", "left out")),
)

checkpoints = _keyed(
    "checkpoints",
    _required("history", JSON),
    _link("job_id", "jobs"),
    _required("state", LargeBinary),
)
