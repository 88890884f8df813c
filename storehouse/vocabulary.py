"""Names that the schema, the API and the commands share."""

STAGES = ("initial", "generated", "relaxed", "sampled")
KINDS = ("adsorbate", "slab", "molecule", "wire", "bulk", "path")
ORIGINS = ("ingested", "rebuilt", "enumerated", "computed")
JOB_STATES = ("running", "finished", "interrupted", "failed", "killed")

DEFAULT_STORE = "storehouse.db"
DEFAULT_PUBLICATION = "MamunHighT2019"
SHIPPED = "shipped"
SITES = "sites"
DEFAULT_VALIDATION = 0.15
