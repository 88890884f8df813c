"""The only code that speaks SQL."""

# So that `tables.metadata` is whole, whichever module is imported first.
from storehouse.store import cluster_tables, tables  # noqa: F401
