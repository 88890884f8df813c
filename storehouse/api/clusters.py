"""Methods that search for clusters and re-rank them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from storehouse.api.base import StoreBase, checked_seed

if TYPE_CHECKING:
    from storehouse.jobs.evolve import Evolution
    from storehouse.jobs.rerank import Reranking
    from storehouse.records import Report
    from storehouse.sources.given import Structures


class ClusterMethods(StoreBase):
    def ingest_clusters(self, *inputs: Structures, method: str | None = None, format: str | None = None) -> Report:
        """Add your own clusters to the minima. Each input is a path, one `ase.Atoms` or several."""
        from storehouse.jobs.ingest_clusters import ingest_clusters

        return ingest_clusters(self._database(create=True), inputs, method, format, self.progress)

    def evolve(
        self,
        system: str,
        model: str | None = None,
        *,
        seed: int = 0,
        stop_at: float | None = None,
        max_force_calls: int | None = None,
        preset: str = "default",
        operators: Sequence[str] | None = None,
        fresh: bool = False,
        energy_floor: float | None = None,
        population: int | None = None,
        pressure: float | None = None,
        radii: Sequence[float] | None = None,
        device: str = "auto",
    ) -> Evolution:
        """Search for the minima of `system`, such as LJ38 or Pt13Ni6. The same call resumes or extends a run."""
        from storehouse.geometry.clusters import System
        from storehouse.jobs.evolve import EvolveOptions, evolve
        from storehouse.jobs.potentials import cluster_potential

        options = EvolveOptions(checked_seed(seed), preset, operators, fresh, energy_floor, population, pressure, radii)
        budget = None if max_force_calls is None else int(max_force_calls)
        composition = System.named(system)
        with self._workers() as workers:
            name, potential = cluster_potential(composition, model, device, workers)
            database = self._database(create=True)
            return evolve(database, composition, name, potential, options, stop_at, budget, self.progress)

    def rerank(
        self,
        system: str,
        model: str,
        *,
        relax: bool = False,
        top: int | None = None,
        old: str | None = None,
        energy_floor: float | None = None,
        retry_failed: bool = False,
        device: str = "auto",
    ) -> Reranking:
        """Rank stored minima under `model`, computing only what is missing. `old` is the ranking to compare with."""
        from storehouse.geometry.clusters import System
        from storehouse.jobs.potentials import cluster_potential
        from storehouse.jobs.rerank import refuse_unknown, rerank

        database, composition = self._database(), System.named(system)
        refuse_unknown(database, composition)
        with self._workers() as workers:
            name, potential = cluster_potential(composition, model, device, workers)
            return rerank(
                database,
                composition,
                name,
                potential,
                relax,
                top,
                old,
                energy_floor,
                retry_failed,
                self.progress,
                workers,
            )
