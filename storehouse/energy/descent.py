"""One structure on its way downhill: the state that the optimisers share. Vectors are flat, three per atom."""

from typing import NamedTuple

import numpy as np
from ase.data import covalent_radii

from storehouse.energy.preconditioner import empty_factor
from storehouse.geometry.structures import Structure
from storehouse.threads import compiled

MEMORY = 20  # steps that L-BFGS remembers
MOST_PRECONDITIONED = 300  # atoms; the cost grows with their cube

_PROGRESS = np.dtype(
    [
        ("energy", "f8"),
        ("first_energy", "f8"),
        ("radius", "f8"),  # the longest move allowed next
        ("compliance", "f8"),  # the inverse stiffness along unexplored directions
        ("log_compliances", "f8"),  # summed over the steps
        ("share", "f8"),  # of the proposed move that was tried
        ("time_step", "f8"),
        ("mixing", "f8"),
        ("calls", "i8"),
        ("steps", "i8"),  # moves that were kept
        ("remembered", "i8"),  # L-BFGS: secants so far; FIRE: steps since it last went uphill
        ("converged", "i8"),
    ]
)


class Rule(NamedTuple):
    """How to relax, and when to stop."""

    fmax: float = 0.05  # eV/Å on any free atom
    max_steps: int = 300
    longest_move: float = 0.2  # Å, of one atom in one step
    stiffness: float = 70.0  # eV/Å², until a step has measured it
    fire: bool = False  # in place of L-BFGS
    precondition: bool = False  # with a spring on each bond; only for structures without a cell

    def __str__(self) -> str:
        return f"forces under {self.fmax:g} eV/Å within {self.max_steps} steps"


class Descent(NamedTuple):
    progress: np.ndarray  # one record
    positions: np.ndarray  # the last that were kept, to which `forces` belong
    forces: np.ndarray
    trial: np.ndarray  # where the model is asked next; its answer goes into `trial_forces`
    trial_forces: np.ndarray
    first_forces: np.ndarray
    free: np.ndarray  # 1 or 0
    direction: np.ndarray  # FIRE's velocity
    scratch: np.ndarray
    moves: np.ndarray  # (MEMORY, 3 atoms), a ring
    drops: np.ndarray  # the same for the forces' changes
    weights: np.ndarray  # (2, MEMORY): 1 / (move · drop), and room for the recursion
    radii: np.ndarray  # (atoms,)
    factor: np.ndarray  # the preconditioner's; empty without one
    factored_at: np.ndarray


def init(structure: Structure, rule: Rule) -> Descent:
    size = 3 * len(structure)
    vectors, history = np.zeros((9, size)), np.empty((2, 0 if rule.fire else MEMORY, size))
    vectors[0] = vectors[2] = structure.positions.ravel()
    vectors[5] = np.repeat(~structure.fixed, 3)
    factored = size * (rule.precondition and len(structure) <= MOST_PRECONDITIONED)
    rest = np.zeros((2, MEMORY)), covalent_radii[structure.numbers], empty_factor(factored), vectors[8]
    return Descent._make((np.zeros(1, _PROGRESS), *vectors[:8], *history, *rest))


@compiled
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled
def add_scaled(target: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] += factor * vector[i]


@compiled
def assign(target: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = factor * vector[i]


@compiled
def longest(vector: np.ndarray, free: np.ndarray) -> float:
    """The largest length on a free atom."""
    most = 0.0
    for i in range(0, len(vector), 3):
        most = max(most, free[i] * (vector[i] ** 2 + vector[i + 1] ** 2 + vector[i + 2] ** 2))
    return np.sqrt(most)


@compiled
def keep_trial(state: Descent, energy: float) -> None:
    state.progress[0].energy = energy
    for i in range(len(state.trial)):
        state.positions[i], state.forces[i] = state.trial[i], state.trial_forces[i]


@compiled
def try_move(state: Descent, factor: float) -> None:
    """Set the trial along `direction`. Fixed atoms are skipped: adding a zero would turn -0.0 into 0.0."""
    for i in range(len(state.trial)):
        if state.free[i]:
            state.trial[i] = state.positions[i] + factor * state.direction[i]
