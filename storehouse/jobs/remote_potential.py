"""A potential that only the workers load. This process needs neither its library nor its weights."""

from collections.abc import Callable
from copy import copy
from operator import itemgetter
from typing import Any

from storehouse.energy.descent import Rule
from storehouse.energy.forgiving import forgiving
from storehouse.energy.interface import EnergyModel, Prediction
from storehouse.energy.relax import Arrays, DistantModel, Relaxation, joined, relax
from storehouse.errors import WorkerError
from storehouse.geometry.structures import Batch
from storehouse.jobs.workers import Remote, Workers

_FACTS = ("identity", "kind", "elements", "device", "passes", "force_tolerance", "is_batched")


class RemotePotential(DistantModel):
    def __init__(self, workers: Workers, load: Callable[[], EnergyModel]) -> None:
        self._remote, self._forgives = Remote(workers, load), False
        vars(self).update(self._remote.call(_facts))

    def forgiving(self) -> EnergyModel:
        other = copy(self)
        other._forgives = True
        return other

    def evaluate(self, batch: Batch) -> Prediction:
        return self._predict(batch)

    def _predict(self, batch: Batch) -> Prediction:
        return self._spread(EnergyModel.evaluate, batch)

    def relax(self, batch: Batch, rule: Rule) -> Relaxation:
        return self._spread(relax, batch, rule)

    def _spread(self, function: Callable[..., Arrays], batch: Batch, *rest: Any) -> Arrays:
        """A task per pass, so that rounding does not depend on the number of workers."""
        self.refuse_unsuitable(batch)
        parts = [batch.take(part) for part in self.passes.split(batch.sizes)]
        calls = [(self.identity.key, self._forgives, function, part, *rest) for part in parts]
        results, errors = zip(*self._remote.map(_run, calls, error_in=itemgetter(1)), strict=True)
        self.error = next(filter(None, errors), self.error)
        return joined(results)


def _facts(model: EnergyModel) -> dict[str, Any]:
    return {name: getattr(model, name) for name in _FACTS}


def _run(model: EnergyModel, key: str, forgives: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    if model.identity.key != key:
        raise WorkerError("The workers have different models under one name. Give them all the same file and library.")
    model = forgiving(model) if forgives else model
    return function(model, *arguments), model.error
