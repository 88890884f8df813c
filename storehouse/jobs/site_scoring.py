"""Score starts with a site-energy model, which needs no geometry beyond the slab's alloy and the site."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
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
OTHER_SLABS = "faces, skins or coverages other than 2x2 (111) of ordered fcc alloys"


def places_of(alloy: Alloy) -> list[Place]:
    return [Place(alloy.name, alloy.elements, label, shares) for label, shares in site_shells(alloy.prototype).items()]


def plain_label(site: str) -> str:
    """An adsorbate that leans, as OH does, is still at its site."""
    return site.replace("-tilt", "")


@lru_cache(maxsize=4096)
def too_strained(alloy: Alloy, a: float, c: float) -> str | None:
    off = strain(alloy, Lattice(a, c))
    return f"slabs strained by {off:+.0%}" if abs(off) > MOST_STRAIN[alloy.prototype] else None


@dataclass
class SiteScorer:
    name: str
    ensemble: SiteEnsemble

    def compute(self, rows: Sequence[Row[Any]]) -> list[Adsorption | Failure]:
        alloys = {name: Alloy.parse(name) for name in {row.alloy for row in rows if row.prototype}}
        unknown = {name: self.ensemble.unknown(alloy.elements) for name, alloy in alloys.items()}
        places = {name: places_of(alloy) for name, alloy in alloys.items() if not unknown[name]}
        estimates = dict(zip(places, self.ensemble.estimate(list(places.values())), strict=True))

        def score(row: Row[Any]) -> Adsorption | Failure:
            if not row.prototype:
                return self._refusal(OTHER_SLABS)
            if unknown[row.alloy] or row.adsorbate not in self.ensemble.settings["met"]:
                return self._refusal(unknown[row.alloy] or row.adsorbate)
            adsorbates, energies, sigmas, extrapolated = estimates[row.alloy]
            if row.adsorbate not in adsorbates:
                return Failure(
                    f"{self.name} predicts {self.ensemble.methods[0]}, of which it learned no {row.adsorbate} energy; "
                    "add some, and run `train energy --from` again"
                )
            if strained := too_strained(alloys[row.alloy], row.lattice_a, row.lattice_c):
                return self._refusal(strained)
            labels, label = [place.label for place in places[row.alloy]], plain_label(row.site or "")
            if label not in labels:
                return self._refusal(f"the site {row.site}" if row.site else "an adsorbate far from any site")
            entry = labels.index(label), adsorbates.index(row.adsorbate)
            return Adsorption(
                row.id, row.key, float(energies[entry]), float(sigmas[entry]), bool(extrapolated[entry[1]])
            )

        return [score(row) for row in rows]

    def _refusal(self, what: str) -> Failure:
        return Failure(f"{self.name} was not trained on {what}; score it with --model {NAMES}")
