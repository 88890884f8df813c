"""Gather one method's adsorption energies, published and computed, for a site-energy model to learn from."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row

from storehouse.errors import InputError
from storehouse.hashing import content_key
from storehouse.jobs.site_scoring import OTHER_SLABS, places_of, plain_label, too_strained
from storehouse.models.site_fitting import SlabEnergies
from storehouse.records import Model
from storehouse.store.database import Database
from storehouse.store.energies import methods_with_energies, published_energies, relaxed_energies
from storehouse.store.models import find_model, name_of_key
from storehouse.surfaces.bulks import Alloy, parse_formula
from storehouse.surfaces.shells import site_shells

Results = dict[tuple[Alloy, str], dict[float, tuple[float, str | None]]]  # by alloy and adsorbate, then by meV


@dataclass(frozen=True)
class MethodEnergies:
    name: str
    method: Model
    slabs: list[SlabEnergies]
    published: set[tuple[str, str]]  # the alloys and adsorbates that have energies from outside this store
    left_out: Counter[str]


def load_energies(database: Database, name: str | None) -> MethodEnergies:
    with database.reading() as connection:
        name, method, method_id = _choose_method(connection, name)
        published, relaxed = published_energies(connection, method_id), relaxed_energies(connection, method_id)
    results: Results = defaultdict(dict)
    left_out = _add_published(results, published)
    from_outside = {(alloy.name, adsorbate) for alloy, adsorbate in results}
    left_out += _add_relaxed(results, relaxed)

    by_alloy: dict[Alloy, dict[str, list[tuple[float, str | None]]]] = defaultdict(dict)
    for alloy, adsorbate in sorted(results, key=lambda cell: (cell[0].name, cell[1])):
        by_alloy[alloy][adsorbate] = list(results[alloy, adsorbate].values())
    slabs = [SlabEnergies(places_of(alloy), energies) for alloy, energies in by_alloy.items()]
    return MethodEnergies(name, method, slabs, from_outside, left_out)


def _choose_method(connection: Connection, name: str | None) -> tuple[str, Model, int]:
    methods = methods_with_energies(connection)
    if not methods:
        raise InputError(
            "The store has no adsorption energies. "
            "Add some with `ingest energies`, `ingest catalysis-hub`, `ingest runs` or `refine`."
        )
    listed = "; ".join(sorted(methods))
    if name is None and len(methods) > 1:
        raise InputError(f"Energies of different methods are never mixed. Pass one as --method: {listed}.")
    method = find_model(connection, next(iter(methods)) if name is None else name)
    if method is None or (first_name := name_of_key(connection, method.key)) not in methods:
        raise InputError(f"{name!r} has no published or relaxed energies. Pass one of these as --method: {listed}.")
    return first_name, method, methods[first_name]


def _add_published(results: Results, rows: Sequence[Row[Any]]) -> Counter[str]:
    alloys = {formula: Alloy.of(parse_formula(formula)) for formula in {row.alloy for row in rows}}
    left_out = Counter[str]()
    # A result that is listed both with and without its site counts once, with it.
    for row in sorted(rows, key=lambda row: row.site is not None):
        if (alloy := alloys[row.alloy]) is None:
            left_out["not a metal, a 3:1 or a 1:1 alloy"] += 1
        elif strained := row.lattice_a and too_strained(alloy, row.lattice_a, row.lattice_c):
            left_out[strained] += 1
        else:
            results[alloy, row.adsorbate][round(row.energy, 3)] = (row.energy, row.site and plain_label(row.site))
    return left_out


def _add_relaxed(results: Results, rows: Sequence[Row[Any]]) -> Counter[str]:
    left_out, taken = Counter[str](), set()
    for row in rows:
        if reason := _why_unusable(row):
            left_out[reason] += 1
        elif (site := (Alloy.parse(row.alloy), row.adsorbate, plain_label(row.site))) in taken:
            left_out["ended at the same site as a lower one"] += 1
        else:
            taken.add(site)
            results[site[:2]][round(row.energy, 3)] = (row.energy, site[2])
    return left_out


def _why_unusable(row: Row[Any]) -> str | None:
    if row.failed_check:
        return f"flagged as {row.failed_check}"
    if not row.prototype or "+" in row.adsorbate:
        return OTHER_SLABS
    if plain_label(row.site or "") not in site_shells(row.prototype):
        return "ended at no top, bridge or hollow site"
    if row.energy is None:
        return "no adsorption energy yet, which `score --pending` gives with this method as --model"
    return too_strained(Alloy.parse(row.alloy), row.lattice_a, row.lattice_c)


def mark(alloy: str, adsorbate: str, energy: float | None = None) -> int:
    """How a model remembers that it learned this energy or, without one, any of this adsorbate on this alloy."""
    return int(content_key(alloy, adsorbate, None if energy is None else round(1000 * energy))[:15], 16)


def marks_of(slabs: Sequence[SlabEnergies]) -> frozenset[int]:
    return frozenset(
        mark(slab.alloy, adsorbate, energy)
        for slab in slabs
        for adsorbate, listed in slab.energies.items()
        for energy in (None, *(energy for energy, _ in listed))
    )


def explained(left_out: Counter[str]) -> str:
    return "".join(f" Left out: {count:,} ({reason})." for reason, count in left_out.items())
