"""One structure, and many of them as flat arrays. Lengths are in Å."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import gcd, hypot
from typing import Self

import numpy as np
from ase.data import chemical_symbols

UP = np.array([0.0, 0.0, 1.0])  # the normal of the slabs that are built here


@dataclass(frozen=True, eq=False)
class Structure:
    numbers: np.ndarray  # (atoms,) uint8
    positions: np.ndarray  # (atoms, 3) float64
    fixed: np.ndarray  # (atoms,) bool
    cell: np.ndarray  # (3, 3) float64, one vector per row
    pbc: np.ndarray  # (3,) bool

    def __len__(self) -> int:
        return len(self.numbers)

    def moved_to(self, positions: np.ndarray) -> Self:
        return replace(self, positions=positions)

    def with_atoms(self, numbers: np.ndarray, positions: np.ndarray) -> Self:
        """With free atoms added at the end."""
        return self.with_each(numbers, positions[None])[0]

    def with_each(self, numbers: np.ndarray, placements: np.ndarray) -> list[Self]:
        """A copy for each placement (copies, atoms, 3) of the same free atoms."""
        fixed = np.concatenate([self.fixed, np.zeros(len(numbers), dtype=bool)])
        numbers = np.concatenate([self.numbers, numbers])
        copies = np.empty((len(placements), len(numbers), 3))
        copies[:, : len(self)], copies[:, len(self) :] = self.positions, placements
        return [type(self)(numbers, positions, fixed, self.cell, self.pbc) for positions in copies]

    def subset(self, atoms: np.ndarray) -> Self:
        return type(self)(self.numbers[atoms], self.positions[atoms], self.fixed[atoms], self.cell, self.pbc)

    @property
    def number_bytes(self) -> bytes:
        return self.numbers.astype("u1", copy=False).tobytes()

    @property
    def composition(self) -> Counter[str]:
        return Counter(count_elements(self.number_bytes))

    @property
    def formula(self) -> str:
        """Alphabetical, as Catalysis-Hub writes it: Ni3Pt9."""
        return _formula(self.number_bytes)

    @property
    def elements_by_share(self) -> list[str]:
        """The commonest element first; equal shares in alphabetical order."""
        return by_share(self.composition)

    @property
    def reduced_formula(self) -> str:
        return _reduced_formula(self.number_bytes)

    @property
    def setting(self) -> tuple[int, int]:
        """Its fixed atoms and its box in Å. Only where both agree does a clean slab's energy cancel."""
        return int(np.count_nonzero(self.fixed)), round(max(hypot(*vector) for vector in self.cell.tolist()))


def count_elements(numbers: bytes) -> dict[str, int]:
    """From atomic numbers, one a byte. Zeros are passed over."""
    return {chemical_symbols[number]: numbers.count(number) for number in dict.fromkeys(numbers) if number}


@lru_cache(maxsize=1024)
def _formula(numbers: bytes) -> str:
    return _spell(sorted(count_elements(numbers).items()))


@lru_cache(maxsize=1024)
def _reduced_formula(numbers: bytes) -> str:
    return reduced_formula(count_elements(numbers))


def reduced_formula(counts: Mapping[str, int]) -> str:
    """Pt3Ni for Ni3Pt9."""
    divisor = gcd(*counts.values())
    return _spell([(symbol, counts[symbol] // divisor) for symbol in by_share(counts)])


def by_share(counts: Mapping[str, int]) -> list[str]:
    return sorted(counts, key=lambda symbol: (-counts[symbol], symbol))


def _spell(counts: list[tuple[str, int]]) -> str:
    return "".join([f"{symbol}{count}" if count > 1 else symbol for symbol, count in counts])


@dataclass(frozen=True, eq=False)
class Batch:
    """Structure `i` owns the atoms `offsets[i]:offsets[i + 1]`."""

    numbers: np.ndarray  # (atoms,)
    positions: np.ndarray  # (atoms, 3)
    fixed: np.ndarray  # (atoms,)
    cells: np.ndarray  # (structures, 3, 3)
    pbc: np.ndarray  # (structures, 3)
    offsets: np.ndarray  # (structures + 1,)

    @classmethod
    def of(cls, structures: Sequence[Structure]) -> Self:
        return cls(
            numbers=np.concatenate([s.numbers for s in structures]),
            positions=np.concatenate([s.positions for s in structures]),
            fixed=np.concatenate([s.fixed for s in structures]),
            cells=np.array([s.cell for s in structures]),
            pbc=np.array([s.pbc for s in structures]),
            offsets=np.cumsum([0, *map(len, structures)]),
        )

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, index: int) -> Structure:
        atoms = self.span(index)
        return Structure(
            self.numbers[atoms], self.positions[atoms], self.fixed[atoms], self.cells[index], self.pbc[index]
        )

    def __iter__(self) -> Iterator[Structure]:
        return map(self.__getitem__, range(len(self)))

    def span(self, index: int) -> slice:
        return slice(self._bounds[index], self._bounds[index + 1])

    @cached_property
    def _bounds(self) -> list[int]:
        return self.offsets.tolist()

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def owners(self) -> np.ndarray:
        """The structure of each atom."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def sum(self, per_atom: np.ndarray) -> np.ndarray:
        """Add up the values of each structure's atoms."""
        return np.add.reduceat(per_atom, self.offsets[:-1], axis=0)

    def max(self, per_atom: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(per_atom, self.offsets[:-1], axis=0)

    def atoms_of(self, structures: np.ndarray) -> np.ndarray:
        """The atom indices of the given structures, in their order."""
        sizes = self.sizes[structures]
        return np.repeat(self.offsets[structures] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())

    def take(self, structures: np.ndarray) -> Self:
        atoms = self.atoms_of(structures)
        return type(self)(
            self.numbers[atoms],
            self.positions[atoms],
            self.fixed[atoms],
            self.cells[structures],
            self.pbc[structures],
            np.concatenate([[0], np.cumsum(self.sizes[structures])]),
        )

    def moved_to(self, positions: np.ndarray) -> Self:
        return replace(self, positions=positions)
