"""Relax many structures at once, with their cells and fixed atoms held."""

from typing import NamedTuple

import numpy as np

from storehouse.energy import lbfgs
from storehouse.energy.interface import EnergyModel, Prediction
from storehouse.errors import InputError
from storehouse.geometry.structures import Batch

STALLED = 1e-7  # Å: a structure in which no longer move goes downhill is given up


class Relaxation(NamedTuple):
    positions: np.ndarray  # (atoms, 3)
    energies: np.ndarray  # (structures,) at `positions`; not finite only where the start's is not
    forces: np.ndarray  # (atoms, 3) at `positions`, on fixed atoms too
    steps: np.ndarray  # (structures,) moves that were kept
    force_calls: np.ndarray  # (structures,) the start's, and one for each move tried
    converged: np.ndarray  # (structures,) bool


def relax(model: EnergyModel, batch: Batch, fmax: float = 0.05, max_steps: int = 300) -> Relaxation:
    """Try up to `max_steps` moves, until no free atom feels `fmax` eV/Å or more."""
    if not fmax > 0 or max_steps < 0:
        raise InputError(f"fmax must be positive and max_steps at least 0, not {fmax} and {max_steps}.")
    result = Relaxation(
        positions=np.empty(batch.positions.shape),
        energies=np.empty(len(batch)),
        forces=np.empty(batch.positions.shape),
        steps=np.empty(len(batch), dtype=int),
        force_calls=np.empty(len(batch), dtype=int),
        converged=np.empty(len(batch), dtype=bool),
    )
    state, active = lbfgs.init(model, batch), np.arange(len(batch))
    for tried in range(max_steps + 1):
        finite = lbfgs.is_finite(state.batch, Prediction(state.energies, state.forces))
        largest_forces = lbfgs.longest(state.batch, lbfgs.on_free_atoms(state.batch, state.forces))
        converged = finite & (largest_forces < fmax)
        done = converged | ~finite | (state.radii < STALLED) | (tried == max_steps)
        if done.any():
            finished, structures = state.take(np.flatnonzero(done)), active[done]
            atoms = batch.atoms_of(structures)
            result.positions[atoms], result.forces[atoms] = finished.batch.positions, finished.forces
            result.energies[structures], result.steps[structures] = finished.energies, finished.steps
            result.force_calls[structures], result.converged[structures] = tried + 1, converged[done]
            state, active = state.take(np.flatnonzero(~done)), active[~done]
        if not len(active):
            break
        state = lbfgs.step(model, state)
    return result
