"""The default search: a mix of operators, each with a share of the force calls that follows its yield."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from storehouse.energy.descent import Rule
from storehouse.energy.interface import EnergyModel
from storehouse.errors import InputError
from storehouse.evolver import moves
from storehouse.evolver.denoiser import Denoiser, Example, Lessons
from storehouse.evolver.pool import Pool
from storehouse.evolver.scale import Scale
from storehouse.evolver.search import Individual, Proposal, Search, cluster_rule, unpack
from storehouse.geometry.clusters import System, survey
from storehouse.threads import in_threads

GENERATION = 8  # individuals
CANDIDATES = 3  # that the denoiser draws for one proposal
SWAPS_TRIED = 20  # by the denoiser, on each proposal of mixed composition
EVEN_SHARE = 0.4  # of the force calls, spread over all operators whatever their yield
FORGETTING = 0.995  # per individual
FIRST_SEEDS = ["symmetric", "planar", "symmetric", "cage", "symmetric", "random"]
STORED = "stored"


class Operator(NamedTuple):
    move: Callable[..., np.ndarray]
    needs_parent: bool = False
    levels: tuple[float, float] | None = None  # the range of noise levels that the denoiser starts from
    steps: int = 0


OPERATORS = {
    "random": Operator(moves.random_seed),
    "symmetric": Operator(moves.symmetric_seed),
    "planar": Operator(moves.planar_seed),
    "cage": Operator(moves.cage_seed),
    "surface": Operator(moves.move_surface, True),
    "noise": Operator(moves.add_noise, True),
    "swap": Operator(moves.swap, True),
    "diffusion": Operator(moves.symmetric_noise, False, (0.2, 0.45), 400),
    "denoised-parent": Operator(moves.add_noise, True, (0.15, 0.35), 400),
    "denoised-symmetric": Operator(moves.symmetric_seed, False, (0.02, 0.15), 30),
    "denoised-surface": Operator(moves.move_surface, True, (0.0, 0.0)),
    "denoised-swap": Operator(moves.swap, True, (0.0, 0.0)),
}


def checked_operators(names: Sequence[str] | None, system: System) -> list[str]:
    if unknown := sorted(set(names or ()) - OPERATORS.keys()):
        raise InputError(f"There is no operator {unknown[0]!r}. Choose from: {', '.join(OPERATORS)}.")
    chosen = [name for name in OPERATORS if name in (names or OPERATORS) and (system.is_mixed or "swap" not in name)]
    if not chosen:
        raise InputError(f"{system.name} has one element, so there is nothing to swap.")
    return chosen


class AdaptiveSearch(Search):
    def __init__(
        self, system: System, model: EnergyModel, seed: int, floor: float | None, operators: Sequence[str]
    ) -> None:
        super().__init__(system, model, seed, floor)
        self.operators, self.pool = list(operators), Pool(system)
        self.scale: Scale | None = None  # measured on the first minima
        self.denoiser: Denoiser | None = None
        self.lessons: Lessons | None = None
        self.founders: list[Proposal] = []
        self.tallies = np.zeros((3, len(operators)))  # individuals, force calls and reward, slowly forgotten
        self.measures: list[list[float]] = []  # stretch and stiffness
        self.examples: list[Example] = []  # of the present generation

    def inherit(self, saved: bytes | None, founders: Sequence[tuple[int, np.ndarray]]) -> None:
        """Start from what another run's denoiser learned, and from stored structures (id, positions)."""
        if saved and "products" in (state := unpack(saved)):
            # Scaled down, so that this run's own examples soon count for as much.
            self.lessons = Lessons(state["stretch"], state["products"] * min(1, 100 / max(state["counts"][1], 1)))
        radii, rng = self.system.radii(), np.random.default_rng([self.seed, 2])
        for structure_id, points in founders:
            own = radii if len(points) == len(radii) else np.full(len(points), radii.mean())
            points = (points - points.mean(axis=0)) / survey(points, own).stretch
            positions = points if len(points) == len(radii) else moves.resized(points, radii, rng)
            self.founders.append(Proposal(positions, STORED, founder=structure_id))

    def _rule(self) -> Rule:
        return cluster_rule(self.system, self.model, self.scale)

    def _propose(self) -> list[Proposal]:
        self._learn()
        rng = np.random.default_rng([self.seed, 0, self.generation])
        names = self._draw_operators(rng) if self.scale else self._first_operators()
        plans = [
            (
                name,
                self.pool.choose(self.scale.energy, rng) if self.scale and OPERATORS[name].needs_parent else None,
                number,
            )
            for number, name in enumerate(names, start=self.born)
        ]
        founders, self.founders = self.founders, []
        return founders + in_threads(lambda plan: self._make(*plan), plans)

    def _first_operators(self) -> list[str]:
        """Until there is a minimum, only seeds can be made."""
        seeds = [name for name in FIRST_SEEDS if name in self.operators] or ["random"]
        return seeds * (len(FIRST_SEEDS) // len(seeds))

    def _draw_operators(self, rng: np.random.Generator) -> list[str]:
        usable = np.array(
            [not OPERATORS[n].levels or bool(self.denoiser and self.denoiser.is_ready) for n in self.operators]
        )
        if not usable.any():
            return self._first_operators()
        tries, calls, rewards = self.tallies
        # Each operator starts as if it had had one average try.
        cost, reward = (calls.sum() + 30) / (tries.sum() + 1), (rewards.sum() + 0.1) / (tries.sum() + 1)
        yields = usable * (rewards + reward) / (calls + cost)
        shares = EVEN_SHARE * usable / usable.sum() + (1 - EVEN_SHARE) * yields / yields.sum()
        chances = shares * (tries + 0.2) / (calls + 0.2 * cost)
        return [self.operators[index] for index in rng.choice(len(chances), GENERATION, p=chances / chances.sum())]

    def _make(self, name: str, member: int | None, number: int) -> Proposal:
        operator, rng = OPERATORS[name], np.random.default_rng([self.seed, 1, number])
        radii = self.system.radii() * (self.scale.stretch if self.scale else 1)
        bond = 2 * radii.mean()
        given = [self.system.numbers if operator.move is moves.swap else radii, rng]
        if member is not None:
            given.insert(0, self.pool["positions"][member])

        def preference(candidate: tuple[np.ndarray, float]) -> tuple[bool, float]:
            return self.pool.looks_known(candidate[0], bond), candidate[1]

        if operator.levels and self.denoiser:
            drawn = [
                self.denoiser.denoise(operator.move(*given), rng.uniform(*operator.levels), operator.steps, rng)
                for _ in range(CANDIDATES)
            ]
            best = min(drawn, key=preference)
            for _ in range(SWAPS_TRIED if self.system.is_mixed else 0):
                swapped = self.denoiser.settle(moves.swap(best[0], self.system.numbers, rng), rng)
                best = min(best, swapped, key=preference)
            positions = self.denoiser.settle(best[0], rng)[0]  # a second chance to fall off a saddle
            if moves.looks_symmetric(positions, bond):
                positions = moves.shaken(positions, bond, rng)  # the model may see a saddle where the denoiser does not
        else:
            positions = moves.shaken(operator.move(*given), bond, rng)
        parents = [] if member is None else [int(self.pool["number"][member])]
        return Proposal(positions - positions.mean(axis=0), name, parents)

    def _absorb(self, individuals: Sequence[Individual]) -> None:
        for individual in individuals:
            outcome, name = individual.outcome, individual.proposal.operator
            placed = self.pool.offer(individual) if outcome.is_minimum else None
            self.tallies *= FORGETTING
            if name in self.operators:
                reward = self._reward(*placed) if placed else 0.0
                self.tallies[:, self.operators.index(name)] += 1, outcome.force_calls, reward
            if outcome.is_minimum:
                if not self.scale and outcome.force_calls > 2:
                    self.measures.append([outcome.survey.stretch, individual.stiffness])
                fitness = 1 / (1 + (placed[0] if placed else self.pool.count) / 50)
                self.examples += [
                    Example(individual.proposal.positions, individual.first_energy, individual.first_forces, 1.0),
                    Example(outcome.structure.positions, outcome.energy, outcome.forces, fitness),
                ]

    def _reward(self, rank: int, leads: bool) -> float:
        """A high rank counts only as far as there were others to beat."""
        beaten = max(self.pool.count - 1 - rank, 0)  # a full pool does not grow
        return (1 / (1 + rank / 8) + 0.3 * leads) * beaten / (beaten + 20)

    def _learn(self) -> None:
        if self.measures and not self.scale:
            stretch, stiffness = np.median(self.measures, axis=0).tolist()
            self._set_scale(Scale(stretch, float(2 * self.system.radii().mean() * stretch), stiffness))
        if self.denoiser:
            self.denoiser.learn(self.examples)
        self.examples = []

    def _set_scale(self, scale: Scale) -> None:
        self.scale = scale
        if any(OPERATORS[name].levels for name in self.operators):
            self.lessons = self.lessons or Lessons.none(self.system, scale.stretch)
            self.denoiser = Denoiser(self.system, scale, self.lessons)

    def _state(self) -> dict[str, Any]:
        state = {"scale": self.scale, "tallies": self.tallies, "measures": self.measures}
        state |= {f"pool/{name}": self.pool[name] for name in self.pool.members}
        state |= {f"examples/{name}": np.array([getattr(e, name) for e in self.examples]) for name in Example._fields}
        return state | (vars(self.lessons) if self.lessons else {})

    def _restore(self, state: dict[str, Any]) -> None:
        self.tallies, self.measures = state["tallies"], state["measures"]
        self.pool.count = len(state["pool/energy"])
        for name in self.pool.members:
            self.pool[name][:] = state[f"pool/{name}"]
        self.examples = list(map(Example, *(state[f"examples/{name}"] for name in Example._fields)))
        if "products" in state:
            self.lessons = Lessons(state["stretch"], state["products"])
        if state["scale"]:
            self._set_scale(Scale(*state["scale"]))
