"""Methods that tell what a store holds."""

from __future__ import annotations

import operator
from pathlib import Path
from typing import TYPE_CHECKING

from storehouse.api.base import PathLike, StoreBase

if TYPE_CHECKING:
    import pyarrow as pa

    from storehouse.store.lineage import Lineage


class ReadingMethods(StoreBase):
    def query(self, sql: str) -> pa.Table:
        """Run one SELECT in DuckDB's dialect, or read a view by its name."""
        from storehouse.store.query import run_query

        return run_query(self._database(), sql)

    def status(self) -> pa.Table:
        """What the store holds and what is pending, as columns `item` and `count`."""
        import pyarrow as pa

        from storehouse.models.files import shipped
        from storehouse.store.status import read_status

        with self._database().reading() as connection:
            counts = read_status(connection, shipped("bridge").key)
        return pa.table({"item": list(counts), "count": list(counts.values())})

    def models(self) -> pa.Table:
        """The shipped models and the store's own models and methods."""
        from storehouse.jobs.catalogue import list_models

        return list_models(self._database())

    def save_model(self, name: str, out: PathLike, *, force: bool = False) -> None:
        """Write a trained model to a `.safetensors` file, which can stand wherever a model is named."""
        from storehouse.jobs.catalogue import save_model

        save_model(self._database(), name, Path(out).expanduser(), force)

    def why(self, structure_id: int) -> Lineage:
        """A structure's lineage. Print it to see the tree."""
        from storehouse.store.lineage import trace

        with self._database().reading() as connection:
            return trace(connection, operator.index(structure_id))
