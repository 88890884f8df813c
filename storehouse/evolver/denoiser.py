"""Learn a score from the forces that relaxations have already paid for, and run noise backwards along it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from storehouse.energy.descent import Descent, Rule, add_scaled, assign, dot, init
from storehouse.energy.relax import advance
from storehouse.evolver.moves import shaken
from storehouse.evolver.scale import Scale
from storehouse.evolver.score import NEAREST, Field, coefficient_count, evaluate, field_of
from storehouse.geometry.clusters import System, contact_ratios
from storehouse.threads import compiled

LAST_LEVEL = 0.4  # of the first noise level; below it the walk only goes downhill
ENERGY_WEIGHT = 3.0  # of a structure's energy, beside 1 for a component of a force
RIDGE = 1e-7


class Example(NamedTuple):
    positions: np.ndarray
    energy: float
    forces: np.ndarray
    weight: float


@dataclass
class Lessons:
    """All that a least-squares fit needs to know of its examples. They hold for any size of the same elements."""

    stretch: float  # of the radii by which distances were measured
    products: np.ndarray  # (terms + 1, terms + 1); the last row and column are the targets'

    @classmethod
    def none(cls, system: System, stretch: float) -> Self:
        return cls(stretch, np.zeros((coefficient_count(len(system.elements)) + 1,) * 2))


class Denoiser:
    def __init__(self, system: System, scale: Scale, lessons: Lessons) -> None:
        self.system, self.scale, self.lessons = system, scale, lessons
        self.radii = system.radii() * lessons.stretch
        self._rule = Rule(0.02 * scale.energy / scale.bond, 200, 0.2 * scale.bond, 4 * scale.stiffness)
        self._refit()

    def learn(self, examples: Sequence[Example]) -> None:
        for positions, energy, forces, weight in examples:
            if contact_ratios(positions, self.radii).min() < NEAREST:
                continue
            rows = np.empty((len(self._terms) + 1, positions.size + 1))
            for row, term in zip(rows, self._terms, strict=False):
                row[-1] = evaluate(term, positions.ravel(), row)
            rows[-1] = *forces.ravel(), energy
            rows[:, :-1] *= self.scale.bond
            rows[:, -1] *= ENERGY_WEIGHT
            # Without this, the few examples with the largest forces would decide the fit.
            strain = np.mean(rows[-1, :-1] ** 2) / (3 * self.scale.energy) ** 2
            self.lessons.products += np.einsum("ik,jk->ij", rows, rows) * (weight / (1 + strain))
        self._refit()

    @property
    def is_ready(self) -> bool:
        return bool(self.lessons.products.any())

    def denoise(
        self, noisy: np.ndarray, level: float, steps: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Positions and their learned energy, from a noise level in the run's unit of energy."""
        positions = noisy.ravel().copy()
        time_step = 0.4 / np.sqrt(self.scale.stiffness)
        _anneal(self._field, positions, np.linspace(1, LAST_LEVEL, steps) * level * self.scale.energy, time_step)
        return self.settle(positions.reshape(-1, 3), rng)

    def settle(self, positions: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """The nearest minimum of the learned energy, and that energy."""
        state = init(self.system.at(shaken(positions, self.scale.bond, rng)), self._rule)
        _descend(self._field, state, self._rule)
        return state.positions.reshape(-1, 3).copy(), float(state.progress["energy"][0])

    @cached_property
    def _terms(self) -> list[Field]:
        return [self._spread(alone, 0.0) for alone in np.eye(len(self.lessons.products) - 1)]

    def _spread(self, coefficients: np.ndarray, wall: float) -> Field:
        elements, species = np.unique(self.system.numbers, return_inverse=True)
        unit = 2 * self.system.radii(elements).mean() * self.lessons.stretch
        return field_of(species, self.radii, coefficients, wall, unit)

    def _refit(self) -> None:
        products, targets = self.lessons.products[:-1, :-1], self.lessons.products[:-1, -1]
        ridge = RIDGE * np.diag(products) + 1e-9
        self._field = self._spread(np.linalg.solve(products + np.diag(ridge), targets), 30 * self.scale.energy)


@compiled
def _anneal(field: Field, positions: np.ndarray, levels: np.ndarray, time_step: float) -> None:
    """Follow the score with momentum, held at each noise level in turn.

    No noise is drawn on the way, so the result keeps the symmetry of the start.
    """
    velocities, score = np.zeros(len(positions)), np.empty(len(positions))
    for level in levels:
        evaluate(field, positions, score)
        add_scaled(velocities, time_step, score)
        excess = level * len(positions) / (dot(velocities, velocities) + 1e-12)
        assign(velocities, np.sqrt(min(excess, 1.2) if excess < 0.5 or excess > 3 else 0.9 + 0.1 * excess), velocities)
        add_scaled(positions, time_step, velocities)


@compiled
def _descend(field: Field, state: Descent, rule: Rule) -> None:
    while advance(state, rule, evaluate(field, state.trial, state.trial_forces)):
        pass
