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
    """A GPU, Dask scheduler or worker that is lost or cannot do the work. The work stays pending."""


def is_out_of_memory(error: BaseException) -> bool:
    """Lack of memory says nothing about the input. PyTorch and CUDA's libraries report it as a RuntimeError."""
    signs = ("out of memory", "allocate memory", "_ALLOC_FAILED")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def is_device_fault(error: BaseException) -> bool:
    """After one of these, every later call to the GPU may fail too, whatever its input."""
    signs = ("CUDA error", "CUDA driver error", "CUBLAS_STATUS", "CUSOLVER_STATUS")
    return any(sign in str(error) for sign in signs) and not is_out_of_memory(error)
