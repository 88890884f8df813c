"""Guided adaptive diffusion as published (J. Chem. Inf. Model., doi 10.1021/acs.jcim.6c00843).

Each generation, a new perceptron on raw coordinates is trained on a buffer of relaxed clusters and sampled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from storehouse.energy.descent import Rule
from storehouse.energy.interface import EnergyModel
from storehouse.evolver.moves import random_seed
from storehouse.evolver.search import Individual, Proposal, Search
from storehouse.geometry.clusters import System

RULE = Rule(fmax=1e-3, max_steps=3000, fire=True)
WIDTH, LAYERS = 96, 8
BUFFER = 1000
FIRST_SPREAD = 1.5  # of the first generation about its founder
CROSSOVER = 0.125  # share of a generation
MUTATION = 0.05  # share of the diffusion time to which a crossover's child is noised
# The paper gives no values for the rest.
BATCH = 64
NEAREST_IGNORED = 10  # by novelty
PENALTY = 1e-6  # on the selection weight of an unphysical structure
CLOSEST = 0.9  # bonds; nearer atoms count as overlapping
GUIDANCE_STEP, REGULARISATION, POWER = 0.1, 0.01, 2


@dataclass(frozen=True)
class PaperSettings:
    population: int
    radii: Sequence[float] | None  # of the ellipsoid that guidance confines atoms to; None for no guidance
    pressure: float = 20.0  # beta
    timesteps: int = 5000
    training_steps: int = 1000


def violation(points: Tensor, closest: Tensor, radii: Tensor) -> Tensor:
    """(clusters,) for points (clusters, atoms, 3): squared overlaps, and how far atoms lie outside the ellipsoid."""
    distances = torch.cdist(points, points, compute_mode="donot_use_mm_for_euclid_dist")
    overlap = (closest - distances).clamp(min=0).triu(1).square().sum((1, 2))
    outside = ((points / radii).norm(dim=2) - 1).clamp(min=0) * radii.mean()
    return overlap + outside.pow(POWER).sum(1)


def novelty(coordinates: np.ndarray) -> np.ndarray:
    """The logarithm of each row's mean distance to the others, without its nearest."""
    rows = torch.as_tensor(coordinates)
    distances = np.sort(torch.cdist(rows, rows).numpy(), axis=1)
    return np.log(distances[:, min(NEAREST_IGNORED + 1, len(distances) - 1) :].mean(axis=1) + 1e-9)


def roulette(energies: np.ndarray, is_unphysical: np.ndarray, pressure: float) -> np.ndarray:
    """Chances that follow exp(beta f), with the fitness f scaled from 0 to 1 over the buffer."""
    sound = energies if is_unphysical.all() else energies[~is_unphysical]
    fitness = np.where(is_unphysical, 0, (sound.max() - energies) / (np.ptp(sound) + 1e-12))
    weights = np.exp(pressure * (fitness - fitness.max())) * np.where(is_unphysical, PENALTY, 1)
    return weights / weights.sum()


class Diffusion:
    """One generation's model. Coordinates are flat, and divided by `spread`."""

    def __init__(self, system: System, settings: PaperSettings, spread: float) -> None:
        size, radii = 3 * len(system), torch.tensor(system.radii(), dtype=torch.float32)
        hidden = [part for n in range(LAYERS) for part in (nn.Linear(WIDTH if n else size + 3, WIDTH), nn.ReLU())]
        self.network = nn.Sequential(*hidden, nn.Linear(WIDTH, size))
        self.settings, self.spread, self.closest = settings, spread, CLOSEST * (radii[:, None] + radii)
        self.signal = torch.linspace(1, 1e-3, settings.timesteps + 1)  # A at each time

    def noised(self, clean: Tensor, times: Tensor, noise: Tensor) -> Tensor:
        return self.signal[times, None].sqrt() * clean + (1 - self.signal[times, None]).sqrt() * noise

    def predict(self, noisy: Tensor, times: Tensor, traits: Tensor) -> tuple[Tensor, Tensor]:
        """The noise, and the clean structure that it implies."""
        noise = self.network(torch.cat([noisy, times[:, None] / self.settings.timesteps, traits], 1))
        signal = self.signal[times, None]
        return noise, ((noisy - (1 - signal).sqrt() * noise) / signal.sqrt()).clamp(-4, 4)

    def violation(self, clean: Tensor) -> Tensor:
        points = (clean * self.spread).view(len(clean), -1, 3)
        return violation(points, self.closest, torch.tensor(self.settings.radii, dtype=torch.float32))

    def guided(self, clean: Tensor) -> Tensor:
        if self.settings.radii is None:
            return clean
        with torch.enable_grad():
            clean = clean.detach().requires_grad_()
            (slope,) = torch.autograd.grad(self.violation(clean).sum(), clean)
        return clean.detach() - GUIDANCE_STEP * slope / self.spread**2

    def fit(self, clean: Tensor, traits: Tensor, chances: Tensor) -> None:
        optimiser = torch.optim.Adam(self.network.parameters(), lr=1e-2, weight_decay=1e-5, fused=True)
        for rows in torch.multinomial(chances, self.settings.training_steps * BATCH, replacement=True).view(-1, BATCH):
            times, noise = torch.randint(1, self.settings.timesteps + 1, (BATCH,)), torch.randn(BATCH, clean.shape[1])
            found, estimate = self.predict(self.noised(clean[rows], times, noise), times, traits[rows])
            loss = (found - noise).square().sum(1).mean()
            if self.settings.radii is not None:
                loss = loss + REGULARISATION * self.violation(estimate).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    @torch.no_grad()
    def reverse(self, noisy: Tensor, time: int, traits: Tensor) -> Tensor:
        for now in range(time, 0, -1):
            clean = self.guided(self.predict(noisy, torch.full((len(noisy),), now), traits)[1])
            signal, earlier = self.signal[now].item(), self.signal[now - 1].item()
            added = 1 - signal / earlier
            noisy = (earlier**0.5 * added * clean + (1 - added) ** 0.5 * (1 - earlier) * noisy) / (1 - signal)
            noisy += added**0.5 * (now > 1) * torch.randn_like(noisy)
        return noisy


class PaperSearch(Search):
    def __init__(
        self, system: System, model: EnergyModel, seed: int, floor: float | None, settings: PaperSettings
    ) -> None:
        super().__init__(system, model, seed, floor)
        self.settings = settings
        self.founder = random_seed(system.radii(), np.random.default_rng([seed, 2]))
        self.buffer = {
            "coordinates": np.empty((0, self.founder.size)),
            "energy": np.empty(0),
            "unphysical": np.empty(0, dtype=bool),
            "number": np.empty(0, dtype=np.int64),
        }

    def _rule(self) -> Rule:
        return RULE

    def _propose(self) -> list[Proposal]:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(int(np.random.default_rng([self.seed, 0, self.generation]).integers(2**63)))
            return self._breed() if len(self.buffer["energy"]) > 1 else self._scatter()

    def _scatter(self) -> list[Proposal]:
        model = Diffusion(self.system, self.settings, 1.0)
        points = torch.tensor(self.founder.ravel(), dtype=torch.float32)
        points = points + FIRST_SPREAD * torch.randn(self.settings.population, len(points))
        for _ in range(100):
            points = model.guided(points)
        return [Proposal(row.double().numpy().reshape(-1, 3), "random") for row in points]

    def _breed(self) -> list[Proposal]:
        kept = np.lexsort((self.buffer["energy"], self.buffer["unphysical"]))[:BUFFER]
        buffer = self.buffer = {name: values[kept] for name, values in self.buffer.items()}
        coordinates = buffer["coordinates"]
        span = np.linalg.norm(self.founder[:, None] - self.founder, axis=2).max()
        is_compact = np.linalg.norm(coordinates.reshape(len(kept), -1, 3), axis=2).max(axis=1) <= span
        novel = novelty(coordinates)
        traits = torch.tensor(np.column_stack([is_compact, (novel - novel.mean()) / (novel.std() + 1e-9)])).float()
        chances = torch.tensor(roulette(buffer["energy"], buffer["unphysical"], self.settings.pressure))
        model = Diffusion(self.system, self.settings, float(np.sqrt(chances.numpy() @ coordinates.var(axis=1))))
        clean = torch.tensor(coordinates / model.spread, dtype=torch.float32)
        model.fit(clean, traits, chances)

        # Ask for compact structures, each as novel as the more novel of two fit ones.
        count, crossed = self.settings.population, max(1, round(CROSSOVER * self.settings.population))
        pairs = torch.multinomial(chances, 2 * count, replacement=True).view(count, 2)
        wanted = torch.stack([torch.ones(count), traits[pairs, 1].amax(1)], 1)
        from_first = (torch.rand(crossed, len(self.system)) < 0.5).repeat_interleave(3, 1)
        children = torch.where(from_first, clean[pairs[:crossed, 0]], clean[pairs[:crossed, 1]])
        time = max(1, round(MUTATION * self.settings.timesteps))
        mutated = model.noised(children, torch.full((crossed,), time), torch.randn_like(children))
        samples = (
            model.reverse(mutated, time, wanted[:crossed]),
            model.reverse(torch.randn(count - crossed, clean.shape[1]), self.settings.timesteps, wanted[crossed:]),
        )
        positions = (torch.cat(samples).double().numpy() * model.spread).reshape(count, -1, 3)
        parents = buffer["number"][pairs[:crossed].numpy()].tolist()
        return [Proposal(points, "crossover", pair) for points, pair in zip(positions, parents, strict=False)] + [
            Proposal(points, "diffusion") for points in positions[crossed:]
        ]

    def _absorb(self, individuals: Sequence[Individual]) -> None:
        rows = [
            (
                each.outcome.structure.positions.ravel(),
                each.outcome.energy,
                any(verdict.check in ("collision", "unphysical") for verdict in each.outcome.verdicts),
                each.number,
            )
            for each in individuals
            if np.isfinite(each.outcome.energy)
        ]
        for name, values in zip(self.buffer, zip(*rows, strict=True), strict=False):
            self.buffer[name] = np.concatenate([self.buffer[name], values])

    def _state(self) -> dict[str, Any]:
        return dict(self.buffer)

    def _restore(self, state: dict[str, Any]) -> None:
        self.buffer = {name: state[name] for name in self.buffer}
