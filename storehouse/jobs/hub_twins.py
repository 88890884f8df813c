"""Tell which reactions are stored already from another source. The bulk copy has no ids to go by."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from storehouse.errors import InputError
from storehouse.geometry.structures import reduced_formula
from storehouse.sources.hub import CLEAN_SLAB, RECOMPUTE_TOLERANCE, Reaction
from storehouse.store.sources import StoredReaction
from storehouse.surfaces.bulks import parse_formula


@lru_cache(maxsize=8192)
def alloy_of(formula: str | None) -> str | None:
    try:
        return reduced_formula(parse_formula(formula or ""))
    except InputError:
        return None


def find_twins(
    reactions: Mapping[int, tuple[str | None, Reaction | StoredReaction]], stored: Iterable[StoredReaction]
) -> dict[int, str]:
    """The key of each (slab formula, reaction)'s twin: the same alloy and adsorbed terms, and the nearest energy."""
    alike = defaultdict(list)
    for row in stored:
        if row.energy is not None and row.slab:
            alike[_likeness(row.slab, row.terms)].append((row.energy, row.key))
    gaps = sorted(
        (abs(energy - reaction.energy), number, key)
        for number, (slab, reaction) in reactions.items()
        if alike and reaction.energy is not None
        for energy, key in alike.get(_likeness(slab, reaction.terms), [])
        if abs(energy - reaction.energy) <= RECOMPUTE_TOLERANCE
    )
    twins, taken = dict[int, str](), set()
    for _, number, key in gaps:
        if number not in twins and key not in taken:
            twins[number] = key
            taken.add(key)
    return twins


def _likeness(slab: str | None, terms: Iterable[Any]) -> Hashable:
    adsorbed = (term for term in terms if term.coefficient and term.name.endswith("star") and term.name != CLEAN_SLAB)
    return alloy_of(slab), frozenset((term.name, term.coefficient) for term in adsorbed)
