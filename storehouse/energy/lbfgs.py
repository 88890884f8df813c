"""L-BFGS at one force call a step: a trust radius replaces the line search."""

import numpy as np

from storehouse.energy.descent import MEMORY, Descent, Rule, add_scaled, assign, dot, keep_trial, longest, try_move
from storehouse.energy.preconditioner import factorise, solve
from storehouse.threads import compiled

# eV. Single precision, and forces that are not the energy's gradient, give small rises on the way down.
TOLERATED_RISE = 0.01
LEAST_CURVATURE = 0.2  # as a share of the curvature that the step assumed
FLAT = 1e-100  # eV: a curvature that says nothing
STALE = 0.6  # longest moves that an atom may go before the preconditioner is built anew


@compiled
def learn(state: Descent, rule: Rule, energy: float, is_finite: bool) -> None:
    """Judge the trial. One that went uphill is undone, but its curvature is kept."""
    progress = state.progress[0]
    length = progress.share * longest(state.direction, state.free)
    if is_finite:
        _remember(state)
    if is_finite and energy <= progress.energy + TOLERATED_RISE:
        keep_trial(state, energy)
        progress.steps += 1
        progress.radius = min(2 * progress.radius, rule.longest_move)
    else:
        progress.radius = length / 2


@compiled
def _remember(state: Descent) -> None:
    progress = state.progress[0]
    slot = progress.remembered % MEMORY
    move, drop = state.moves[slot], state.drops[slot]
    assign(move, progress.share, state.direction)
    for i in range(len(drop)):
        drop[i] = (state.forces[i] - state.trial_forces[i]) * state.free[i]
    # Powell's damping keeps the Hessian positive where the surface is flat or concave.
    found, expected = dot(move, drop), progress.share * dot(move, state.forces)
    if found < LEAST_CURVATURE * expected:
        blend = (LEAST_CURVATURE * expected - found) / (expected - found)
        for i in range(len(drop)):
            drop[i] += blend * (progress.share * state.forces[i] * state.free[i] - drop[i])
    curvature = dot(move, drop)
    state.weights[0, slot] = 1 / curvature if curvature > FLAT else 0.0
    progress.remembered += 1
    if curvature > FLAT:
        assign(state.scratch, 1.0, drop)
        solve(state.factor, state.scratch)
        progress.compliance = curvature / dot(drop, state.scratch)
    progress.log_compliances += np.log(progress.compliance)


@compiled
def propose(state: Descent, rule: Rule) -> None:
    """The two-loop recursion."""
    progress, direction, weights = state.progress[0], state.direction, state.weights
    if len(state.factor):
        add_scaled(state.factored_at, -1.0, state.positions)
        if progress.calls == 1 or longest(state.factored_at, state.free) > STALE * rule.longest_move:
            factorise(state.positions, state.radii, state.factor)
            state.factored_at[:] = 0
        add_scaled(state.factored_at, 1.0, state.positions)

    for i in range(len(direction)):
        direction[i] = state.forces[i] * state.free[i]
    oldest = max(0, progress.remembered - MEMORY)
    for number in range(progress.remembered - 1, oldest - 1, -1):
        slot = number % MEMORY
        weights[1, slot] = weights[0, slot] * dot(state.moves[slot], direction)
        add_scaled(direction, -weights[1, slot], state.drops[slot])
    solve(state.factor, direction)
    for i in range(len(direction)):
        direction[i] *= progress.compliance * state.free[i]
    for number in range(oldest, progress.remembered):
        slot = number % MEMORY
        add_scaled(
            direction, weights[1, slot] - weights[0, slot] * dot(state.drops[slot], direction), state.moves[slot]
        )

    progress.share = np.minimum(1.0, progress.radius / longest(direction, state.free))
    try_move(state, progress.share)
