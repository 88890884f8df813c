"""What Catalysis-Hub publishes, whichever file it comes in."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from ase.formula import Formula

from storehouse.records import Frame, Publication, Skip, Source

LICENCE = "CC BY 4.0, Catalysis-Hub's licence unless the publication notes otherwise"
RECOMPUTE_TOLERANCE = 0.001  # eV
CLEAN_SLAB = "star"
_ON_PATH = ("TS", "neb")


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


def equation_of(reactants: dict[str, float], products: dict[str, float]) -> str:
    return f"{equation_side(reactants)} -> {equation_side(products)}"


def given(value: Any) -> Any:
    return None if value in (None, "", "--") else value


def unpacked_json(value: Any) -> Any:
    """The hub keeps lists and mappings as JSON text."""
    return json.loads(value or "null") if isinstance(value, str | None) else value


def publication_from(name: str, fields: Mapping[str, Any]) -> Publication:
    authors = fields.get("authors")
    if isinstance(authors, str) and authors.startswith(("[", '"', "null")):
        authors = json.loads(authors)
    where = [str(fields[part]) for part in ("journal", "volume", "pages", "year") if given(fields.get(part))]
    parts = ["; ".join(authors) if isinstance(authors, list) else authors, fields.get("title"), ", ".join(where)]
    citation = ". ".join(map(str, filter(None, parts))) or f"Catalysis-Hub publication {name}"
    return Publication(name, citation + ".", LICENCE, given(fields.get("doi")) and str(fields["doi"]))


@lru_cache(maxsize=4096)
def _species(name: str) -> Counter[str] | None:
    if name.startswith(_ON_PATH) or not re.fullmatch(r".+star", name):
        return None
    try:
        return Counter(Formula(name.removesuffix("star"), strict=True).count())
    except ValueError:
        return None


class Term(NamedTuple):
    name: str  # star, COstar, H2gas, bulkfcc, neb3, ...
    coefficient: float  # negative for reactants; zero for a system that the equation does not use
    system: str | None  # a key of `HubFile.systems`
    correction: float = 0.0  # eV

    @property
    def is_on_path(self) -> bool:
        """A transition state or an image of a band, not a minimum."""
        return self.name.startswith(_ON_PATH)

    @property
    def species(self) -> Counter[str] | None:
        """The atoms of X for `Xstar`."""
        return _species(self.name)


class Method(NamedTuple):
    """Each publication has its own: the hub records no pseudopotentials or cutoffs to match them by."""

    publication: str
    code: str | None = None
    functional: str | None = None

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.publication, self.code, self.functional)))


class Reaction(NamedTuple):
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
        for term in self.terms:
            if term.name == name:
                return term.system
        return None

    @property
    def product(self) -> str | None:
        """The system of its one adsorbed product."""
        products = [term.system for term in self.terms if term.coefficient > 0 and term.species]
        return products[0] if len(products) == 1 else None


def reaction_from(label: str, fields: Mapping[str, Any], links: list[Term]) -> Reaction:
    """`fields` are the columns of the hub's table of reactions; `links` are its systems, without coefficients."""
    reactants, products = unpacked_json(fields["reactants"]), unpacked_json(fields["products"])
    net = {name: float(products.get(name, 0) - reactants.get(name, 0)) for name in reactants | products}
    # A name that is linked twice takes its coefficient once.
    terms = [link._replace(coefficient=net.pop(link.name, 0.0)) for link in links]
    terms += [Term(name, coefficient, None) for name, coefficient in net.items()]
    energy, barrier = (fields[name] for name in ("reaction_energy", "activation_energy"))
    return Reaction(
        label=label,
        method=Method(fields["pub_id"] or "unpublished", given(fields["dft_code"]), given(fields["dft_functional"])),
        equation=equation_of(reactants, products),
        terms=terms,
        energy=None if energy is None else finite(energy),
        activation_energy=None if barrier is None else finite(barrier),
        surface=fields["surface_composition"],
        facet=given(fields["facet"]),
        site=_site(unpacked_json(fields["sites"]) or {}, products),
    )


def _site(sites: dict[str, Any], products: dict[str, float]) -> str | None:
    """The sites of the products. The hub's keys come with or without `star`."""
    species = {name.removesuffix("star") for name in products}
    values = [value for name, value in sites.items() if name.removesuffix("star") in species]
    labels = [label for value in values for label in (value if isinstance(value, list) else [value]) if label]
    return ", ".join(map(str, labels)) or None


@dataclass
class HubFile:
    source: Source
    publications: list[Publication]
    systems: dict[str, Frame] = field(default_factory=dict)
    reactions: list[Reaction] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    methods: dict[str, Method] = field(default_factory=dict)  # of systems, where no reaction is needed to tell

    def slab_formula(self, reaction: Reaction) -> str | None:
        clean = self.systems.get(reaction.system_named(CLEAN_SLAB) or "")
        return clean.structure.formula if clean else None

    def keep(self, reactions: list[Reaction]) -> None:
        """Only some reactions, and the systems that they link."""
        self.reactions = reactions
        linked = {term.system for reaction in self.reactions for term in reaction.terms}
        self.systems = {name: frame for name, frame in self.systems.items() if name in linked}

    def recomputes(self, reaction: Reaction) -> bool:
        """Whether the linked systems give the published energy. A band counts as last image minus first."""
        images = sorted((int(t.name[3:]), t) for t in reaction.terms if t.name[:3] == "neb" and t.name[3:].isdigit())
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
