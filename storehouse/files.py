"""Write a file whole or not at all, and find the cache."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from storehouse.errors import InputError


def cache_folder() -> Path:
    return Path(os.environ.get("STOREHOUSE_CACHE") or platformdirs.user_cache_path("storehouse"))


def refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} already exists. Choose another name, or pass --force to replace it.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path with the same name, which replaces `path` if the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".storehouse-") as folder:
            partial = Path(folder) / path.name
            yield partial
            partial.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error
