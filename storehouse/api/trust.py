"""Methods that find the structures to distrust, and refine them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from storehouse.api.base import StoreBase, checked_seed
from storehouse.vocabulary import CLASSIFIER

if TYPE_CHECKING:
    from storehouse.jobs.trained import ClassifierReport
    from storehouse.records import Report


class TrustMethods(StoreBase):
    def train_classifier(
        self,
        name: str | None = None,
        *,
        bridges: str | Sequence[str] = (),
        folds: int | None = None,
        epochs: int | None = None,
        where: str | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> ClassifierReport:
        """Train on what `bridges` make of the store's pairs that they never saw. `folds` trains such bridges."""
        from storehouse.jobs.train_classifier import train_classifier

        named = [bridges] if isinstance(bridges, str) else list(bridges)
        return train_classifier(
            self._database(), name, named, folds, epochs, where, checked_seed(seed), device, self.progress
        )

    def classify(self, model: str = CLASSIFIER, *, device: str = "auto", retry_failed: bool = False) -> Report:
        """Give each generated adsorption structure that lacks it a probability of being an outlier."""
        from storehouse.jobs.classify import classify

        with self._workers() as workers:
            return classify(self._database(), model, device, retry_failed, self.progress, workers)

    def refine(
        self,
        model: str,
        *,
        flagged: bool = False,
        top: int | None = None,
        where: str | None = None,
        ranked_by: str | None = None,
        from_start: bool = False,
        fmax: float = 0.05,
        max_steps: int = 300,
        gives_adsorption_energies: bool = False,
        retry_failed: bool = False,
        device: str = "auto",
    ) -> Report:
        """Relax the chosen generated structures with the potential `model`, and score the results."""
        from storehouse.energy.descent import Rule
        from storehouse.jobs.choosing import Choice
        from storehouse.jobs.refine import choose_potential, refine

        database, choice = self._database(), Choice(flagged, top, where, ranked_by)
        rule = Rule(float(fmax), int(max_steps))
        with self._workers() as workers:
            chosen, potential = choose_potential(database, model, device, gives_adsorption_energies, workers)
            return refine(database, chosen, potential, choice, rule, from_start, retry_failed, self.progress, workers)
