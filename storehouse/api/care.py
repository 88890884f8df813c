"""Methods that look after a store."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from storehouse.api.base import PathLike, StoreBase
from storehouse.errors import InputError, StoreError

if TYPE_CHECKING:
    import pyarrow as pa

    from storehouse.jobs.remove import Removal
    from storehouse.records import Report


class CareMethods(StoreBase):
    def backup(self, out: PathLike, *, force: bool = False) -> Path:
        """Copy one state of the store to a SQLite file, which is a store itself."""
        from storehouse.store.copying import back_up

        if ":/" in str(out)[2:]:
            raise InputError("A backup is a file. To copy a store to a server, use `merge` there.")
        back_up(self._database(), path := Path(out).expanduser().absolute(), force)
        return path

    def check(self, *, repair: bool = False) -> pa.Table:
        """What is wrong with the store: no rows if nothing is. `repair` first clears up after dead jobs."""
        import pyarrow as pa

        from storehouse.store import checking

        if repair:
            with self._database().writing() as connection:
                checking.repair(connection)
        schema = pa.schema({"problem": pa.string(), "rows": pa.int64(), "detail": pa.string()})
        return pa.Table.from_pylist([found._asdict() for found in checking.find_problems(self._database())], schema)

    def merge(
        self,
        other: PathLike | StoreBase,
        *,
        same_methods: str | Iterable[str] = (),
        rename_methods: Mapping[str, str] | None = None,
    ) -> Report:
        """Add what another store holds and this one lacks, with its jobs and sources.

        Where the stores cannot tell whether a method's name means the same settings in both, `same_methods` says that
        it does, and `rename_methods` gives the other store's a new name.
        """
        from storehouse.jobs.merge import merge
        from storehouse.store.database import MissingStore

        if not other:
            raise InputError("Name the store to merge.")
        try:
            source = (other if isinstance(other, StoreBase) else StoreBase(other))._database()
        except MissingStore as error:
            raise StoreError(f"There is no store at {error.name} to merge.") from None
        same = [same_methods] if isinstance(same_methods, str) else list(same_methods)
        return merge(self._database(create=True), source, same, rename_methods or {}, self.progress)

    def remove(self, job: int, *, confirm: bool | Removal = False) -> Removal:
        """What would go with a job's results. `confirm` removes it: pass True, or that answer to hold it to it."""
        from storehouse.jobs.remove import remove

        return remove(self._database(), operator.index(job), confirm)
