"""The clean surfaces that an enumeration asks for: of fcc alloys, or of the user's own bulk or slab."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from typing import Any, Self

import numpy as np
from ase.data import atomic_numbers

from storehouse.errors import InputError
from storehouse.geometry.layout import find_layout, is_molecular
from storehouse.geometry.matching import Sheet, slab_sheets
from storehouse.geometry.structures import UP, Batch, Structure
from storehouse.jobs.lists import as_list, as_size, split_facets
from storehouse.records import Frame, Skip, SlabFacts
from storehouse.sources.given import Structures, input_name, read_one
from storehouse.store.codec import decode_structure
from storehouse.store.database import Database
from storehouse.store.slabs import ingested_bulks, ingested_lattices
from storehouse.surfaces.bulks import Alloy, alloys_of, parse_element
from storehouse.surfaces.cutting import (
    Cut,
    Miller,
    SlabShape,
    conventional_cell,
    cubic_family,
    cut_slabs,
    facet_name,
    parse_facet,
)
from storehouse.surfaces.lattices import (
    FEWEST_LAYERS,
    Lattice,
    estimate_lattice,
    lattice_of_bulk,
    plain_slab_facts,
    prototype_bulk,
)
from storehouse.surfaces.site_search import SiteSet


@dataclass(frozen=True)
class SurfaceRequest:
    alloys: Sequence[str] = ()
    elements: Sequence[str] = ()
    bulk: Structures | None = None
    slab: Structures | None = None
    facets: Sequence[str] = ("111",)
    skin: str | None = None
    shape: SlabShape = SlabShape()  # noqa: RUF009

    @classmethod
    def of(cls, **options: Any) -> Self:
        options["size"] = as_size(options.get("size"))
        shape = SlabShape(
            **{field.name: options.pop(field.name) for field in fields(SlabShape) if field.name in options}
        )
        options |= {name: as_list(options[name]) for name in ("alloys", "elements") if name in options}
        if "facets" in options:
            options["facets"] = split_facets(options["facets"])
        return cls(**options, shape=shape)

    def __post_init__(self) -> None:
        if not (self.alloys or self.elements or self.bulk is not None or self.slab is not None):
            raise InputError("Say what to enumerate: --elements, --alloys, --bulk or --slab.")
        if not self.facets:
            raise InputError("Name at least one facet, such as 111.")
        if self.slab is not None and (self.skin or self.shape != SlabShape() or list(self.facets) != ["111"]):
            raise InputError("A --slab is used as it is. Facets, skin, size, layers and vacuum apply to bulks.")

    @property
    def parameters(self) -> dict[str, Any]:
        given = {name: input_name(value) for name in ("bulk", "slab") if (value := getattr(self, name)) is not None}
        listed = {name: list(getattr(self, name)) for name in ("alloys", "elements", "facets")}
        return listed | given | {"skin": self.skin} | asdict(self.shape)


@dataclass(frozen=True, eq=False)
class Surface:
    frame: Frame
    sheet: Sheet
    facts: SlabFacts
    sites: SiteSet


def build_surfaces(database: Database, request: SurfaceRequest) -> tuple[int, Iterator[Surface | Skip]]:
    """How many there will be, and each as it is built. Bad requests are refused before the first."""
    facets = list(dict.fromkeys(parse_facet(facet) for facet in request.facets))
    skin = parse_element(request.skin) if request.skin else None
    if skin and is_molecular(skin):
        raise InputError(f"A skin is a metal, which {skin} is not.")
    own = [] if request.slab is None else [_own_slab(request.slab)]
    if request.bulk is not None:
        own += _own_bulk(request.bulk, facets, request.shape, skin)

    alloys = dict.fromkeys([*map(Alloy.parse, request.alloys), *alloys_of(request.elements)])
    families = list(dict.fromkeys(cubic_family(facet)[0] for facet in facets))
    plans = [
        (alloy, plan)
        for alloy in alloys
        for facet in families
        for plan in _plans(alloy.prototype, facet, request.shape, _role(alloy, skin))
    ]
    lattices = _stored_lattices(database, set(alloys))

    def surfaces() -> Iterator[Surface | Skip]:
        yield from own
        for alloy, plan in plans:
            try:
                lattice = lattices.get(alloy.name) or estimate_lattice(alloy)
            except InputError as error:
                yield Skip(alloy.name, str(error))
                continue
            surface = plan.surface(alloy.bulk(*lattice), skin)
            facts, atoms = surface.facts, len(plan.cut.origins)
            if "skin" not in str(facts.termination):
                facts = facts._replace(is_standard=True)
                if (
                    plan.facet == "111"
                    and atoms == 4 * request.shape.layers >= 4 * FEWEST_LAYERS
                    and request.shape.size in (None, (2, 2))
                ):
                    facts = plain_slab_facts(alloy, lattice, atoms)
            yield replace(surface, facts=facts)

    return len(own) + len(plans), surfaces()


def _stored_lattices(database: Database, wanted: set[Alloy]) -> dict[str, Lattice]:
    """From the first ingested slab of each alloy or, better, its first relaxed bulk."""
    with database.reading() as connection:
        lattices = {alloy: Lattice(a, c) for alloy, a, c in reversed(ingested_lattices(connection))}
        structures = map(decode_structure, reversed(ingested_bulks(connection)))
    bulks = [lattice_of_bulk(bulk) for bulk in structures if Alloy.of(bulk.composition) in wanted]
    return lattices | {alloy.name: lattice for alloy, lattice in filter(None, bulks)}


@dataclass(frozen=True, eq=False)
class _Plan:
    """A cut and its sites in fractions of the bulk cell, found once and used for every alloy of a prototype."""

    cut: Cut
    facet: str
    suffix: str  # tells terminations with the same top plane apart
    sites: SiteSet

    def surface(self, bulk: Structure, skin: str | None) -> Surface:
        matrix = self.cut.to_slab(bulk.cell)
        plain = self.cut.build(bulk, matrix)
        slab, termination = _skinned(plain, self.cut, skin), self.cut.termination(plain)
        if skin and not np.array_equal(slab.numbers, plain.numbers):
            termination = f"{skin} skin" if self.facet == "111" else f"{skin} skin on {termination}"
        return Surface(
            Frame(slab),
            Sheet.upright(slab),
            SlabFacts(self.facet, termination + self.suffix, bulk.reduced_formula),
            self.sites.transformed(matrix),
        )


def _skinned(slab: Structure, cut: Cut, skin: str | None) -> Structure:
    if skin is None:
        return slab
    return replace(slab, numbers=np.where(cut.depth == 0, atomic_numbers[skin], slab.numbers).astype("u1"))


def _role(alloy: Alloy, skin: str | None) -> str | None:
    """The skin's element among the stand-ins of `prototype_bulk`."""
    return skin and dict(zip(alloy.elements, ("Pt", "Ni"), strict=False)).get(skin, "Au")


@cache
def _plans(prototype: str, facet: Miller, shape: SlabShape, skin: str | None) -> list[_Plan]:
    return _plan_cuts(prototype_bulk(prototype), cubic_family(facet), shape, skin)


def _plan_cuts(bulk: Structure, orientations: list[Miller], shape: SlabShape, skin: str | None) -> list[_Plan]:
    plans, seen = [], Counter[str]()
    for cut in cut_slabs(bulk, orientations, shape):
        slab, to_fractions = cut.build(bulk), np.linalg.inv(cut.to_slab(bulk.cell))
        suffix = "" if cut.miller == orientations[0] else f" ({facet_name(cut.miller)})"
        seen[cut.termination(slab) + suffix] += 1
        if (repeat := seen[cut.termination(slab) + suffix]) > 1:
            suffix += f" #{repeat}"
        sites = SiteSet.of(_skinned(slab, cut, skin), UP).transformed(to_fractions)
        plans.append(_Plan(cut, facet_name(orientations[0]), suffix, sites))
    return plans


def _own_bulk(given: Structures, facets: Sequence[Miller], shape: SlabShape, skin: str | None) -> list[Surface]:
    structure = read_one(given).structure
    if find_layout(Batch.of([structure])).dimensions[0] != 3:
        raise InputError(f"{input_name(given)} is not a bulk crystal: it has vacuum. For a slab, use --slab.")
    bulk = conventional_cell(structure)
    return [plan.surface(bulk, skin) for facet in facets for plan in _plan_cuts(bulk, [facet], shape, skin)]


def _own_slab(given: Structures) -> Surface:
    frame = read_one(given)
    layout = find_layout(batch := Batch.of([frame.structure]))
    if not layout.is_slab[0] or layout.anchor[0] >= 0:
        raise InputError(f"{input_name(given)} is not a clean slab with vacuum above it.")
    (sheet,) = slab_sheets(batch, layout, [0])
    return Surface(frame, sheet, SlabFacts(), SiteSet.of(frame.structure, layout.normal[0]))
