"""What every energy model offers. Energies are in eV and forces in eV/Å."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from ase.data import chemical_symbols

from storehouse.devices import Passes, room
from storehouse.errors import InputError
from storehouse.geometry.structures import Batch
from storehouse.records import Model

KINDS = ("total", "adsorption")
_GPU_BYTES = 8 * 2**20  # allowed per atom at first; a model that needs more has its passes halved


class Prediction(NamedTuple):
    energies: np.ndarray  # (structures,) float64
    forces: np.ndarray  # (atoms, 3) float64, on fixed atoms too


class EnergyModel(ABC):
    """A back end gives `settings` that identify it by content, and implements `_predict`."""

    force_tolerance = 5e-3  # eV/Å to which a cluster is relaxed; networks compute in single precision
    is_batched = False  # whether it takes structures together, not one after another
    error: InputError | None = None  # the last that a forgiving model swallowed

    def __init__(self, settings: dict[str, Any], kind: str, elements: Iterable[str] | None, device: str) -> None:
        self.identity = Model("potential", settings | {"energy": kind})
        self.kind = kind
        self.elements = None if elements is None else frozenset(elements)
        self.device = device
        # In atoms. Small passes stay in a CPU's cache, and a GPU needs large ones to be busy.
        self.passes = Passes(32 if device == "cpu" else room(device) // _GPU_BYTES)

    def evaluate(self, batch: Batch) -> Prediction:
        self.refuse_unsuitable(batch)
        energies, forces = np.empty(len(batch)), np.empty((len(batch.numbers), 3))

        def predict(structures: np.ndarray) -> None:
            energies[structures], forces[batch.atoms_of(structures)] = self._predict(batch.take(structures))

        self.passes.run(predict, batch.sizes)
        return Prediction(energies, forces)

    @abstractmethod
    def _predict(self, batch: Batch) -> Prediction: ...

    def refuse_unsuitable(self, batch: Batch) -> None:
        if self.elements is None:
            return
        if unknown := {chemical_symbols[number] for number in np.unique(batch.numbers)} - self.elements:
            raise InputError(
                f"the {self.identity.settings['backend']} model does not know {', '.join(sorted(unknown))}"
            )
