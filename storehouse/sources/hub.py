"""What Catalysis-Hub publishes, whichever file it comes in."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ase.formula import Formula

from storehouse.records import Frame, Publication, Skip, Source

LICENCE = "CC BY 4.0, Catalysis-Hub's licence unless the publication notes otherwise"
RECOMPUTE_TOLERANCE = 0.001  # eV
CLEAN_SLAB = "star"


def finite(value: float | str) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError(f"{value} is not a finite number")
    return number


def equation_side(coefficients: dict[str, float]) -> str:
    """As the hub prints it, gases first: `H2O(g) - 0.5H2(g) + *`."""
    text = ""
    for name, count in sorted(coefficients.items(), key=lambda item: (item[0].endswith("star"), item[1] < 0)):
        if count:
            factor = "" if abs(count) == 1 else f"{abs(count):g}"
            text += f" {'-' if count < 0 else '+'} {factor}{name.replace('star', '*').replace('gas', '(g)')}"
    return text.removeprefix(" + ").strip()


class Term(NamedTuple):
    name: str  # star, COstar, H2gas, bulkfcc, neb3, ...
    coefficient: float  # negative for reactants; zero for a system that the equation does not use
    system: str | None  # a key of `HubFile.systems`
    correction: float = 0.0  # eV

    @property
    def is_on_path(self) -> bool:
        """A transition state or an image of a band, not a minimum."""
        return self.name.startswith(("TS", "neb"))

    @property
    def species(self) -> Counter[str] | None:
        """The atoms of X for `Xstar`."""
        if self.is_on_path or not re.fullmatch(r".+star", self.name):
            return None
        try:
            return Counter(Formula(self.name.removesuffix("star"), strict=True).count())
        except ValueError:
            return None


@dataclass(frozen=True)
class Method:
    """Each publication has its own: the hub records no pseudopotentials or cutoffs to match them by."""

    publication: str
    code: str | None = None
    functional: str | None = None

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.publication, self.code, self.functional)))


@dataclass(frozen=True)
class Reaction:
    label: str  # tells equal reactions of one file apart
    method: Method
    equation: str
    terms: list[Term]
    energy: float | None
    surface: str | None = None
    facet: str | None = None
    site: str | None = None
    activation_energy: float | None = None

    def system_named(self, name: str) -> str | None:
        return next((term.system for term in self.terms if term.name == name), None)

    @property
    def product(self) -> str | None:
        """The system of its one adsorbed product."""
        products = [term.system for term in self.terms if term.coefficient > 0 and term.species]
        return products[0] if len(products) == 1 else None


@dataclass
class HubFile:
    source: Source
    publications: list[Publication]
    systems: dict[str, Frame] = field(default_factory=dict)
    reactions: list[Reaction] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)

    def recomputes(self, reaction: Reaction) -> bool:
        """Whether the linked systems give the published energy. A band counts as last image minus first."""
        images = sorted((int(t.name[3:]), t) for t in reaction.terms if re.fullmatch(r"neb\d+", t.name))
        terms = [term for term in reaction.terms if term.coefficient]
        if images:
            terms = [images[0][1]._replace(coefficient=-1), images[-1][1]._replace(coefficient=1)]
        total = 0.0
        for term in terms:
            frame = self.systems.get(term.system or "")
            if frame is None or frame.energy is None:
                return False
            total += term.coefficient * (frame.energy + term.correction)
        return reaction.energy is not None and abs(total - reaction.energy) <= RECOMPUTE_TOLERANCE
