"""The minima that a run breeds from: its lowest, and the best few of every kind of structure."""

import numpy as np

from storehouse.evolver.search import Individual
from storehouse.geometry.clusters import System
from storehouse.geometry.superposition import SAME, SAME_ENERGY, Outline, misfit, outline_of, shortlist

SIZE = 400
KEPT_PER_NICHE = 8
# In the run's unit of energy.
COST_PER_USE = 0.08
COST_OF_STAGNATION = 1.0  # per e-fold of a niche's uses since it last improved
CHANCE = 0.3
LOOKS_KNOWN = 0.012  # bonds

_SHAPES = ("compact", "cage", "planar")


class Pool:
    """`members` has one array per property, with a row per member."""

    def __init__(self, system: System) -> None:
        self.system, atoms = system, len(system)
        shapes = {"positions": (atoms, 3), "outline": (atoms, 3), "radii": (atoms,), "energy": ()}
        self.members = {name: np.zeros((SIZE, *shape)) for name, shape in shapes.items()}
        self.members |= {name: np.zeros(SIZE, dtype=np.int64) for name in ("number", "niche", "uses", "stagnation")}
        self.count = 0

    def __getitem__(self, name: str) -> np.ndarray:
        return self.members[name][: self.count]

    def offer(self, individual: Individual) -> tuple[int, bool] | None:
        """If it is new and worth keeping: how many members are lower, and whether it leads its niche."""
        outcome, energies = individual.outcome, self["energy"]
        niche = len(_SHAPES) * round(np.sqrt(outcome.survey.fivefold)) + _SHAPES.index(outcome.survey.shape)
        peers, slot = self["niche"] == niche, self.count
        leads = not peers.any() or outcome.energy < energies[peers].min()
        if self.count == SIZE:
            is_crowded = np.bincount(self["niche"])[self["niche"]] > KEPT_PER_NICHE
            slot = int(np.argmax(np.where(is_crowded if is_crowded.any() else True, energies, -np.inf)))
            if outcome.energy > energies[slot] and not leads:
                return None
        outline = outline_of(self.system, outcome.structure, outcome.survey)
        close = np.flatnonzero(np.abs(energies - outcome.energy) < SAME_ENERGY)
        for member in shortlist(outline.radii, self["radii"], close, SAME * outline.bond):
            if misfit(outline, self["outline"][member], SAME) < np.inf:
                return None

        rank = int((energies < outcome.energy).sum())
        if leads:
            self["stagnation"][peers] = 0
        row = {
            "positions": outcome.structure.positions,
            "outline": outline.points,
            "radii": outline.radii,
            "energy": outcome.energy,
            "number": individual.number,
            "niche": niche,
            "uses": 0,
            "stagnation": self["stagnation"][peers].max(initial=0),
        }
        for name, value in row.items():
            self.members[name][slot] = value
        self.count = max(self.count, slot + 1)
        return rank, leads

    def choose(self, unit: float, rng: np.random.Generator) -> int:
        """A parent: low in energy, little used, and of a kind that still improves."""
        costs = self["energy"] / unit + COST_PER_USE * self["uses"] + COST_OF_STAGNATION * np.log1p(self["stagnation"])
        member = int(np.argmin(costs - CHANCE * rng.gumbel(size=self.count)))
        self["uses"][member] += 1
        self["stagnation"][self["niche"] == self["niche"][member]] += 1
        return member

    def looks_known(self, positions: np.ndarray, bond: float) -> bool:
        """A quick guess, for a structure that is not yet relaxed."""
        outline = Outline.of(self.system.numbers, positions, bond)
        return len(shortlist(outline.radii, self["radii"], np.arange(self.count), LOOKS_KNOWN * outline.bond)) > 0
