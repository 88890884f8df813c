"""For searches, in which a calculator is bound to fail on some starts."""

import numpy as np

from storehouse.devices import Passes
from storehouse.energy.interface import EnergyModel, Prediction
from storehouse.energy.relax import DistantModel
from storehouse.errors import InputError
from storehouse.geometry.structures import Batch


class _Forgiving(EnergyModel):
    def __init__(self, model: EnergyModel) -> None:
        vars(self).update(vars(model), passes=Passes(1))
        self._model = model

    def _predict(self, batch: Batch) -> Prediction:
        try:
            return self._model.evaluate(batch)
        except InputError as error:
            self.error = error
            return Prediction(np.full(1, np.nan), np.full(batch.positions.shape, np.nan))


def forgiving(model: EnergyModel) -> EnergyModel:
    """A calculator's failure on one structure becomes NaN, so that it ends neither the job nor its batch."""
    if isinstance(model, DistantModel):
        return model.forgiving()
    return _Forgiving(model) if model.identity.settings["backend"] == "ase" else model


def failure_of(model: EnergyModel) -> str:
    """Why a forgiving model last gave no energy."""
    return str(model.error or "the model gave an energy that is not finite")
