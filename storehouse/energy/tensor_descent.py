"""The relaxer's steps for a whole batch at once, on its device.

`relax.advance` takes the same steps in compiled loops, which the cluster kernels need and a GPU cannot run; a test
holds the two together. Vectors are (structures, most atoms, 3), and one number per structure is (structures, 1, 1).
"""

from collections import deque
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from storehouse.energy import fire, lbfgs, preconditioner
from storehouse.energy.descent import MEMORY, MOST_PRECONDITIONED, Rule
from storehouse.energy.relax import STALLED, Relaxation
from storehouse.geometry.resident import Resident

Ask = Callable[[Tensor, np.ndarray], tuple[Tensor, Tensor]]  # all positions and who is asked, to energies and forces


def descend(ask: Ask, start: Resident, rule: Rule) -> Relaxation:
    present = torch.arange(int(start.sizes.max()), device=start.device) < start.counts[:, None]
    places = present.nonzero().unbind(1)

    def padded(per_atom: Tensor) -> Tensor:
        return per_atom.new_zeros(*present.shape, *per_atom.shape[1:]).index_put(places, per_atom)

    def evaluate(trial: Tensor, structures: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        energies, flat_forces = ask(trial[places], structures)
        energies, forces = energies[:, None, None], padded(flat_forces)
        return energies, forces, (energies + _dot(forces, forces) + _dot(trial, trial)).isfinite()

    positions, free = padded(start.positions), padded(~start.fixed)[:, :, None]
    energies, forces, is_sound = first = evaluate(positions, np.arange(len(start)))
    is_sprung = rule.precondition and present.shape[1] <= MOST_PRECONDITIONED
    optimiser = (
        _Fire(rule, energies) if rule.fire else _Lbfgs(rule, energies, padded(start.radii) if is_sprung else None)
    )
    steps = torch.zeros_like(energies, dtype=torch.int64)
    calls, rounds = steps + 1, 0
    while True:
        pulls = forces * free
        converged = is_sound & (_longest(pulls) < rule.fmax)
        going = is_sound & ~converged & (optimiser.radius >= STALLED)
        structures = np.flatnonzero(going.cpu().numpy())
        if not len(structures) or rounds == rule.max_steps:
            break
        # Fixed atoms are skipped: adding a zero would turn -0.0 into 0.0.
        trial = torch.where(free & going, positions + optimiser.propose(positions, pulls, free), positions)
        trial_energies, trial_forces, is_finite = evaluate(trial, structures)
        is_level = trial_energies <= energies + lbfgs.TOLERATED_RISE
        kept = optimiser.learn(pulls, trial_forces * free, going, going & is_finite, is_level)
        positions, energies = trial.where(kept, positions), trial_energies.where(kept, energies)
        forces, steps, calls, rounds = trial_forces.where(kept, forces), steps + kept, calls + going, rounds + 1

    per_atom = {"positions": positions, "forces": forces, "first_forces": first[1]}
    per_structure = {"energies": energies, "steps": steps, "force_calls": calls, "converged": converged}
    per_structure |= {"first_energies": first[0], "stiffnesses": optimiser.stiffnesses()}
    return Relaxation(
        **{name: values[places].cpu().numpy() for name, values in per_atom.items()},
        **{name: values.flatten().cpu().numpy() for name, values in per_structure.items()},
    )


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum((1, 2), keepdim=True)


def _longest(vectors: Tensor) -> Tensor:
    return vectors.norm(dim=2, keepdim=True).amax(1, keepdim=True)


class _Lbfgs:
    def __init__(self, rule: Rule, like: Tensor, radii: Tensor | None) -> None:
        self.rule, self.springs = rule, None if radii is None else _Springs(radii)
        self.radius, self.compliance, self.log_compliances, self.remembered = (
            torch.full_like(like, value) for value in (rule.longest_move, 1 / rule.stiffness, 0, 0)
        )
        self.history: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=MEMORY)

    def propose(self, positions: Tensor, pulls: Tensor, free: Tensor) -> Tensor:
        if self.springs:
            self.springs.follow(positions, lbfgs.STALE * self.rule.longest_move)
        direction, shares = pulls, []
        for move, drop, weight in reversed(self.history):
            shares.append(weight * _dot(move, direction))
            direction = direction - shares[-1] * drop
        direction = self._solve(direction) * self.compliance * free
        for move, drop, weight in self.history:
            direction = direction + (shares.pop() - weight * _dot(drop, direction)) * move
        self.share = (self.radius / _longest(direction)).clamp(max=1)
        self.move = self.share * direction
        return self.move

    def learn(self, pulls: Tensor, trial_pulls: Tensor, going: Tensor, is_finite: Tensor, is_level: Tensor) -> Tensor:
        """Returns which trials to keep."""
        move, drop = self.move.where(is_finite, 0), (pulls - trial_pulls).where(is_finite, 0)
        found, expected = _dot(move, drop), self.share * _dot(move, pulls)
        least = lbfgs.LEAST_CURVATURE * expected
        drop = torch.where(found < least, drop.lerp(self.share * pulls, (least - found) / (expected - found)), drop)
        curvature = _dot(move, drop)
        is_curved = curvature > lbfgs.FLAT
        self.history.append((move, drop, torch.where(is_curved, 1 / curvature, 0)))
        self.compliance = torch.where(is_curved, curvature / _dot(drop, self._solve(drop)), self.compliance)
        self.log_compliances += self.compliance.log() * is_finite
        self.remembered += is_finite

        kept = is_finite & is_level
        radius = torch.where(kept, (2 * self.radius).clamp(max=self.rule.longest_move), _longest(self.move) / 2)
        self.radius = radius.where(going, self.radius)
        return kept

    def stiffnesses(self) -> Tensor:
        return (-self.log_compliances / self.remembered.clamp(min=1)).exp()

    def _solve(self, pulls: Tensor) -> Tensor:
        return self.springs.solve(pulls) if self.springs else pulls


class _Springs:
    """The preconditioner. Padding has no radius."""

    def __init__(self, radii: Tensor) -> None:
        count, size = radii.shape
        self.bonds, self.present = radii[:, :, None] + radii[:, None], radii > 0
        self.same = torch.eye(size, dtype=torch.bool, device=radii.device)
        self.is_pair = self.present[:, :, None] & self.present[:, None] & ~self.same
        self.factor, self.built_at = radii.new_zeros(count, 3 * size, 3 * size), radii.new_full((count, size, 3), 1e30)

    def follow(self, positions: Tensor, stale: float) -> None:
        is_stale = _longest(positions - self.built_at) > stale
        self.factor = torch.linalg.cholesky_ex(self._hessians(positions)).L.where(is_stale, self.factor)
        self.built_at = positions.where(is_stale, self.built_at)

    def solve(self, pulls: Tensor) -> Tensor:
        return torch.cholesky_solve(pulls.reshape(len(pulls), -1, 1), self.factor).reshape(pulls.shape)

    def _hessians(self, positions: Tensor) -> Tensor:
        apart = positions[:, :, None] - positions[:, None]
        lengths = apart.norm(dim=3)
        ratios = (lengths / self.bonds).where(self.is_pair, torch.inf)
        typical = ratios.amin(2).where(self.present, 0).sum(1) / self.present.sum(1)
        stretches = ratios / typical[:, None, None]
        springs = (preconditioner.DECAY * (1 - stretches)).exp().clamp(max=preconditioner.STIFFEST)
        along, unit = apart / lengths[..., None], torch.eye(3, dtype=apart.dtype, device=apart.device)
        blocks = springs[..., None, None] * (along[..., None] * along[..., None, :] + preconditioner.SIDEWAYS * unit)
        blocks = blocks.where(((stretches > 0) & (stretches < preconditioner.REACH))[..., None, None], 0)
        own = blocks.sum(2, keepdim=True) + preconditioner.FLOOR * unit
        return torch.where(self.same[..., None, None], own, -blocks).transpose(2, 3).reshape(self.factor.shape)


class _Fire:
    def __init__(self, rule: Rule, like: Tensor) -> None:
        self.rule, self.velocity = rule, torch.zeros_like(like)
        self.radius, self.time_step, self.mixing, self.downhill = (
            torch.full_like(like, value) for value in (rule.longest_move, fire.FIRST_TIME_STEP, fire.FIRST_MIXING, 0)
        )
        self.has_moved = False

    def propose(self, positions: Tensor, pulls: Tensor, free: Tensor) -> Tensor:
        if self.has_moved:
            is_downhill = _dot(pulls, self.velocity) > 0
            is_eager = self.downhill > fire.PATIENCE
            steered = pulls * (_dot(self.velocity, self.velocity) / _dot(pulls, pulls)).sqrt()
            self.velocity = self.velocity.lerp(steered, self.mixing).where(is_downhill, 0)
            faster = (fire.SPEED_UP * self.time_step).clamp(max=fire.LONGEST_TIME_STEP)
            self.time_step = faster.where(is_eager, self.time_step).where(is_downhill, self.time_step / 2)
            self.mixing = (
                (fire.UNMIXING * self.mixing).where(is_eager, self.mixing).where(is_downhill, fire.FIRST_MIXING)
            )
            self.downhill = (self.downhill + 1) * is_downhill
        self.velocity, self.has_moved = self.velocity + self.time_step * pulls, True
        return self.velocity * self.time_step.minimum(
            self.rule.longest_move / _dot(self.velocity, self.velocity).sqrt()
        )

    def learn(self, pulls: Tensor, trial_pulls: Tensor, going: Tensor, is_finite: Tensor, is_level: Tensor) -> Tensor:
        self.radius = self.radius * is_finite
        return is_finite

    def stiffnesses(self) -> Tensor:
        return torch.ones_like(self.radius)
