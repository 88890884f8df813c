"""Names that the schema, the API and the commands share."""

STAGES = ("initial", "generated", "relaxed", "sampled")
KINDS = ("adsorbate", "slab", "cluster", "molecule", "wire", "bulk", "path")
ORIGINS = ("ingested", "rebuilt", "enumerated", "computed")
OUTCOMES = ("new", "rediscovered", "collision", "fragmented", "unphysical", "unrelaxed", "failed")
TOPICS = ("screens", "clusters", "models")  # of a report
FIGURE_FORMATS = ("png", "svg", "pdf")
PROJECTIONS = ("auto", "umap", "pca")
# `other` is no relaxation at all, such as molecular dynamics.
RUN_STATES = ("converged", "single point", "unconverged", "unfinished", "failed", "other")
JOB_STATES = ("running", "finished", "interrupted", "failed", "killed", "removed")

DEFAULT_STORE = "storehouse.db"
DEFAULT_REPORT = "report.html"
DEFAULT_PUBLICATION = "MamunHighT2019"
SHIPPED = "shipped"
SITES = "sites"
CLASSIFIER = "classifier"
PLAIN_POTENTIALS = ("lj", "gupta", "emt", "chgnet")  # named without a colon
DEFAULT_VALIDATION = 0.15

NOT_ASSESSED = "Stability and surface segregation were not assessed."  # said with every screen
