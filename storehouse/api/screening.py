"""Methods that build, train, generate and score for a screen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from storehouse.api.base import StoreBase, checked_seed
from storehouse.vocabulary import CLASSIFIER, DEFAULT_VALIDATION, SHIPPED, SITES

if TYPE_CHECKING:
    from ase import Atoms

    from storehouse.jobs.screen import Screen
    from storehouse.jobs.trained import EnergyTrainingReport, TrainingReport
    from storehouse.records import Report


class ScreeningMethods(StoreBase):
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
        with self._workers() as workers:
            chosen, potential = choose_energy_model(database, model, device, gives_adsorption_energies, workers)
            return score(database, chosen, potential, retry_failed, self.progress, workers)

    def screen(
        self,
        *,
        adsorbates: Sequence[str | Atoms] = ("O", "OH"),
        model: str = SITES,
        bridge: str = SHIPPED,
        classifier: str = CLASSIFIER,
        device: str = "auto",
        **surfaces: Any,
    ) -> Screen:
        """Enumerate, generate, classify, score and rank. The result's `candidates` is an Arrow table, best first."""
        from storehouse.jobs.screen import screen
        from storehouse.jobs.surfaces import SurfaceRequest

        database, request = self._database(create=True), SurfaceRequest.of(**surfaces)
        with self._workers() as workers:
            return screen(database, request, adsorbates, model, bridge, classifier, device, self.progress, workers)

    def train_energy(
        self,
        name: str | None = None,
        *,
        parent: str | None = None,
        method: str | None = None,
        same_method: bool = False,
        epochs: int | None = None,
        validation: float = DEFAULT_VALIDATION,
        seed: int = 0,
    ) -> EnergyTrainingReport:
        """Train a site-energy model on one method's adsorption energies, or fine-tune `parent` on them."""
        from storehouse.jobs.train_energy import EnergyOptions, train_energy

        options = EnergyOptions(name, parent, method, same_method, epochs, validation, checked_seed(seed))
        return train_energy(self._database(), options, self.progress)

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

        options = TrainingOptions(name, parent, preset, epochs, where, validation, split_by, checked_seed(seed))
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

        seed, database = checked_seed(seed), self._database(create=True)
        with self._workers() as workers:
            return generate(database, model, noise, samples, seed, device, retry_failed, self.progress, workers)
