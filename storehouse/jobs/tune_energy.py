"""Fine-tune a site-energy model on one method's energies, and compare it with its parent on alloys held out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from storehouse.errors import InputError
from storehouse.jobs.catalogue import NamedModel
from storehouse.jobs.curation import fingerprint
from storehouse.jobs.energy_data import MethodEnergies, explained, mark
from storehouse.jobs.site_scoring import places_of
from storehouse.models.files import shipped
from storehouse.models.site_correction import Correction, Known, fit_correction
from storehouse.models.site_energy import FEWEST_SLABS, Estimate, Place
from storehouse.models.site_ensemble import SiteEnsemble, summarise
from storehouse.models.site_fitting import SlabEnergies
from storehouse.surfaces.bulks import Alloy
from storehouse.vocabulary import DEFAULT_PUBLICATION

MOST_FOLDS = 20
# An adsorbate's median difference from the parent that no energies of the parent's own method would show.
SHIFT, SIGNIFICANT = 0.15, 4  # eV, and standard errors


@dataclass(frozen=True)
class Tuning:
    parent: NamedModel
    inherited: SiteEnsemble  # the parent
    base: SiteEnsemble  # what is corrected: the parent, less any correction of this same method, which is refitted
    identity: dict[str, Any]
    earlier: Known  # the energies of that correction
    data: MethodEnergies
    new: Known
    left_out: Counter[str]

    @classmethod
    def of(cls, parent: NamedModel, data: MethodEnergies, same_method: bool) -> Self:
        inherited = base = SiteEnsemble.load(parent.model)
        is_known = _is_among(data, inherited.methods)
        if not is_known and any(_is_among(data, each.methods) for each in inherited.ancestors()):
            raise InputError(
                f"{parent.name} was tuned from {data.name} to {inherited.methods[0]}. Start from the model before it."
            )
        identity: dict[str, Any] = {"methods": [data.name], "is_new_method": True}
        earlier: Known = {}
        if is_known or same_method:
            identity = {"methods": list(dict.fromkeys([*inherited.methods, data.name])), "is_new_method": False}
            if inherited.corrections:
                base, last = next(inherited.ancestors()), inherited.corrections[-1].settings
                identity["is_new_method"], earlier = last["is_new_method"], last["energies"]
        identity["elements"] = base.settings["elements"]
        tuning = cls(parent, inherited, base, identity, earlier, data, {}, data.left_out.copy())
        tuning._gather()
        if same_method and not is_known:
            tuning._refuse_a_shift()
        return tuning

    def _gather(self) -> None:
        slabs = []
        for slab in self.data.slabs:
            if unknown := self.base.unknown(slab.places[0].elements):
                self._leave_out(f"{self.parent.name} does not know {unknown}", sum(map(len, slab.energies.values())))
            else:
                slabs.append(slab)
        for slab, estimate in zip(slabs, self.base.estimate([slab.places for slab in slabs]), strict=True):
            for adsorbate, listed in slab.energies.items():
                if adsorbate not in estimate.adsorbates:
                    self._leave_out(f"{self.parent.name} does not know {adsorbate}", len(listed))
                elif placed := self._place(slab, adsorbate, estimate):
                    self.new.setdefault(slab.alloy, {})[adsorbate] = placed
        name, alloys = self.data.name, len(self.new.keys() | self.earlier.keys())
        if not self.new:
            raise InputError(f"{name} has no energy for {self.parent.name} to learn.{explained(self.left_out)}")
        if self.identity["is_new_method"] and alloys < FEWEST_SLABS:
            raise InputError(
                f"A new method takes energies on {FEWEST_SLABS} metals or alloys, and {name} has them on {alloys}."
                + explained(self.left_out)
            )

    def _place(self, slab: SlabEnergies, adsorbate: str, estimate: Estimate) -> dict[str, float]:
        """The new energies by site. A slab's lowest energy, if it names no site, goes to the lowest predicted."""
        labels = [place.label for place in slab.places]
        best = labels[estimate.energies[:, estimate.adsorbates.index(adsorbate)].argmin()]
        earlier = self.earlier.get(slab.alloy, {}).get(adsorbate, {})
        placed: dict[str, float] = {}
        for rank, (energy, named) in enumerate(sorted(slab.energies[adsorbate], key=lambda entry: entry[0])):
            label = named if named in labels else None if rank else best
            if energy in earlier.values() or self._networks_saw(slab.alloy, adsorbate, energy):
                self._leave_out(f"{self.parent.name} has learned it already")
            elif label is None:
                self._leave_out("names no site, and is not its slab's lowest")
            elif label in placed or earlier.get(label, np.inf) < energy:
                self._leave_out("at the same site as a lower one")
            else:
                placed[label] = energy
        return placed

    def _leave_out(self, reason: str, count: int = 1) -> None:
        self.left_out[reason] += count

    def _networks_saw(self, alloy: str, adsorbate: str, energy: float | None = None) -> bool:
        return not self.identity["is_new_method"] and mark(alloy, adsorbate, energy) in self.base.seen

    def _refuse_a_shift(self) -> None:
        by_adsorbate = defaultdict(list)
        for places, estimate in _estimates(self.inherited, self.new):
            for adsorbate, by_site in self.new[places[0].alloy].items():
                errors = list(_errors(places, estimate, adsorbate, by_site))
                if errors and not estimate.extrapolated[estimate.adsorbates.index(adsorbate)]:
                    by_adsorbate[adsorbate].append(np.median(errors, axis=0))
        for adsorbate, cells in by_adsorbate.items():
            error, sigma = np.median(cells, axis=0)
            if len(cells) >= FEWEST_SLABS and abs(error) > max(SHIFT, SIGNIFICANT * sigma / np.sqrt(len(cells))):
                raise InputError(
                    f"{self.data.name} cannot be the method of {self.parent.name}, {self.inherited.methods[0]}: "
                    f"its {adsorbate} energies differ by {-error:+.2f} eV on {len(cells)} alloys. "
                    "Leave --same-method out."
                )

    def folds(self, share: float) -> list[list[str]]:
        """Every alloy is held out in turn, since a share of so few would say little."""
        alloys = sorted(self.new, key=fingerprint)
        count = min(max(2, round(1 / share)), MOST_FOLDS, len(alloys)) if share else 0
        return [alloys[fold::count] for fold in range(count)]

    def run(self, share: float, on_fit: Callable[[], object]) -> tuple[SiteEnsemble, dict[str, Any]]:
        """The new model, and what to record of it."""
        bases = _estimates(self.base, self.earlier | self.new)
        parents = {places[0].alloy: estimate for places, estimate in _estimates(self.inherited, self.new)}
        own: dict[str, list[tuple[float, float]]] = defaultdict(list)
        inherited: dict[str, list[tuple[float, float]]] = defaultdict(list)
        validated = set()
        for held_out in self.folds(share):
            correction = self._fit(bases, held_out)
            for places, base in (each for each in bases if each[0][0].alloy in held_out):
                alloy, estimate = places[0].alloy, correction.apply(places, base) if correction else base
                for adsorbate, by_site in self.new[alloy].items():
                    is_seen = adsorbate in self.earlier.get(alloy, ()) or self._networks_saw(alloy, adsorbate)
                    if not is_seen and adsorbate in estimate.adsorbates:
                        validated.add((alloy, adsorbate))
                        own[adsorbate] += _errors(places, estimate, adsorbate, by_site)
                        inherited[adsorbate] += _errors(places, parents[alloy], adsorbate, by_site)
            on_fit()
        correction = self._fit(bases, [])
        assert correction
        on_fit()

        shared = [adsorbate for adsorbate, errors in inherited.items() if errors]
        score = _score(own, list(own))
        record = {
            "alloys": len(self.new),
            "energies": Counter(name for cells in self.new.values() for name, sites in cells.items() for _ in sites),
            "is_new_method": self.identity["is_new_method"],
            "elements": {name: sorted(met) for name, met in correction.settings["met"].items()},
            "lacks_platinum": self._lacks_platinum(correction),
            "outliers": correction.outliers,
            "left_out": self.left_out,
            "split": {"folds": len(self.folds(share)), "by": "alloy"},
            "validation": score and score | {"alloys": len({alloy for alloy, _ in validated})},
            "parent": {
                "name": self.parent.name,
                "key": self.parent.model.key,
                "method": self.inherited.methods[0],
                "validation": _score(inherited, shared),
                "child": _score(own, shared),  # on the same rows: the parent may lack an adsorbate
                "may_have_seen": not (self.identity["is_new_method"] or self.base.seen)
                and bool(validated & self.data.published),
            },
        }
        return replace(self.base, corrections=(*self.base.corrections, correction)), record

    def _fit(self, bases: Sequence[tuple[list[Place], Estimate]], held_out: Sequence[str]) -> Correction | None:
        energies: Known = {}
        for source in (self.earlier, {alloy: cells for alloy, cells in self.new.items() if alloy not in held_out}):
            for alloy, cells in source.items():
                for adsorbate, by_site in cells.items():
                    energies.setdefault(alloy, {}).setdefault(adsorbate, {}).update(by_site)
        return fit_correction(bases, energies, self.identity) if energies else None

    def _lacks_platinum(self, correction: Correction) -> list[str]:
        """Of a new method's references for oxygen reduction, those that are only predictions."""
        settings = correction.settings
        wanted = {"O", "OH"} if settings["is_new_method"] and {"O", "OH"} <= settings["met"].keys() else set()
        return sorted(wanted - settings["energies"].get("Pt", {}).keys())


def _is_among(data: MethodEnergies, methods: Sequence[str]) -> bool:
    """The hub's copy of the data behind the shipped model goes by another name."""
    is_shipped_data = data.method.settings.get("publication") == DEFAULT_PUBLICATION
    return data.name in methods or (is_shipped_data and (shipped("sites").training or {})["data"][0] in methods)


def _estimates(ensemble: SiteEnsemble, energies: Known) -> list[tuple[list[Place], Estimate]]:
    slabs = [places_of(Alloy.parse(alloy)) for alloy in sorted(energies)]
    return list(zip(slabs, ensemble.estimate(slabs), strict=True))


def _errors(
    places: Sequence[Place], estimate: Estimate, adsorbate: str, by_site: dict[str, float]
) -> Iterator[tuple[float, float]]:
    """Each prediction's error and uncertainty."""
    for row, place in enumerate(places):
        if place.label in by_site and adsorbate in estimate.adsorbates:
            entry = row, estimate.adsorbates.index(adsorbate)
            yield estimate.energies[entry] - by_site[place.label], estimate.uncertainties[entry]


def _score(errors: dict[str, list[tuple[float, float]]], adsorbates: Sequence[str]) -> dict[str, Any] | None:
    if not adsorbates:
        return None
    by_adsorbate = {name: summarise(errors[name]) for name in sorted(adsorbates)}
    return summarise([entry for name in adsorbates for entry in errors[name]]) | {"by_adsorbate": by_adsorbate}
