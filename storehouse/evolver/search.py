"""What every search shares: a queue of proposals, relaxed and judged in order, and a state that can be saved.

Random draws depend on the seed and on the number of the individual or generation alone. So a run that was
stopped anywhere goes on exactly as one that was not.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from storehouse.energy.descent import Rule
from storehouse.energy.interface import EnergyModel
from storehouse.energy.relax import DistantModel, KernelModel, Relaxation, relax
from storehouse.evolver.scale import Scale
from storehouse.geometry.checks import Verdict
from storehouse.geometry.clusters import Survey, System, survey
from storehouse.geometry.structures import Batch, Structure


class Proposal(NamedTuple):
    positions: np.ndarray
    operator: str
    parents: Sequence[int] = ()  # numbers of individuals
    founder: int | None = None  # a stored structure that it was made from


@dataclass(frozen=True, eq=False)
class Outcome:
    """Where one relaxation ended."""

    structure: Structure
    energy: float  # not finite if the model failed on the start
    forces: np.ndarray
    force_calls: int
    converged: bool
    survey: Survey
    verdicts: list[Verdict]  # none for a minimum

    @property
    def is_minimum(self) -> bool:
        return not self.verdicts


@dataclass(frozen=True, eq=False)
class Individual:
    number: int
    generation: int
    proposal: Proposal
    outcome: Outcome
    rule: Rule
    first_energy: float
    first_forces: np.ndarray
    stiffness: float


def cluster_rule(system: System, model: EnergyModel, scale: Scale | None = None) -> Rule:
    bond, stiffness = (scale.bond, scale.stiffness) if scale else (2 * system.radii().mean(), Rule().stiffness)
    return Rule(model.force_tolerance, 400 + 3 * len(system), float(0.2 * bond), stiffness, precondition=True)


def below_floor(floor: float) -> Verdict:
    return Verdict("unphysical", f"its energy is below the floor of {floor:g} eV")


def judge(system: System, starts: Batch, result: Relaxation, rule: Rule, floor: float | None = None) -> list[Outcome]:
    outcomes = []
    for index, end in enumerate(starts.moved_to(result.positions)):
        energy, converged = float(result.energies[index]), bool(result.converged[index])
        found = survey(end.positions, system.radii(end.numbers))
        verdicts = found.verdicts(end.numbers)
        if floor is not None and energy < floor:
            verdicts.append(below_floor(floor))
        if not converged:
            verdicts.append(Verdict("unrelaxed", f"it did not reach {rule}"))
        forces, calls = result.forces[starts.span(index)], int(result.force_calls[index])
        if converged and (held := np.linalg.norm(forces[end.fixed], axis=1).max(initial=0)) > len(end) * rule.fmax:
            verdicts.append(Verdict("constrained", f"its fixed atoms hold back a force of {held:.2g} eV/Å"))
        outcomes.append(Outcome(end, energy, forces, calls, converged, found, verdicts))
    return outcomes


class Search(ABC):
    def __init__(self, system: System, model: EnergyModel, seed: int, floor: float | None) -> None:
        self.system, self.model, self.seed, self.floor = system, model, seed, floor
        self.generation, self.born, self.force_calls = -1, 0, 0
        self.queue: list[Proposal] = []

    def step(self, budget: int) -> list[Individual] | None:
        """Relax the next proposals. None if `budget`, a total of force calls, ran out before one was finished."""
        if not self.queue:
            self.generation += 1
            self.queue = self._propose()
        rule, left = self._rule(), budget - self.force_calls
        is_parallel = isinstance(self.model, KernelModel | DistantModel)
        together = len(self.queue) if is_parallel else self.model.passes.size // len(self.system)
        proposals = self.queue[: max(1, min(together, left // (rule.max_steps + 1)))]
        starts = Batch.of([self.system.at(proposal.positions) for proposal in proposals])
        result = relax(self.model, starts, rule._replace(max_steps=min(rule.max_steps, left - 1)))
        self.force_calls += int(result.force_calls.sum())
        if self.force_calls == budget and left <= rule.max_steps and not result.converged[0]:
            return None

        individuals = [
            Individual(
                self.born + index,
                self.generation,
                proposals[index],
                outcome,
                rule,
                float(result.first_energies[index]),
                result.first_forces[starts.span(index)],
                float(result.stiffnesses[index]),
            )
            for index, outcome in enumerate(judge(self.system, starts, result, rule, self.floor))
        ]
        self.born, self.queue = self.born + len(proposals), self.queue[len(proposals) :]
        self._absorb(individuals)
        return individuals

    def save(self) -> bytes:
        state = self._state() | {
            "counts": [self.generation, self.born, self.force_calls],
            "queue": [proposal[1:] for proposal in self.queue],
            "queued": np.array([proposal.positions for proposal in self.queue]),
        }
        arrays = {name: np.ascontiguousarray(value) for name, value in state.items() if isinstance(value, np.ndarray)}
        rest = json.dumps({name: value for name, value in state.items() if name not in arrays})
        return safetensors.numpy.save(arrays | {"": np.frombuffer(rest.encode(), dtype="u1")})

    def restore(self, saved: bytes) -> None:
        state = unpack(saved)
        self.generation, self.born, self.force_calls = state["counts"]
        self.queue = [
            Proposal(positions, *rest) for positions, rest in zip(state["queued"], state["queue"], strict=True)
        ]
        self._restore(state)

    @abstractmethod
    def _propose(self) -> list[Proposal]:
        """The next generation."""

    @abstractmethod
    def _rule(self) -> Rule: ...

    @abstractmethod
    def _absorb(self, individuals: Sequence[Individual]) -> None: ...

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """Arrays and JSON values."""

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> None: ...


def unpack(saved: bytes) -> dict[str, Any]:
    arrays = {name: value.copy() for name, value in safetensors.numpy.load(saved).items()}
    return json.loads(arrays.pop("").tobytes()) | arrays
