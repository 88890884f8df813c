"""The schema. A change here needs a revision in `migrations/versions`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from storehouse.store.columns import Id, Json, Key, geometry, keyed, link, metadata, one_of, required
from storehouse.vocabulary import JOB_STATES, KINDS, ORIGINS, RUN_STATES, STAGES

jobs = keyed(
    "jobs",
    required("kind", Text),
    required("state", Text),
    required("parameters", Json),
    Column("seed", BigInteger),
    # A job and its model name each other, so this side has no foreign key.
    Column("model_key", Key),
    required("code_version", Text),
    required("device", Text),
    required("host", Text),
    required("process_id", Integer),
    required("process_space", Text),  # with the next, what tells this process from others with its number
    required("process_start", Double),
    required("started_at", DateTime),  # UTC, like every time here
    required("seen_at", DateTime),  # its last heartbeat
    Column("ended_at", DateTime),
    Column("summary", Text),
    link("merged_by", "jobs", nullable=True),  # the job that brought it from another store
    Column("amendments", LargeBinary),  # of a merge; see `amendments.py`
    one_of("state", JOB_STATES),
)

models = keyed(
    "models",
    required("kind", Text),
    required("settings", Json),
    Column("training", Json),
    link("parent_id", "models", nullable=True),
    link("job_id", "jobs"),
    Column("weights", LargeBinary),
)

model_names = Table(
    "model_names",
    metadata,
    Column("name", Text, primary_key=True),
    link("model_id", "models"),
    link("job_id", "jobs"),
)

publications = keyed(
    "publications",
    required("name", Text),
    required("citation", Text),
    required("licence", Text),
    Column("doi", Text),
    link("job_id", "jobs"),
)

sources = keyed(
    "sources",
    required("location", Text),
    required("format", Text),
    link("publication_id", "publications", nullable=True),
    link("job_id", "jobs"),
)

slabs = keyed(
    "slabs",
    required("formula", Text),
    required("alloy", Text),
    Column("facet", Text),
    Column("termination", Text),
    required("is_standard", Boolean),  # enumerated from an alloy's name, without a skin
    # Set for a perfect (111) slab.
    Column("layers", Integer),
    Column("layer_size", Integer),
    # Set for the plain 2x2 (111) slab of an ordered fcc alloy.
    Column("prototype", Text),
    Column("lattice_a", Double),
    Column("lattice_c", Double),
    required("area", Double),
    link("job_id", "jobs"),
    *geometry(),
    Index(None, "formula", "area"),
)

sites = keyed(
    "sites",
    link("slab_id", "slabs"),
    required("label", Text),
    required("kind", Text),
    required("elements", Text),
    link("job_id", "jobs"),
)

# A model with its settings: work that is done at most once per input.
tasks = keyed(
    "tasks",
    required("kind", Text),
    link("model_id", "models"),
    required("settings", Json),
    link("job_id", "jobs"),
)

structures = keyed(
    "structures",
    required("stage", Text),
    required("kind", Text),
    required("origin", Text),
    required("formula", Text),
    required("atom_count", Integer),
    Column("adsorbate", Text),
    link("slab_id", "slabs", nullable=True, index=True),
    link("site_id", "sites", nullable=True),
    link("parent_id", "structures", nullable=True),
    link("start_id", "structures", nullable=True),  # its first ancestor
    link("model_id", "models", nullable=True),
    link("task_id", "tasks", nullable=True),
    link("source_id", "sources", nullable=True),
    Column("source_index", Integer),
    link("job_id", "jobs", index=True),
    required("pbc", Integer),
    required("fixed", LargeBinary),
    *geometry(),
    Column("info", Text),
    Column("constraints", Text),
    Column("arrays", Text),
    # Set for relaxed structures: a clean slab's energy cancels only where both agree.
    Column("fixed_count", Integer),
    Column("box_length", Integer),  # Å
    one_of("stage", STAGES),
    one_of("kind", KINDS),
    one_of("origin", ORIGINS),
    CheckConstraint("atom_count > 0", name="atom_count"),
    CheckConstraint("(task_id IS NOT NULL) = (origin = 'computed')", name="computed_by_task"),
    UniqueConstraint("parent_id", "task_id"),
    Index(None, "stage", "id", "kind"),
)

energies = keyed(
    "energies",
    link("structure_id", "structures"),
    link("model_id", "models"),
    required("kind", Text),
    required("energy", Double),
    Column("uncertainty", Double),  # one standard deviation
    required("extrapolated", Boolean, default=False),
    link("job_id", "jobs", index=True),
    Column("forces", LargeBinary),
    Column("results", Text),
    one_of("kind", ("total", "adsorption")),
    Index(None, "structure_id", "model_id", "kind"),
)

# The total energies that an adsorption energy is the sum of.
energy_terms = Table(
    "energy_terms",
    metadata,
    link("energy_id", "energies", primary_key=True),
    link("term_id", "energies", primary_key=True),
    required("coefficient", Double),
)

relaxations = Table(
    "relaxations",
    metadata,
    link("structure_id", "structures", primary_key=True),
    required("converged", Boolean),
    required("force_calls", Integer),
    required("rule", Text),
    # Set where storehouse did the relaxing.
    Column("steps", Integer),  # moves that were kept
    Column("energy_drop", Double),
)

# A calculation that was run elsewhere, whatever came of it.
runs = keyed(
    "runs",
    required("location", Text),
    required("source_index", Integer),
    required("state", Text),
    Column("reason", Text),
    required("steps", Integer),
    link("source_id", "sources", nullable=True),
    link("model_id", "models", nullable=True),
    link("start_id", "structures", nullable=True),
    link("end_id", "structures", nullable=True),
    link("job_id", "jobs"),
    one_of("state", RUN_STATES),
)

# What a DFT method's runs have settled so far, such as the pseudopotential of Pt.
method_details = Table(
    "method_details",
    metadata,
    link("model_id", "models", primary_key=True),
    Column("subject", Text, primary_key=True),
    required("value", Text),
    link("job_id", "jobs"),
)

verdicts = Table(
    "verdicts",
    metadata,
    link("structure_id", "structures", primary_key=True),
    Column("check_name", Text, primary_key=True),
    required("reason", Text),
    link("job_id", "jobs"),
)

classifications = Table(
    "classifications",
    metadata,
    link("structure_id", "structures", primary_key=True),
    link("model_id", "models", primary_key=True),
    required("probability", Double),
    required("is_outlier", Boolean),
    link("job_id", "jobs"),
)

reactions = keyed(
    "reactions",
    link("publication_id", "publications", nullable=True),
    link("model_id", "models"),
    Column("surface", Text),
    Column("facet", Text),
    required("equation", Text),
    # Set where the energy is that of one adsorbate against the hub's gases, and so compares with computed ones.
    Column("alloy", Text),
    Column("adsorbate", Text),
    Column("site", Text),
    Column("energy", Double),
    Column("activation_energy", Double),
    required("recomputes", Boolean),
    link("product_id", "structures", nullable=True, index=True),
    link("source_id", "sources"),
    link("job_id", "jobs"),
    # Set where the live hub has been asked.
    Column("hub_id", Id),
    Column("hub_facet", Text),
    # Set, in place of `hub_id`, on a row that stood in for one with structures. It is hidden while that is here.
    Column("replaced_hub_id", Id),
    UniqueConstraint("publication_id", "hub_id"),
)

reaction_terms = Table(
    "reaction_terms",
    metadata,
    link("reaction_id", "reactions", primary_key=True),
    Column("position", Integer, primary_key=True),
    required("name", Text),
    required("coefficient", Double),
    required("correction", Double),
    link("structure_id", "structures", nullable=True, index=True),
)

failures = Table(
    "failures",
    metadata,
    link("structure_id", "structures", primary_key=True),
    link("task_id", "tasks", primary_key=True),
    required("reason", Text),
    link("job_id", "jobs"),
)

claims = Table(
    "claims",
    metadata,
    link("structure_id", "structures", primary_key=True),
    link("task_id", "tasks", primary_key=True),
    link("job_id", "jobs"),
    required("expires_at", DateTime),
)

training_pairs = Table(
    "training_pairs",
    metadata,
    link("model_id", "models", primary_key=True),
    link("structure_id", "structures", primary_key=True),  # the pair's relaxed structure
    required("role", Text),
    Column("reason", Text),
    Column("dmae", Double),
    one_of("role", ("training", "validation", "left out")),
)

checkpoints = keyed(
    "checkpoints",
    required("history", Json),
    link("job_id", "jobs"),
    required("state", LargeBinary),
)

# See `stamps.py`.
stamps = Table(
    "stamps",
    metadata,
    Column("table_name", Text, primary_key=True),
    Column("block", Id, primary_key=True),
    required("stamp", BigInteger),
    sqlite_with_rowid=False,
)
