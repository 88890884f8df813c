"""Fit a site network to published energies, most of which name no site and miss some sites."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from storehouse.models.optimising import descend, one_cycle, optimisers_for
from storehouse.models.settings import SiteRecipe
from storehouse.models.site_energy import Place, SiteNetwork, Sites

UNNAMED = -1
_MOST_LABEL_WEIGHT = 10


class SlabEnergies(NamedTuple):
    places: list[Place]
    energies: dict[str, list[tuple[float, str | None]]]  # by adsorbate: eV, and the site's label if known

    @property
    def alloy(self) -> str:
        return self.places[0].alloy


@dataclass(frozen=True, eq=False)
class Observations:
    sites: Sites  # of every slab
    slots: Tensor  # (slabs, most sites) rows of `sites`, padded with repeats
    energies: Tensor  # (slabs, adsorbates, most energies) in eV, lowest first, padded with NaN
    named: Tensor  # the same shape: each energy's column of `slots`, or UNNAMED

    @classmethod
    def of(cls, slabs: Sequence[SlabEnergies], adsorbates: Sequence[str]) -> Self:
        most_sites = max(len(slab.places) for slab in slabs)
        most_energies = max(len(listed) for slab in slabs for listed in slab.energies.values())
        energies = np.full((len(slabs), len(adsorbates), most_energies), np.nan, dtype=np.float32)
        named, slots, first = np.full(energies.shape, UNNAMED), [], 0
        for row, slab in enumerate(slabs):
            slots.append(first + np.arange(most_sites) % len(slab.places))
            first += len(slab.places)
            columns: dict[str | None, int] = {place.label: column for column, place in enumerate(slab.places)}
            for adsorbate, listed in slab.energies.items():
                for rank, (energy, label) in enumerate(sorted(listed, key=lambda entry: entry[0])):
                    entry = row, adsorbates.index(adsorbate), rank
                    energies[entry], named[entry] = energy, columns.get(label, UNNAMED)
        sites = Sites.of([place for slab in slabs for place in slab.places])
        return cls(sites, torch.tensor(np.array(slots)), torch.tensor(energies), torch.tensor(named))

    @property
    def lowest(self) -> np.ndarray:
        """(slabs, adsorbates); NaN where nothing is known."""
        return self.energies[:, :, 0].numpy()

    def predict(self, network: SiteNetwork, slabs: Tensor) -> Tensor:
        """(slabs, adsorbates, most sites)."""
        rows, places = self.slots[slabs].unique(return_inverse=True)
        return network(self.sites.take(rows))[places].transpose(1, 2)


def _robust(errors: Tensor) -> Tensor:
    """Like the absolute error, but a gross one, as from a slab that reconstructed, pulls less."""
    return torch.log1p(torch.sqrt(errors * errors + 1e-4))


def _loss(predicted: Tensor, energies: Tensor, named: Tensor, label_weights: Tensor, recipe: SiteRecipe) -> Tensor:
    known, energies = ~energies.isnan(), energies.nan_to_num()
    nearest = (predicted.detach()[:, :, None] - energies[..., None]).abs().argmin(3)
    each = _robust(predicted.gather(2, torch.where(named == UNNAMED, nearest, named)) - energies)
    each = (each * known * torch.where(named == UNNAMED, recipe.unnamed_weight, label_weights[:, None])).sum()

    # The lowest known energy is only an upper bound, and the looser the fewer sites were computed.
    miss = predicted.amin(2) - energies[:, :, 0]
    trust = (known.sum(2) / recipe.enough_sites).clamp(max=1)
    lowest = (_robust(miss) * known[:, :, 0] * torch.where(miss < 0, trust, 1.0)).sum()
    return (each + lowest) / len(predicted)


def new_network(adsorbates: int, recipe: SiteRecipe, seed: int = 0) -> SiteNetwork:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return SiteNetwork(adsorbates, recipe.width, recipe.layers)


def fit_network(
    observations: Observations, hidden: Tensor, recipe: SiteRecipe, seed: int, on_epoch: Callable[[], object]
) -> SiteNetwork:
    """`hidden` (slabs, adsorbates) marks what the network must not see."""
    energies = observations.energies.masked_fill(hidden[:, :, None], math.nan)
    slabs = (~energies.isnan()).flatten(1).any(1).nonzero()[:, 0]
    network = new_network(energies.shape[1], recipe, seed)
    network.typical = energies[:, :, 0].nanmedian(0).values.nan_to_num()
    inner = [p for name, p in network.named_parameters() if p.ndim == 2 and name.startswith(("first", "blocks"))]
    optimisers = optimisers_for(network, inner, recipe.learning_rate, recipe.weight_decay)

    # An adsorbate's few labels are all that tells its fcc hollow from its hcp one, so they count for more.
    known = ~energies.isnan()
    labelled = (known & (observations.named != UNNAMED)).sum((0, 2))
    label_weights = recipe.named_weight * (known.sum((0, 2)) / labelled.clamp(min=1)).clamp(max=_MOST_LABEL_WEIGHT)

    rng, steps = np.random.default_rng(seed), math.ceil(len(slabs) / recipe.batch_size)
    for epoch in range(recipe.epochs):
        for step, batch in enumerate(slabs[rng.permutation(len(slabs))].tensor_split(steps)):
            loss = _loss(
                observations.predict(network, batch), energies[batch], observations.named[batch], label_weights, recipe
            )
            rate = recipe.learning_rate * one_cycle((epoch * steps + step + 0.5) / (recipe.epochs * steps))
            loss.backward()
            descend(network, optimisers, rate)
        on_epoch()
    return network
