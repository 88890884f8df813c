"""A database for catalyst screening and structure discovery."""

from storehouse.api import Store
from storehouse.errors import InputError, QueryError, StoreError, StorehouseError
from storehouse.version import VERSION as __version__

__all__ = ["InputError", "QueryError", "Store", "StoreError", "StorehouseError", "__version__"]
