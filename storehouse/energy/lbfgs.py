"""L-BFGS for many structures at once, at one force call a step: a trust radius replaces the line search."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from storehouse.energy.interface import EnergyModel, Prediction
from storehouse.geometry.structures import Batch

MEMORY = 30
FIRST_STIFFNESS = 70.0  # eV/Å², until a step has measured one
LONGEST_MOVE = 0.2  # Å, of one atom in one step
# eV. Single precision, and forces that are not the energy's gradient, give small rises on the way down.
TOLERATED_RISE = 0.01
LEAST_CURVATURE = 0.2  # as a share of the curvature that the step assumed


class Secant(NamedTuple):
    """What one step showed of the Hessian."""

    moves: np.ndarray  # (atoms, 3)
    force_drops: np.ndarray  # (atoms, 3)
    weights: np.ndarray  # (structures,) 1 / (move · drop), or 0 where the step showed nothing


@dataclass(frozen=True, eq=False)
class State:
    batch: Batch  # at the last accepted positions, to which `energies` and `forces` belong
    energies: np.ndarray  # (structures,)
    forces: np.ndarray  # (atoms, 3)
    steps: np.ndarray  # (structures,) accepted so far
    radii: np.ndarray  # (structures,) the longest move allowed next
    compliances: np.ndarray  # (structures,) the inverse Hessian along unexplored directions, in Å²/eV
    history: tuple[Secant, ...]  # oldest first

    def take(self, structures: np.ndarray) -> Self:
        atoms = self.batch.atoms_of(structures)
        return type(self)(
            self.batch.take(structures),
            self.energies[structures],
            self.forces[atoms],
            self.steps[structures],
            self.radii[structures],
            self.compliances[structures],
            tuple(Secant(s.moves[atoms], s.force_drops[atoms], s.weights[structures]) for s in self.history),
        )


def init(model: EnergyModel, batch: Batch) -> State:
    count = len(batch)
    return State(
        batch,
        *model.evaluate(batch),
        steps=np.zeros(count, dtype=int),
        radii=np.full(count, LONGEST_MOVE),
        compliances=np.full(count, 1 / FIRST_STIFFNESS),
        history=(),
    )


def step(model: EnergyModel, state: State) -> State:
    """Try one move in every structure. One that goes uphill is undone, but its curvature is kept."""
    batch = state.batch
    forces = on_free_atoms(batch, state.forces)
    direction = _newton_direction(state, forces)
    length = longest(batch, direction)
    shares = np.minimum(1, state.radii / length)
    moves = _scaled(batch, shares, direction)
    # Adding a zero would turn a fixed -0.0 into 0.0.
    positions = np.where(batch.fixed[:, None], batch.positions, batch.positions + moves)
    trial = model.evaluate(batch.moved_to(positions))

    finite = is_finite(batch, trial)
    accepted = finite & (trial.energies <= state.energies + TOLERATED_RISE)
    drops = np.where(finite[batch.owners, None], forces - on_free_atoms(batch, trial.forces), 0)
    secant = _damped_secant(batch, moves, drops, _scaled(batch, shares, forces), finite)
    measured = _ratio(np.ones(len(batch)), secant.weights * _dot(batch, secant.force_drops, secant.force_drops))
    moved = accepted[batch.owners, None]
    return State(
        batch.moved_to(np.where(moved, positions, batch.positions)),
        np.where(accepted, trial.energies, state.energies),
        np.where(moved, trial.forces, state.forces),
        steps=state.steps + accepted,
        radii=np.where(accepted, np.minimum(2 * state.radii, LONGEST_MOVE), shares * length / 2),
        compliances=np.where(measured > 0, measured, state.compliances),
        history=(*state.history, secant)[-MEMORY:],
    )


def _newton_direction(state: State, forces: np.ndarray) -> np.ndarray:
    """The two-loop recursion."""
    batch, direction, projections = state.batch, forces.copy(), []
    for moves, drops, weights in reversed(state.history):
        projections.append(weights * _dot(batch, moves, direction))
        direction -= _scaled(batch, projections[-1], drops)
    direction = _scaled(batch, state.compliances, direction)
    for moves, drops, weights in state.history:
        direction += _scaled(batch, projections.pop() - weights * _dot(batch, drops, direction), moves)
    return direction


def _damped_secant(
    batch: Batch, moves: np.ndarray, drops: np.ndarray, expected_drops: np.ndarray, usable: np.ndarray
) -> Secant:
    """Powell's damping keeps the Hessian positive where the surface is flat or concave."""
    found, expected = _dot(batch, moves, drops), _dot(batch, moves, expected_drops)
    blend = _ratio(np.maximum(LEAST_CURVATURE * expected - found, 0), expected - found)
    drops = drops + _scaled(batch, blend, expected_drops - drops)
    return Secant(moves, drops, _ratio(usable.astype(float), _dot(batch, moves, drops)))


def on_free_atoms(batch: Batch, forces: np.ndarray) -> np.ndarray:
    return np.where(batch.fixed[:, None], 0, forces)


def longest(batch: Batch, vectors: np.ndarray) -> np.ndarray:
    return batch.max(np.linalg.norm(vectors, axis=1))


def is_finite(batch: Batch, prediction: Prediction) -> np.ndarray:
    return np.isfinite(prediction.energies) & np.isfinite(longest(batch, prediction.forces))


def _dot(batch: Batch, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.add.reduceat((first * second).ravel(), 3 * batch.offsets[:-1])


def _scaled(batch: Batch, factors: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return factors[batch.owners, None] * vectors


def _ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Zero where the denominator is not positive."""
    return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators > 1e-100)
