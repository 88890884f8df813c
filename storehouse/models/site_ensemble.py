"""Several site networks as one model, with its errors measured on alloys that each network never saw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self, cast

import numpy as np
import safetensors.torch
import torch
from torch import nn

from storehouse.models.settings import SiteRecipe
from storehouse.models.site_correction import Correction
from storehouse.models.site_energy import FEWEST_SLABS, Estimate, Place, SiteNetwork, Sites
from storehouse.models.site_fitting import Observations, SlabEnergies, fit_network, new_network
from storehouse.records import Model

INTERVAL = 1.645  # standard deviations that hold 90%
ELEMENT_GROUPS = 3  # extra fits, each without a third of the elements
_PRIOR_ERRORS = 10  # how many errors an element or adsorbate needs before its own size counts as much as the mean


@dataclass(frozen=True, eq=False)
class SiteEnsemble:
    networks: nn.ModuleList
    settings: dict[str, Any]
    seen: frozenset[int] = frozenset()  # marks of what the networks trained on; the shipped model has none
    corrections: tuple[Correction, ...] = ()  # of fine-tunes, each on top of those before it

    @property
    def adsorbates(self) -> list[str]:
        adsorbates = sorted(self.settings["met"])
        for correction in self.corrections:
            adsorbates = correction.adsorbates(adsorbates)
        return adsorbates

    @property
    def methods(self) -> list[str]:
        """The method that it predicts, then any other names of that method."""
        return list(self.corrections[-1].settings["methods"]) if self.corrections else [self.settings["method"]]

    def ancestors(self) -> Iterator[Self]:
        """The model with ever fewer corrections."""
        for count in reversed(range(len(self.corrections))):
            yield replace(self, corrections=self.corrections[:count])

    def unknown(self, elements: Sequence[str]) -> str:
        return ", ".join(sorted(set(elements) - set(self.settings["elements"])))

    @classmethod
    def load(cls, model: Model) -> Self:
        settings, tensors = dict(model.settings), safetensors.torch.load(model.weights or b"")
        if "method" not in settings:
            settings["method"] = (model.training or {})["data"][0]
        corrections = tuple(
            Correction(own, tensors.pop(f"mean.{index}").numpy(), tensors.pop(f"covariance.{index}").numpy())
            for index, own in enumerate(settings.pop("corrections", ()))
        )
        seen = frozenset(tensors.pop("seen", torch.empty(0)).tolist())
        return cls(
            _networks(tensors, len(settings["met"]), SiteRecipe(**settings["recipe"])), settings, seen, corrections
        )

    def as_model(self, training: dict[str, Any]) -> Model:
        tensors = self.networks.state_dict() | {"seen": torch.tensor(sorted(self.seen), dtype=torch.int64)}
        for index, correction in enumerate(self.corrections):
            tensors[f"mean.{index}"] = torch.tensor(correction.mean)
            tensors[f"covariance.{index}"] = torch.tensor(correction.covariance).contiguous()
        settings = self.settings | {"corrections": [correction.settings for correction in self.corrections]}
        return Model("sites", settings, safetensors.torch.save(tensors), training)

    @torch.inference_mode()
    def estimate(self, slabs: Sequence[Sequence[Place]]) -> list[Estimate]:
        """For all the sites of each slab."""
        if not slabs:
            return []
        sites = Sites.of([place for places in slabs for place in places])
        predicted = torch.stack([network(sites) for network in self.networks]).double().numpy()
        parts = np.split(predicted, np.cumsum([len(places) for places in slabs])[:-1], axis=1)
        estimates = [self._combine(part, places[0].elements) for part, places in zip(parts, slabs, strict=True)]
        for correction in self.corrections:
            estimates = list(map(correction.apply, slabs, estimates))
        return estimates

    def _combine(self, members: np.ndarray, elements: tuple[str, ...]) -> Estimate:
        # Members agree on a slab's lowest energy better than on which site has it, so each is pooled apart.
        lowest = members.min(axis=1, keepdims=True)
        gaps = np.median(members - lowest, axis=0)
        gaps -= gaps.min(axis=0)
        errors, adsorbates = self.settings["errors"], sorted(self.settings["met"])
        extrapolated = np.array([not set(elements) <= set(self.settings["met"][name]) for name in adsorbates])
        size = _expected_size(errors, elements, adsorbates) * np.where(extrapolated, errors["extrapolated"], 1)
        # A site above the lowest is also as uncertain as the members disagree on its gap.
        spread = (members - lowest).std(axis=0) * (gaps > 0)
        return Estimate(adsorbates, lowest.mean(axis=0) + gaps, np.hypot(size, spread), extrapolated)


def _networks(tensors: dict[str, torch.Tensor], adsorbates: int, recipe: SiteRecipe) -> nn.ModuleList:
    networks = nn.ModuleList(new_network(adsorbates, recipe) for _ in {name.split(".")[0] for name in tensors})
    networks.load_state_dict(tensors)
    return networks


def summarise(entries: Sequence[tuple[float, float]]) -> dict[str, Any]:
    """Of errors, each with its uncertainty."""
    errors, sigmas = np.abs(entries).T
    return {
        "count": len(errors),
        "mae": float(errors.mean()),
        "median": float(np.median(errors)),
        "within_interval": float((errors <= INTERVAL * sigmas).mean()),
    }


def _expected_size(errors: dict[str, Any], elements: Sequence[str], adsorbates: Sequence[str]) -> np.ndarray:
    return np.mean([errors["elements"][symbol] for symbol in elements]) * np.array(
        [errors["adsorbates"][a] for a in adsorbates]
    )


def fit_count(recipe: SiteRecipe) -> int:
    return recipe.members + ELEMENT_GROUPS


def fit_ensemble(
    slabs: Sequence[SlabEnergies],
    recipe: SiteRecipe,
    seed: int,
    on_epochs: Callable[[int], object],
    checkpoint: bytes | None,
    save: Callable[[bytes], object],
) -> SiteEnsemble:
    """`save` gets a checkpoint after each network. With the last of them, a run ends as it would have unbroken."""
    adsorbates = sorted({name for slab in slabs for name in slab.energies})
    symbols = sorted({symbol for slab in slabs for symbol in slab.places[0].elements})
    observations, rng = Observations.of(slabs, adsorbates), np.random.default_rng(seed)
    known = ~np.isnan(observations.lowest)
    contains = np.array([[symbol in slab.places[0].elements for symbol in symbols] for slab in slabs])
    met = contains.T.astype(int) @ known >= FEWEST_SLABS  # (elements, adsorbates)
    fitted = _networks(safetensors.torch.load(checkpoint) if checkpoint else {}, len(adsorbates), recipe)
    restored = list(fitted)

    def fit(hidden: np.ndarray) -> tuple[SiteNetwork, np.ndarray]:
        """A network, and the errors of its lowest energies where they were hidden from it."""
        own_seed = int(rng.integers(2**31))
        if restored:
            network = cast(SiteNetwork, restored.pop(0))
            on_epochs(recipe.epochs)
        else:
            network = fit_network(observations, torch.tensor(hidden), recipe, own_seed, lambda: on_epochs(1))
            save(safetensors.torch.save(fitted.append(network).state_dict()))
        with torch.inference_mode():
            lowest = observations.predict(network, torch.arange(len(slabs))).amin(2).numpy()
        return network, np.where(hidden, np.abs(lowest - observations.lowest), np.nan)

    fold = rng.permutation(len(slabs)) % recipe.members
    networks, unseen = zip(*(fit(known & (fold == k)[:, None]) for k in range(recipe.members)), strict=True)
    errors = _error_model(np.fmax.reduce(unseen), contains, symbols, adsorbates)

    # Adsorbates that some element never met are hidden from whole elements, as OH is from nickel.
    patchy = ~met.all(axis=0)
    candidates = rng.permutation(np.flatnonzero(met[:, patchy].any(axis=1)))
    groups = [
        contains[:, candidates[g::ELEMENT_GROUPS]].any(axis=1, keepdims=True) & patchy for g in range(ELEMENT_GROUPS)
    ]
    groups = [hidden & known for hidden in groups if (hidden & known).any() and (known & ~hidden).any()]
    expected = np.array([_expected_size(errors, slab.places[0].elements, adsorbates) for slab in slabs])
    far = np.array([fit(hidden)[1] for hidden in groups]).reshape(-1, *known.shape)
    errors["extrapolated"] = max(1.0, float(np.nanquantile(far / expected, 0.9)) / INTERVAL) if groups else 1.0
    errors["extrapolated_mae"] = {
        name: float(np.nanmean(far[..., a])) for a, name in enumerate(adsorbates) if np.isfinite(far[..., a]).any()
    }

    settings = {
        "recipe": asdict(recipe),
        "elements": symbols,
        "met": {
            name: [s for s, has in zip(symbols, met[:, a], strict=True) if has] for a, name in enumerate(adsorbates)
        },
        "errors": errors,
    }
    return SiteEnsemble(nn.ModuleList(networks), settings)


def _error_model(errors: np.ndarray, contains: np.ndarray, symbols: list[str], adsorbates: list[str]) -> dict[str, Any]:
    """A size per adsorbate times a factor per element, scaled so that 90% of `errors` fall in the interval."""

    def shrunk_mean(values: np.ndarray, prior: float) -> float:
        return float((np.nansum(values) + _PRIOR_ERRORS * prior) / (np.isfinite(values).sum() + _PRIOR_ERRORS))

    sizes = np.array([shrunk_mean(column, float(np.nanmean(errors))) for column in errors.T])
    factors = np.array([shrunk_mean((errors / sizes)[rows], 1.0) for rows in contains.T])
    expected = (contains @ factors / contains.sum(axis=1))[:, None] * sizes
    sizes *= np.nanquantile(errors / expected, 0.9) / INTERVAL
    return {
        "adsorbates": dict(zip(adsorbates, sizes.tolist(), strict=True)),
        "elements": dict(zip(symbols, factors.tolist(), strict=True)),
    }
