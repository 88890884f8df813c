"""Errors that a user can act on. Each message names the cause."""


class StorehouseError(Exception):
    """The root of every error that storehouse raises on purpose."""


class InputError(StorehouseError):
    """A file, structure, name or option that cannot be used."""


class StoreError(StorehouseError):
    """A store that is missing, locked, damaged, foreign or too new."""


class QueryError(StorehouseError):
    """SQL that is wrong or not a single SELECT."""
