"""The part of a publication that a user asks for."""

import re
from dataclasses import dataclass
from typing import Any, Self

from storehouse.jobs.lists import as_list
from storehouse.sources.hub import Reaction
from storehouse.surfaces.bulks import parse_element, parse_formula
from storehouse.surfaces.molecules import spellings, standard_name

MOST_NARROWING_ELEMENTS = 3  # each takes a listing of its own, and the listings overlap


@dataclass(frozen=True)
class Selection:
    """Slabs made of `elements` alone, and reactions that make one of `adsorbates`. Empty stands for all."""

    elements: frozenset[str] = frozenset()
    adsorbates: frozenset[str] = frozenset()

    @classmethod
    def of(cls, elements: Any, adsorbates: Any) -> Self:
        names = frozenset(map(standard_name, as_list(adsorbates)))
        for name in names:
            parse_formula(name)
        return cls(frozenset(map(parse_element, as_list(elements))), names)

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: sorted(values) for name, values in vars(self).items() if values}

    def admits(self, reaction: Reaction, slab_formula: str | None) -> bool:
        # A surface's name may carry more than its formula, as in Ag-fcc.
        elements = set(re.findall(r"[A-Z][a-z]?", slab_formula or re.split(r"[-_]", reaction.surface or "")[0]))
        made = {standard_name(t.name.removesuffix("star")) for t in reaction.terms if t.coefficient > 0 and t.species}
        has_elements = not self.elements or (bool(elements) and elements <= self.elements)
        return has_elements and (not self.adsorbates or bool(made & self.adsorbates))

    @property
    def hub_filters(self) -> list[dict[str, str]]:
        """Listings that together hold the selection. They hold more: the hub's `~Pt` is any text with pt in it."""
        names = sorted(spelling for name in self.adsorbates for spelling in spellings(name))
        by_product = [{"products": name} for name in names] or [{}]
        if not 0 < len(self.elements) <= MOST_NARROWING_ELEMENTS:
            return by_product
        return [each | {"chemicalComposition": f"~{symbol}"} for each in by_product for symbol in sorted(self.elements)]
