"""The ordered fcc alloys of a screen: A1 (Pt), L12 (Pt3Ni) and L10 (NiPt)."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Self

import numpy as np
from ase.data import atomic_numbers
from ase.formula import Formula

from storehouse.errors import InputError
from storehouse.geometry.structures import Structure, by_share

FCC_SITES = np.array([[0, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]])
# Which of an alloy's elements sits on each site. L10's layers alternate along c.
OCCUPATION = {"A1": (0, 0, 0, 0), "L12": (1, 0, 0, 0), "L10": (0, 0, 1, 1)}


@dataclass(frozen=True, order=True)
class Alloy:
    prototype: str
    elements: tuple[str, ...]  # the hub's A, then its B

    @classmethod
    def of(cls, composition: Mapping[str, int]) -> Self | None:
        """None if no prototype has these proportions."""
        elements = tuple(by_share(composition))
        counts = [composition[symbol] for symbol in elements]
        if not counts or min(counts) < 1 or len(counts) > 2:
            return None
        prototype = "A1" if len(counts) == 1 else {1.0: "L10", 3.0: "L12"}.get(counts[0] / counts[1])
        return cls(prototype, elements) if prototype else None

    @classmethod
    def parse(cls, formula: str) -> Self:
        """Pt3Ni, NiPt3 and Ni3Pt9 are one alloy."""
        alloy = cls.of(parse_formula(formula))
        if alloy is None:
            raise InputError(f"{formula!r} is not a metal, a 3:1 alloy or a 1:1 alloy")
        return alloy

    @property
    def name(self) -> str:
        return ("3" if self.prototype == "L12" else "").join(self.elements)

    def bulk(self, a: float, c: float) -> Structure:
        numbers = np.array([atomic_numbers[self.elements[role]] for role in OCCUPATION[self.prototype]], dtype="u1")
        cell = np.diag([a, a, c]).astype(float)
        return Structure(numbers, FCC_SITES @ cell, np.zeros(4, dtype=bool), cell, np.ones(3, dtype=bool))


def parse_formula(formula: str) -> Counter[str]:
    try:
        counts = Counter(Formula(re.sub(r"\s", "", formula), strict=True).count())
    except (ValueError, IndexError):
        counts = Counter()
    if not counts or "X" in counts or min(counts.values()) < 1:
        raise InputError(f"{formula!r} is not a chemical formula; symbols are spelled like Pt")
    return counts


def parse_element(symbol: str) -> str:
    """A lone symbol is unambiguous in any letter case."""
    spelled = symbol.strip().capitalize()
    if not atomic_numbers.get(spelled):
        raise InputError(f"{symbol!r} is not a chemical element")
    return spelled


def alloys_of(elements: Iterable[str]) -> list[Alloy]:
    """Every A1, L12 and L10 of these elements: 37 give 2,035."""
    metals = sorted(set(map(parse_element, elements)))
    return [
        *(Alloy("A1", (metal,)) for metal in metals),
        *(Alloy("L12", pair) for pair in permutations(metals, 2)),
        *(Alloy("L10", pair) for pair in combinations(metals, 2)),
    ]
