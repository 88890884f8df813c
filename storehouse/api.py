"""`Store`: every command as a method. Each imports what it needs, so that light commands start fast."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from storehouse.errors import InputError
from storehouse.vocabulary import DEFAULT_STORE, DEFAULT_VALIDATION, SHIPPED, SITES

if TYPE_CHECKING:
    import pyarrow as pa
    from ase import Atoms

    from storehouse.jobs.screen import Screen
    from storehouse.records import EnergyTrainingReport, Report, TrainingReport
    from storehouse.sources.reading import Structures
    from storehouse.store.database import Database
    from storehouse.store.lineage import Lineage

PathLike = str | os.PathLike[str]


class Store:
    """A store at `location`, or at `STOREHOUSE_DB`, or `storehouse.db` here.

    Methods that add data create it; those that only read refuse a missing one. It holds no open file
    between calls, so it needs no closing. `progress` shows bars on stderr.
    """

    def __init__(self, location: PathLike | None = None, *, progress: bool = True) -> None:
        self.location = location or os.environ.get("STOREHOUSE_DB") or DEFAULT_STORE
        if "://" not in os.fspath(self.location):
            self.location = Path(self.location).expanduser().absolute()
        self.progress = progress
        self._opened: Database | None = None

    def _database(self, create: bool = False) -> Database:
        from storehouse.store.database import Database

        if self._opened is None or not self._opened.path.exists():
            self._opened = Database(self.location, create)
        return self._opened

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

    def enumerate(self, *, adsorbates: Sequence[str | Atoms] = ("O", "OH"), **surfaces: Any) -> Report:
        """Build slabs and starts. `surfaces` are the command's options: `elements`, `alloys`, `bulk`, `slab`,
        `facets`, `skin`, `size`, `layers`, `fixed_layers` and `vacuum`."""
        from storehouse.jobs.enumerate import enumerate_starts
        from storehouse.jobs.surfaces import SurfaceRequest

        return enumerate_starts(
            self._database(create=True), SurfaceRequest.of(**surfaces), adsorbates, self.progress
        ).report

    def score(
        self,
        model: str = SITES,
        *,
        gives_adsorption_energies: bool = False,
        retry_failed: bool = False,
        device: str = "auto",
    ) -> Report:
        """Compute the adsorption energies that `model` has not given yet."""
        from storehouse.jobs.score import choose_energy_model, score

        database = self._database(create=True)
        return score(
            database,
            *choose_energy_model(database, model, device, gives_adsorption_energies),
            retry_failed,
            self.progress,
        )

    def screen(
        self,
        *,
        adsorbates: Sequence[str | Atoms] = ("O", "OH"),
        model: str = SITES,
        bridge: str = SHIPPED,
        device: str = "auto",
        **surfaces: Any,
    ) -> Screen:
        """Enumerate, generate, score and rank. The result's `candidates` is an Arrow table, the best first."""
        from storehouse.jobs.screen import screen
        from storehouse.jobs.surfaces import SurfaceRequest

        return screen(
            self._database(create=True),
            SurfaceRequest.of(**surfaces),
            adsorbates,
            model,
            bridge,
            device,
            self.progress,
        )

    def train_energy(
        self,
        name: str | None = None,
        *,
        method: str | None = None,
        epochs: int | None = None,
        validation: float = DEFAULT_VALIDATION,
        seed: int = 0,
    ) -> EnergyTrainingReport:
        """Train a site-energy model on one method's adsorption energies."""
        from storehouse.jobs.train_energy import train_energy

        return train_energy(self._database(), name, method, epochs, validation, _checked_seed(seed), self.progress)

    def train_bridge(
        self,
        name: str | None = None,
        *,
        parent: str | None = None,
        preset: str | None = None,
        epochs: int | None = None,
        where: str | None = None,
        validation: float = DEFAULT_VALIDATION,
        split_by: str = "pair",
        seed: int = 0,
        device: str = "auto",
    ) -> TrainingReport:
        """Train on the store's pairs, or fine-tune `parent`. The same call resumes an unfinished run."""
        from storehouse.jobs.train import TrainingOptions, train_bridge

        options = TrainingOptions(name, parent, preset, epochs, where, validation, split_by, _checked_seed(seed))
        return train_bridge(self._database(), options, device, self.progress)

    def generate(
        self,
        model: str = SHIPPED,
        *,
        noise: float = 0.0,
        samples: int = 1,
        seed: int = 0,
        device: str = "auto",
        retry_failed: bool = False,
    ) -> Report:
        """Generate a relaxed structure, or noisy samples, for each start that lacks them under `model`."""
        from storehouse.jobs.generate import generate

        seed = _checked_seed(seed)
        return generate(self._database(create=True), model, noise, samples, seed, device, retry_failed, self.progress)

    def query(self, sql: str) -> pa.Table:
        """Run one SELECT in DuckDB's dialect, or read a view by its name."""
        from storehouse.store.query import run_query

        return run_query(self._database(), sql)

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

    def demo(self) -> Screen:
        """Screen four metals and their alloys for oxygen reduction."""
        return self.screen(elements=["Pt", "Pd", "Au", "Cu"])


def _checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**63:
        raise InputError(f"A seed is a whole number from 0 to 2^63 - 1, not {seed}.")
    return operator.index(seed)
