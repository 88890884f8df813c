"""Score starts with a site-energy model, which needs no geometry beyond the slab's alloy and the site."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row

from storehouse.energy.loading import NAMES
from storehouse.jobs.runner import Failure
from storehouse.models.site_energy import Place
from storehouse.models.site_ensemble import SiteEnsemble
from storehouse.store.energies import Adsorption
from storehouse.surfaces.bulks import Alloy
from storehouse.surfaces.lattices import Lattice, strain
from storehouse.surfaces.shells import site_shells

# Wide enough for other functionals, and for the error of an alloy's expected lattice.
MOST_STRAIN = {"A1": 0.02, "L12": 0.05, "L10": 0.05}


def places_of(alloy: Alloy) -> list[Place]:
    return [Place(alloy.elements, label, shares) for label, shares in site_shells(alloy.prototype).items()]


@dataclass
class SiteScorer:
    name: str
    ensemble: SiteEnsemble

    def compute(self, rows: Sequence[Row[Any]]) -> list[Adsorption | Failure]:
        alloys = {name: Alloy.parse(name) for name in {row.alloy for row in rows if row.prototype}}
        unknown = {
            name: sorted(set(alloy.elements) - set(self.ensemble.settings["elements"]))
            for name, alloy in alloys.items()
        }
        places = {name: places_of(alloy) for name, alloy in alloys.items() if not unknown[name]}
        estimates = dict(zip(places, self.ensemble.estimate(list(places.values())) if places else [], strict=True))
        adsorbates = self.ensemble.adsorbates
        lattices = {(row.alloy, row.lattice_a, row.lattice_c) for row in rows if row.prototype and row.alloy in places}
        strains = {(name, a, c): strain(alloys[name], Lattice(a, c)) for name, a, c in lattices}

        def score(row: Row[Any]) -> Adsorption | Failure:
            if not row.prototype:
                return self._refusal("faces, skins or coverages other than 2x2 (111) of ordered fcc alloys")
            if unknown[row.alloy] or row.adsorbate not in adsorbates:
                return self._refusal(", ".join(unknown[row.alloy]) or row.adsorbate)
            if abs(off := strains[row.alloy, row.lattice_a, row.lattice_c]) > MOST_STRAIN[row.prototype]:
                return self._refusal(f"slabs strained by {off:+.0%}")
            labels, label = (
                [place.label for place in places[row.alloy]],
                (row.site or "").replace("-tilt", ""),
            )
            if label not in labels:
                return self._refusal(f"the site {row.site}" if row.site else "an adsorbate far from any site")
            (energies, sigmas, extrapolated), entry = (
                estimates[row.alloy],
                (labels.index(label), adsorbates.index(row.adsorbate)),
            )
            return Adsorption(
                row.id, row.key, float(energies[entry]), float(sigmas[entry]), bool(extrapolated[entry[1]])
            )

        return [score(row) for row in rows]

    def _refusal(self, what: str) -> Failure:
        return Failure(f"{self.name} was not trained on {what}; score it with --model {NAMES}")
