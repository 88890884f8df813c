"""Adsorption energies on the (111) sites of ordered fcc alloys, from which elements surround each site."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from ase.data import atomic_numbers
from torch import Tensor, nn

from storehouse.models.elements import element_features

KINDS = ("top", "bridge", "FCC", "HCP")
SHELLS = 4  # the site's atoms, the next in the surface, the nearest below, and the bulk
# eV. Most published energies name no site, so a fit starts from the usual order to keep sites in their places.
_USUAL_ORDER = (0.9, 0.3, 0.0, 0.05)
_EMBEDDING = 24
FEWEST_SLABS = 3  # on which an element must have met an adsorbate


class Place(NamedTuple):
    """A site of one alloy."""

    alloy: str
    elements: tuple[str, ...]  # A, then B if there is one
    label: str
    shares: tuple[float, ...]  # of B in each shell

    @property
    def kind(self) -> int:
        return next(index for index, kind in enumerate(KINDS) if kind in self.label)


class Estimate(NamedTuple):
    """For the sites of one alloy."""

    adsorbates: list[str]
    energies: np.ndarray  # (sites, adsorbates) eV
    uncertainties: np.ndarray  # (sites, adsorbates)
    extrapolated: np.ndarray  # (adsorbates,) bool


class Sites(NamedTuple):
    """One row per site."""

    elements: Tensor  # (sites, 2) atomic numbers of A and B
    shares: Tensor  # (sites, SHELLS) of B
    kinds: Tensor  # (sites,) index into KINDS

    @classmethod
    def of(cls, places: Sequence[Place]) -> Self:
        elements = [[atomic_numbers[place.elements[index]] for index in (0, -1)] for place in places]
        shares = torch.tensor([place.shares for place in places], dtype=torch.float32)
        return cls(torch.tensor(elements), shares, torch.tensor([place.kind for place in places]))

    def take(self, rows: Tensor) -> Self:
        return type(self)(*(values[rows] for values in self))


class SiteNetwork(nn.Module):
    features: Tensor
    typical: Tensor

    def __init__(self, adsorbates: int, width: int, layers: int) -> None:
        super().__init__()
        self.register_buffer("features", torch.tensor(element_features(), dtype=torch.float32))
        self.register_buffer("typical", torch.zeros(adsorbates))
        self.from_properties = nn.Sequential(
            nn.Linear(self.features.shape[1], 64), nn.SiLU(), nn.Linear(64, _EMBEDDING)
        )
        self.own = nn.Parameter(torch.zeros(len(self.features), _EMBEDDING))
        self.first = nn.Linear((SHELLS + 2) * _EMBEDDING + len(KINDS), width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU(), nn.Linear(width, width))
            for _ in range(layers)
        )
        # Adsorbates start alike, so those without site labels take the order of sites from those with them.
        self.shared = nn.Linear(width, 1)
        self.last = nn.Linear(width, adsorbates)
        nn.init.zeros_(self.last.weight)

    def forward(self, sites: Sites) -> Tensor:
        """(sites, adsorbates) in eV. Swapping A and B, and each share for its complement, changes nothing."""
        a, b = (self.from_properties(self.features) + self.own)[sites.elements].unbind(1)
        shares = sites.shares[:, :, None]
        means = a[:, None] + shares * (b - a)[:, None]
        mixing = (shares * (1 - shares))[:, [0, -1]] * ((b - a) ** 2)[:, None]
        kinds = nn.functional.one_hot(sites.kinds, len(KINDS)).float()
        hidden = self.first(torch.cat([means.flatten(1), mixing.flatten(1), kinds], 1))
        for block in self.blocks:
            hidden = hidden + block(hidden)
        return self.shared(hidden) + self.last(hidden) + self.typical + kinds @ kinds.new_tensor(_USUAL_ORDER)[:, None]
