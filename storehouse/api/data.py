"""Methods that take data in and give it out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from storehouse.api.base import PathLike, StoreBase

if TYPE_CHECKING:
    from ase import Atoms

    from storehouse.records import Report
    from storehouse.sources.given import Structures


class DataMethods(StoreBase):
    def ingest_catalysis_hub(
        self,
        *paths: PathLike,
        publication: str | None = None,
        url: str | None = None,
        elements: str | Sequence[str] = (),
        adsorbates: str | Sequence[str] = (),
        max_requests: int | None = None,
    ) -> Report:
        """Load cathub `.db` files and CatBench's JSON or, with no path, download `publication`.

        With `CATHUB_API_KEY` set, the hub itself is asked for what the bulk copy lacks.
        """
        from storehouse.jobs.hub_selection import Selection
        from storehouse.jobs.ingest_hub import ingest_catalysis_hub

        selection = Selection.of(elements, adsorbates)
        database = self._database(create=True)
        return ingest_catalysis_hub(database, paths, publication, url, selection, max_requests, self.progress)

    def ingest_runs(self, *paths: PathLike, method: str | None = None) -> Report:
        """Load DFT output, trajectories and databases from files, folders and archives."""
        from storehouse.jobs.ingest_runs import ingest_runs

        return ingest_runs(self._database(create=True), paths, method, self.progress)

    def ingest_pairs(
        self,
        initial: Structures,
        relaxed: Structures,
        *,
        method: str,
        approximate: bool = False,
        facet: str | None = None,
        format: str | None = None,
    ) -> Report:
        """Load starts and what `method` relaxed them to, matched by order. Each is a path or `ase.Atoms`."""
        from storehouse.jobs.ingest import ingest_pairs

        return ingest_pairs(
            self._database(create=True), initial, relaxed, method, approximate, facet, format, self.progress
        )

    def ingest_structures(
        self, *inputs: Structures, stage: str, method: str | None = None, format: str | None = None
    ) -> Report:
        """Load `initial` or `relaxed` structures. Each input is a path, one `ase.Atoms` or several."""
        from storehouse.jobs.ingest import ingest_structures

        return ingest_structures(self._database(create=True), inputs, stage, method, format, self.progress)

    def ingest_energies(self, table: PathLike, *, method: str, facet: str = "111", sheet: str | None = None) -> Report:
        """Load a table with the columns slab, adsorbate, energy and, if known, site, equation and facet."""
        from storehouse.jobs.ingest_energies import ingest_energies

        return ingest_energies(self._database(create=True), table, method, facet, sheet, self.progress)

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
        """Write structures as Parquet, CSV or any format that ASE writes. `{id}` in the name gives a file each."""
        from storehouse.jobs.export import export

        return export(self._database(), out, stage, where, format, force, self.progress)

    def export_runs(
        self,
        out: PathLike,
        code: str,
        *,
        stage: str | None = None,
        where: str | None = None,
        method: str | None = None,
        repeat: bool = False,
        force: bool = False,
        **recipe: Any,
    ) -> Report:
        """Write a folder of inputs for `vasp`, `espresso` or `gpaw` per structure, clean slab and gas.

        `recipe` takes functional, cutoff, k_length, fmax, max_steps, spin, and the dicts pseudopotentials and settings.
        """
        from storehouse.jobs.export_runs import export_runs
        from storehouse.sources.recipes import Recipe

        database = self._database()
        return export_runs(database, out, stage, where, code, Recipe(**recipe), method, repeat, force, self.progress)
