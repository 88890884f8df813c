"""Errors that a user can act on. Each message names the cause."""

import re

_PASSWORD = re.compile(r"((?:://|postgres(?:ql)?:/)[^\s:/@]*:)\S*(?=@)|(password\s*=\s*)[^\s&]+", re.IGNORECASE)


def hide_passwords(text: str) -> str:
    """Those in URLs, which a user may have given in any place, such as that of a file."""
    return _PASSWORD.sub(r"\1\2***", text)


class StorehouseError(Exception):
    """The root of every error that storehouse raises on purpose."""

    def __str__(self) -> str:
        return hide_passwords(super().__str__())


class InputError(StorehouseError):
    """A file, structure, name or option that cannot be used."""


class StoreError(StorehouseError):
    """A store that is missing, locked, damaged, foreign or too new."""


class QueryError(StorehouseError):
    """SQL that is wrong or not a single SELECT."""


class WorkerError(StorehouseError):
    """A Dask scheduler or worker that is lost or cannot do the work. The work stays pending."""
