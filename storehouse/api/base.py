"""What all of `Store`'s methods share."""

from __future__ import annotations

import operator
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from storehouse.errors import InputError
from storehouse.vocabulary import DEFAULT_STORE

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from storehouse.jobs.workers import Workers
    from storehouse.store.database import Database

PathLike = str | os.PathLike[str]


class StoreBase:
    def __init__(self, location: PathLike | None = None, *, progress: bool = True, scheduler: Any = None) -> None:
        self.location = location or os.environ.get("STOREHOUSE_DB") or DEFAULT_STORE
        if "://" not in os.fspath(self.location):
            self.location = Path(self.location).expanduser().absolute()
        self.progress, self.scheduler = progress, scheduler
        self._opened: Database | None = None

    def _database(self, create: bool = False) -> Database:
        from storehouse.store.database import Database

        if self._opened is None or (self._opened.path and not self._opened.path.exists()):
            self._opened = Database(self.location, create)
        return self._opened

    def _workers(self) -> AbstractContextManager[Workers | None]:
        from storehouse.jobs.workers import connected

        return connected(self.scheduler)


def checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**63:
        raise InputError(f"A seed is a whole number from 0 to 2^63 - 1, not {seed}.")
    return operator.index(seed)
