"""Relax many structures at once, with their cells and fixed atoms held."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from storehouse.energy import fire, lbfgs
from storehouse.energy.descent import Descent, Rule, assign, dot, init, keep_trial, longest
from storehouse.energy.interface import EnergyModel, Prediction
from storehouse.errors import InputError
from storehouse.geometry.structures import Batch, Structure
from storehouse.records import Course
from storehouse.threads import compiled, in_threads

STALLED = 1e-7  # Å: a structure in which no longer move goes downhill is given up


class Relaxation(NamedTuple):
    positions: np.ndarray  # (atoms, 3)
    energies: np.ndarray  # (structures,) at `positions`; not finite only where the start's is not
    forces: np.ndarray  # (atoms, 3) at `positions`, on fixed atoms too
    steps: np.ndarray  # (structures,) moves that were kept
    force_calls: np.ndarray  # (structures,) the start's, and one for each move tried
    converged: np.ndarray  # (structures,) bool
    first_energies: np.ndarray  # (structures,) at the start
    first_forces: np.ndarray  # (atoms, 3)
    stiffnesses: np.ndarray  # (structures,) the geometric mean of what L-BFGS measured, in eV/Å²

    def course(self, index: int, rule: Rule) -> Course:
        calls, drop = int(self.force_calls[index]), float(self.first_energies[index] - self.energies[index])
        return Course(bool(self.converged[index]), calls, str(rule), int(self.steps[index]), drop)


Arrays = TypeVar("Arrays", Prediction, Relaxation)


def joined(parts: Sequence[Arrays]) -> Arrays:
    return type(parts[0])(*map(np.concatenate, zip(*parts, strict=True)))


class KernelModel(EnergyModel):
    """A compiled model of structures without a cell. A whole relaxation runs without returning to Python."""

    def refuse_unsuitable(self, batch: Batch) -> None:
        super().refuse_unsuitable(batch)
        if batch.pbc.any():
            raise InputError(f"the {self.identity.settings['backend']} model is for clusters, not periodic structures")

    def _predict(self, batch: Batch) -> Prediction:
        result = relax(self, batch, Rule(max_steps=0))
        return Prediction(result.energies, result.forces)

    @abstractmethod
    def descend(self, numbers: np.ndarray, state: Descent, rule: Rule) -> None:
        """Answer each trial until `advance` says stop."""


class RelaxingModel(EnergyModel):
    """A model that is costly to reach, so a whole relaxation runs where it is."""

    @abstractmethod
    def relax(self, batch: Batch, rule: Rule) -> Relaxation: ...


class DistantModel(RelaxingModel):
    """A model on other machines."""

    @abstractmethod
    def forgiving(self) -> EnergyModel: ...


def relax(model: EnergyModel, batch: Batch, rule: Rule = Rule()) -> Relaxation:  # noqa: B008
    if not rule.fmax > 0 or rule.max_steps < 0:
        raise InputError(f"fmax must be positive and max_steps at least 0, not {rule.fmax} and {rule.max_steps}.")
    if isinstance(model, RelaxingModel):
        return model.relax(batch, rule)
    if isinstance(model, KernelModel):
        model.refuse_unsuitable(batch)

        def descend(structure: Structure) -> Descent:
            model.descend(structure.numbers, state := init(structure, rule), rule)
            return state._replace(moves=None, drops=None, factor=None)  # type: ignore[arg-type]

        states = in_threads(descend, list(batch))
    else:
        states = [init(structure, rule) for structure in batch]
        _descend_together(model, batch, states, rule)
    progress = np.concatenate([state.progress for state in states])
    positions, forces, first_forces = (
        np.concatenate([getattr(state, name) for state in states]).reshape(-1, 3)
        for name in ("positions", "forces", "first_forces")
    )
    return Relaxation(
        positions,
        progress["energy"],
        forces,
        progress["steps"],
        progress["calls"],
        progress["converged"] > 0,
        progress["first_energy"],
        first_forces,
        np.exp(-progress["log_compliances"] / np.maximum(progress["remembered"], 1)),
    )


def _descend_together(model: EnergyModel, batch: Batch, states: Sequence[Descent], rule: Rule) -> None:
    active = list(range(len(batch)))
    while active:
        trials = np.concatenate([states[index].trial for index in active]).reshape(-1, 3)
        part = batch.take(np.array(active)).moved_to(trials)
        energies, forces = model.evaluate(part)
        for place, index in enumerate(active):
            states[index].trial_forces[:] = forces[part.span(place)].ravel()
        active = [index for index, energy in zip(active, energies, strict=True) if advance(states[index], rule, energy)]


@compiled
def advance(state: Descent, rule: Rule, energy: float) -> bool:
    """Take the model's answer at the trial. Returns whether there is another trial."""
    progress = state.progress[0]
    progress.calls += 1
    is_finite = np.isfinite(energy) and np.isfinite(dot(state.trial_forces, state.trial_forces))
    if progress.calls == 1:
        keep_trial(state, energy)
        assign(state.first_forces, 1.0, state.forces)
        progress.first_energy, progress.radius, progress.compliance = energy, rule.longest_move, 1 / rule.stiffness
        if not is_finite:
            return False
    elif rule.fire:
        fire.learn(state, energy, is_finite)
    else:
        lbfgs.learn(state, rule, energy, is_finite)

    progress.converged = longest(state.forces, state.free) < rule.fmax
    if progress.converged or progress.radius < STALLED or progress.calls > rule.max_steps:
        return False
    if rule.fire:
        fire.propose(state, rule)
    else:
        lbfgs.propose(state, rule)
    return True
