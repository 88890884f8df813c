"""The only code that sends SQL to the store. Jobs and reports may also ask its views, through `query`."""

# So that `tables.metadata` is whole, whichever module is imported first.
from storehouse.store import cluster_tables, tables  # noqa: F401
