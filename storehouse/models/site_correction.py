"""What a few energies add to a site-energy model, whose networks stay as they are.

The difference from the model's own energies is a Gaussian process. One part is a trend that carries over to other
alloys. The other belongs to one adsorbate on one alloy, a cell, and includes the model's own error.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from ase.data import atomic_numbers

from storehouse.models.elements import element_features
from storehouse.models.site_energy import FEWEST_SLABS, KINDS, Estimate, Place

Known = dict[str, dict[str, dict[str, float]]]  # eV by alloy, adsorbate and site label

# The usual size of each term of the trend: the part that adsorbates share, and each one's own. The data revises them.
_USUAL = {
    "offset": (0.5, 1.0),
    "slope": (0.07, 0.05),
    "gap": (0.1, 0.1),
    "kind": (0.03, 0.03),
    "properties": (0.02, 0.02),
    "site": (0.06, 0.06),
    "bulk": (0.04, 0.04),
    "error": (0.3, 0.5),
}
_USUAL_SCATTER = 0.05  # eV between two methods, beyond any trend
_PRIOR_COUNT = 3  # how many measured terms a usual size is worth
_NOISE = 0.02  # eV between two runs of one method
_GROSS = 2.0  # standard deviations, beyond which a cell says less about the others
_ROUNDS = 20
_properties = cache(element_features)


@dataclass(frozen=True, eq=False)
class Correction:
    settings: dict[str, Any]
    mean: np.ndarray  # (adsorbates, terms) of the trend
    covariance: np.ndarray  # (adsorbates, terms, terms)

    def apply(self, places: Sequence[Place], base: Estimate) -> Estimate:
        """Under a new method, an adsorbate that has no energies gets no number."""
        settings, alloy = self.settings, places[0].alloy
        energies, sigmas, extrapolated = (values.copy() for values in base[1:])
        for index, (adsorbate, met) in enumerate(sorted(settings["met"].items())):
            column, cell = base.adsorbates.index(adsorbate), _cell(settings, places, base, adsorbate)
            slack = settings["slack"].get(f"{adsorbate} on {alloy}", 1.0)
            local = slack * (settings["carried"][index] * cell.error + settings["scatter"] ** 2 * cell.likeness)
            gain = local @ _precision(local, cell.known)
            trend, unsettled = cell.terms @ self.mean[index], cell.terms - gain @ cell.terms
            energies[:, column] += trend + gain @ (cell.differences - trend)
            of_trend = ((unsettled @ self.covariance[index]) * unsettled).sum(axis=1)
            sigmas[:, column] = np.sqrt(of_trend + np.diag(local - gain @ local))

            fewest = min(met.get(symbol, 0) for symbol in places[0].elements)
            is_far = (extrapolated[column] and fewest < FEWEST_SLABS) or (settings["is_new_method"] and not fewest)
            extrapolated[column] = is_far and not cell.known.any()
        kept = self.adsorbates(base.adsorbates)
        columns = [base.adsorbates.index(name) for name in kept]
        return Estimate(kept, energies[:, columns], sigmas[:, columns], extrapolated[columns])

    @property
    def outliers(self) -> list[str]:
        """The cells that lie over three standard deviations from the trend, the farthest first."""
        slack = self.settings["slack"]
        return sorted((cell for cell in slack if slack[cell] * _GROSS**2 > 3**2), key=slack.get, reverse=True)

    def adsorbates(self, inherited: list[str]) -> list[str]:
        return sorted(self.settings["met"]) if self.settings["is_new_method"] else inherited


class _Cell(NamedTuple):
    """One adsorbate on the sites of one alloy or, with another axis in front, many such."""

    terms: np.ndarray  # (sites, terms)
    known: np.ndarray  # (sites,) bool
    differences: np.ndarray  # (sites,) from the base model, where known
    likeness: np.ndarray  # (sites, sites) correlation
    error: np.ndarray  # (sites, sites) covariance of the base model's errors


def _terms(settings: dict[str, Any], places: Sequence[Place], base: Estimate, adsorbate: str) -> dict[str, np.ndarray]:
    column, symbols = base.adsorbates.index(adsorbate), settings["elements"]
    a, b = (np.array(symbols) == places[0].elements[end] for end in (0, -1))
    shares = np.array([place.shares for place in places])
    site, bulk = (np.outer(1 - shares[:, shell], a) + np.outer(shares[:, shell], b) for shell in (0, -1))
    if not settings["is_new_method"]:
        # A few energies of the same method must not move alloys that share no element with theirs.
        is_met = np.array([symbol in settings["met"][adsorbate] for symbol in symbols])
        return {"error": (site + bulk) / 2 * is_met * base.uncertainties[:, [column]]}
    energies, ones = base.energies[:, [column]], np.ones((len(places), 1))
    return {
        "offset": ones,
        "slope": ones * (energies.min() - settings["centres"][adsorbate]),
        "gap": energies - energies.min(),
        "kind": np.eye(len(KINDS))[[place.kind for place in places]],
        "properties": (site + bulk) / 2 @ _properties()[[atomic_numbers[symbol] for symbol in symbols]],
        "site": site,
        "bulk": bulk,
    }


def _cell(settings: dict[str, Any], places: Sequence[Place], base: Estimate, adsorbate: str) -> _Cell:
    column, by_label = (
        base.adsorbates.index(adsorbate),
        settings["energies"].get(places[0].alloy, {}).get(adsorbate, {}),
    )
    differences = np.array([by_label.get(place.label, np.nan) for place in places]) - base.energies[:, column]
    # Sites on the same atoms, such as a pair of fcc and hcp hollows, err most alike.
    atoms = np.array([(place.label.split("|")[0], place.shares[0]) for place in places])
    likeness = 0.4 + 0.4 * (atoms[:, None] == atoms).all(axis=2) + 0.2 * np.eye(len(places))
    sigmas, terms = base.uncertainties[:, column], np.hstack(list(_terms(settings, places, base, adsorbate).values()))
    return _Cell(
        terms, np.isfinite(differences), np.nan_to_num(differences), likeness, np.outer(sigmas, sigmas) * likeness
    )


def _precision(local: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The inverse covariance of the known energies, with zeros for the other sites."""
    both = known[..., :, None] & known[..., None, :]
    return np.linalg.inv(local * both + _NOISE**2 * np.eye(known.shape[-1])) * both


def _stacked(cells: Sequence[_Cell]) -> _Cell:
    """Only the known sites, padded with unknown ones to one length."""
    most, cut = max(cell.known.sum() for cell in cells), []
    for cell in cells:
        rows = np.resize(np.flatnonzero(cell.known), most)
        known, pairs = np.arange(most) < cell.known.sum(), np.ix_(rows, rows)
        cut.append((cell.terms[rows], known, cell.differences[rows], cell.likeness[pairs], cell.error[pairs]))
    return _Cell(*map(np.array, zip(*cut, strict=True)))


def fit_correction(
    bases: Sequence[tuple[Sequence[Place], Estimate]], energies: Known, identity: dict[str, Any]
) -> Correction:
    """`identity` gives the `methods`, whether that `is_new_method`, and the base model's `elements`."""
    listed = [(places, base, name) for places, base in bases for name in sorted(energies.get(places[0].alloy, ()))]
    adsorbates = sorted({name for _, _, name in listed})
    settings: dict[str, Any] = identity | {"energies": energies, "met": {}, "centres": {}}
    for name in adsorbates:
        own = [(places, base) for places, base, other in listed if other == name]
        settings["met"][name] = Counter(symbol for places, _ in own for symbol in places[0].elements)
        settings["centres"][name] = float(np.mean([b.energies[:, b.adsorbates.index(name)].min() for _, b in own]))

    cells = _stacked([_cell(settings, *each) for each in listed])
    owners = np.array([adsorbates.index(name) for _, _, name in listed])
    widths = {name: values.shape[1] for name, values in _terms(settings, *listed[0]).items()}
    fit = _solve(cells, owners, widths, _USUAL_SCATTER * settings["is_new_method"])
    names = [f"{name} on {places[0].alloy}" for places, _, name in listed]
    settings["slack"] = {name: float(each) for name, each in zip(names, fit.slack, strict=True) if each > 1}
    return Correction(settings | {"scatter": fit.scatter, "carried": fit.carried.tolist()}, fit.mean, fit.covariance)


class _Fit(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray
    scatter: float  # eV
    carried: np.ndarray  # (adsorbates,) how much of the base model's variance reaches the new method
    slack: np.ndarray  # (cells,) by which a cell's variance is widened, so that one bad run cannot bend the trend


def _solve(cells: _Cell, owners: np.ndarray, widths: dict[str, int], usual_scatter: float) -> _Fit:
    """The trend's posterior, with the sizes of its terms and of the scatter found by MacKay's evidence updates."""
    count, width = owners.max() + 1, sum(widths.values())
    # The weights are a shared block and then one block per adsorbate, whose trend is the sum of two.
    kinds = np.repeat(np.arange(len(widths)), list(widths.values()))
    groups = np.concatenate([2 * kinds, np.tile(2 * kinds + 1, count)])
    blocks = [np.r_[:width, (index + 1) * width : (index + 2) * width] for index in range(count)]
    usual = np.array([_USUAL[name] for name in widths]).ravel() ** 2
    # From a narrow slope, a method far from the model's passes for scatter. Other terms, if wide, absorb bad runs.
    variances = usual * np.repeat([25 if name in ("slope", "gap") else 1 for name in widths], 2)
    scatter, slack = 4 * usual_scatter**2, np.ones(len(owners))
    carried = np.ones(count)

    for remaining in reversed(range(_ROUNDS)):
        local = carried[owners, None, None] * cells.error + scatter * cells.likeness
        precision = _precision(slack[:, None, None] * local, cells.known)
        weighted = precision @ cells.terms
        curvature, pull = np.diag(1 / variances[groups]), np.zeros(len(groups))
        for index, block in enumerate(blocks):
            own, terms = (values[owners == index].reshape(-1, width) for values in (weighted, cells.terms))
            curvature[np.ix_(block, block)] += np.tile(terms.T @ own, (2, 2))
            pull[block] += np.tile(cells.differences[owners == index].ravel() @ own, 2)
        posterior = np.linalg.inv(curvature)
        weights = posterior @ pull
        mean = np.array([weights[block].reshape(2, width).sum(axis=0) for block in blocks])
        covariance = np.array([posterior[np.ix_(b, b)].reshape(2, width, 2, width).sum(axis=(0, 2)) for b in blocks])
        if not remaining:
            break

        measured = np.bincount(groups, 1 - np.diag(posterior) / variances[groups])
        variances = (np.bincount(groups, weights**2) + _PRIOR_COUNT * usual) / (measured + _PRIOR_COUNT)
        misses = cells.differences - np.einsum("cst,ct->cs", cells.terms, mean[owners])
        pulls, free = np.einsum("csr,cr->cs", precision, misses), precision.copy()
        for index in range(count):
            own = weighted[owners == index]
            free[owners == index] -= own @ covariance[index] @ own.swapaxes(1, 2)
        likeness = scatter * slack[:, None, None] * cells.likeness
        squares = scatter * np.einsum("cs,csr,cr->", pulls, likeness, pulls)
        scatter = (squares + _PRIOR_COUNT * usual_scatter**2) / ((likeness * free).sum() + _PRIOR_COUNT)
        surprise = np.einsum("cs,csr,cr->c", misses, _precision(local, cells.known), misses) / cells.known.sum(axis=1)
        slack = np.maximum(1, surprise / _GROSS**2)
        if "slope" in widths:  # the base model's errors are scaled along with its energies
            slope = np.flatnonzero(kinds == list(widths).index("slope"))[0]
            carried = (1 + mean[:, slope]) ** 2 + covariance[:, slope, slope]
    return _Fit(mean, covariance, float(np.sqrt(scatter)), carried, slack)
