"""Methods that take data in and give it out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from storehouse.api.base import PathLike, StoreBase

if TYPE_CHECKING:
    from ase import Atoms

    from storehouse.records import Report
    from storehouse.sources.given import Structures


class DataMethods(StoreBase):
    def ingest_catalysis_hub(self, *paths: PathLike, publication: str | None = None, url: str | None = None) -> Report:
        """Load cathub `.db` files and CatBench's JSON or, with no path, download `publication`."""
        from storehouse.jobs.ingest_hub import ingest_catalysis_hub

        return ingest_catalysis_hub(self._database(create=True), paths, publication, url, self.progress)

    def ingest_pairs(
        self,
        initial: Structures,
        relaxed: Structures,
        *,
        method: str,
        approximate: bool = False,
        format: str | None = None,
    ) -> Report:
        """Load starts and what `method` relaxed them to, matched by order. Each is a path or `ase.Atoms`."""
        from storehouse.jobs.ingest import ingest_pairs

        return ingest_pairs(self._database(create=True), initial, relaxed, method, approximate, format, self.progress)

    def ingest_structures(
        self, *inputs: Structures, stage: str, method: str | None = None, format: str | None = None
    ) -> Report:
        """Load `initial` or `relaxed` structures. Each input is a path, one `ase.Atoms` or several."""
        from storehouse.jobs.ingest import ingest_structures

        return ingest_structures(self._database(create=True), inputs, stage, method, format, self.progress)

    def ingest_energies(self, table: PathLike, *, method: str, facet: str = "111") -> Report:
        """Load a CSV table with the columns slab, adsorbate, energy and, if known, site, equation and facet."""
        from storehouse.jobs.ingest_energies import ingest_energies

        return ingest_energies(self._database(create=True), table, method, facet, self.progress)

    def structures(self, *, stage: str | None = None, where: str | None = None) -> Iterator[Atoms]:
        """The structures that `export` would write, in the order of their ids."""
        from storehouse.jobs.export import iterate_atoms, select_ids

        return iterate_atoms(self._database(), select_ids(self._database(), stage, where))

    def export(
        self,
        out: PathLike,
        *,
        stage: str | None = None,
        where: str | None = None,
        format: str | None = None,
        force: bool = False,
    ) -> Report:
        """Write structures in any format that ASE writes. `{id}` in the name gives a file each."""
        from storehouse.jobs.export import export

        return export(self._database(), out, stage, where, format, force, self.progress)
