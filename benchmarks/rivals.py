"""Other people's global optimisers, on the same kernels. Each returns its force calls and whether it succeeded."""

from contextlib import suppress

import numpy as np
from scipy.optimize import basinhopping

from storehouse.energy.descent import Rule
from storehouse.energy.loading import load_energy_model
from storehouse.energy.relax import relax
from storehouse.evolver.moves import random_seed
from storehouse.geometry.clusters import System
from storehouse.geometry.structures import Batch

NEAR = 1e-3  # of the goal. SciPy's relaxation need not be as tight as ours.


class _Over(Exception):
    pass


class _Landscape:
    def __init__(self, name: str, goal: float, cap: int) -> None:
        self.system, self.goal, self.cap = System.named(name), goal, cap
        self.model = load_energy_model("lj" if self.system.is_reduced else "gupta")
        self.bond, self.depth = 2 * self.system.radii().mean(), 1.0 if self.system.is_reduced else 0.25
        self.calls, self.lowest = 0, np.inf

    def batch(self, rows: np.ndarray) -> Batch:
        return Batch.of([self.system.at(row.reshape(-1, 3)) for row in rows])

    def count(self, calls: int, energy: float) -> None:
        self.calls, self.lowest = self.calls + calls, min(self.lowest, energy)
        if self.calls >= self.cap or self.lowest < self.goal + NEAR:
            raise _Over

    def energy_and_gradient(self, flat: np.ndarray) -> tuple[float, np.ndarray]:
        energies, forces = self.model.evaluate(self.batch(flat[None]))
        self.count(1, energies[0])
        return energies[0], -forces.ravel()

    @property
    def outcome(self) -> tuple[int, bool]:
        return self.calls, self.lowest < self.goal + NEAR


def basin_hopping(name: str, goal: float, seed: int, cap: int) -> tuple[int, bool]:
    """With the usual settings for Lennard-Jones clusters: a temperature of 0.8 and steps of 0.36."""
    landscape, rng = _Landscape(name, goal, cap), np.random.default_rng(seed)
    with suppress(_Over):
        basinhopping(
            landscape.energy_and_gradient,
            random_seed(landscape.system.radii(), rng).ravel(),
            niter=cap,
            T=0.8 * landscape.depth,
            stepsize=0.32 * landscape.bond,
            minimizer_kwargs={"method": "L-BFGS-B", "jac": True, "options": {"gtol": 1e-2 * landscape.depth}},
            rng=rng,
        )
    return landscape.outcome


def cma_es(name: str, goal: float, seed: int, cap: int) -> tuple[int, bool]:
    """As in the paper: 64 individuals and a first step of 0.3, with the last generation relaxed."""
    import cma

    landscape, rng = _Landscape(name, goal, cap), np.random.default_rng(seed)
    start = random_seed(landscape.system.radii(), rng).ravel()
    strategy = cma.CMAEvolutionStrategy(start, 0.27 * landscape.bond, {"popsize": 64, "seed": seed, "verbose": -9})
    with suppress(_Over):
        while landscape.calls < 0.9 * cap and not strategy.stop():
            energies = landscape.model.evaluate(landscape.batch(population := strategy.ask())).energies
            landscape.count(len(energies), energies.min())
            strategy.tell(population, energies.tolist())
        for row in population:
            result = relax(landscape.model, landscape.batch([row]), Rule(1e-3, 1000))
            landscape.count(int(result.force_calls[0]), result.energies[0])
    return landscape.outcome
