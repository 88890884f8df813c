"""FIRE (Bitzek et al., Phys. Rev. Lett. 97, 170201), with ASE's constants."""

import numpy as np

from storehouse.energy.descent import Descent, Rule, add_scaled, assign, dot, keep_trial, try_move
from storehouse.threads import compiled

FIRST_TIME_STEP, LONGEST_TIME_STEP = 0.1, 1.0
FIRST_MIXING = 0.1
SPEED_UP, UNMIXING = 1.1, 0.99
PATIENCE = 5  # steps downhill before it speeds up


@compiled
def learn(state: Descent, energy: float, is_finite: bool) -> None:
    if is_finite:
        keep_trial(state, energy)
        state.progress[0].steps += 1
    else:
        state.progress[0].radius = 0.0


@compiled
def propose(state: Descent, rule: Rule) -> None:
    progress, velocity, forces = state.progress[0], state.direction, state.scratch
    for i in range(len(forces)):
        forces[i] = state.forces[i] * state.free[i]
    if progress.calls == 1:
        progress.time_step, progress.mixing = FIRST_TIME_STEP, FIRST_MIXING
    elif dot(forces, velocity) > 0:
        towards = progress.mixing * np.sqrt(dot(velocity, velocity) / dot(forces, forces))
        assign(velocity, 1 - progress.mixing, velocity)
        add_scaled(velocity, towards, forces)
        if progress.remembered > PATIENCE:
            progress.time_step = min(SPEED_UP * progress.time_step, LONGEST_TIME_STEP)
            progress.mixing *= UNMIXING
        progress.remembered += 1
    else:
        velocity[:] = 0
        progress.time_step, progress.mixing, progress.remembered = progress.time_step / 2, FIRST_MIXING, 0
    add_scaled(velocity, progress.time_step, forces)
    try_move(state, min(progress.time_step, rule.longest_move / np.sqrt(dot(velocity, velocity))))
