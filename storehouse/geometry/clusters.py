"""What a cluster is made of, whether it holds together, and what shape it has."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from ase.data import atomic_numbers, covalent_radii, vdw_radii

from storehouse.errors import InputError
from storehouse.geometry.checks import BROKEN, COLLIDED, Verdict
from storehouse.geometry.lattice import minimum_image
from storehouse.geometry.layout import VACUUM, find_layout
from storehouse.geometry.structures import Batch, Structure
from storehouse.threads import compiled

FEWEST_ATOMS, MOST_ATOMS = 2, 1000
LJ_ELEMENT, LJ_BOND = atomic_numbers["Ar"], 2 ** (1 / 6)
NEIGHBOUR = 1.2  # typical bonds; the second shell starts at 1.41
FLAT = 0.15  # bonds, as the root mean square distance from a plane
HOLLOW = 0.9  # bonds from the centre to the nearest atom
MULTIPLE_BOND = 0.55  # in place of COLLIDED, for the metals whose dimers are as short as V2's 0.58

_BINDS_MULTIPLY = np.isin(range(256), [atomic_numbers[symbol] for symbol in ("V", "Nb", "Ta", "Cr", "Mo", "W")])
_RADII = covalent_radii.copy()
_RADII[[2, 10, 18, 36, 54]] = vdw_radii[[2, 10, 18, 36, 54]]  # noble gases form no bonds


@dataclass(frozen=True, eq=False)
class System:
    """A composition. `LJ38` is 38 atoms, stored as argon, in Lennard-Jones units."""

    numbers: np.ndarray  # (atoms,) uint8, ascending
    is_reduced: bool

    @classmethod
    def named(cls, text: str) -> Self:
        name = re.sub(r"[\s_]", "", text.translate(str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")))
        reduced = re.fullmatch(r"(?i)lj-?([0-9]{1,9})", name)
        if not reduced and not re.fullmatch(r"([A-Z][a-z]?[0-9]{0,9})+", name):
            raise InputError(f"{text!r} is not a cluster's formula, such as LJ38, Au20 or Pt13Ni6.")
        counts: Counter[int] = Counter()
        for symbol, count in [("Ar", reduced[1])] if reduced else re.findall(r"([A-Z][a-z]?)([0-9]*)", name):
            if not atomic_numbers.get(symbol):
                raise InputError(f"{symbol} in {text!r} is not an element.")
            counts[atomic_numbers[symbol]] += int(count or 1)
        _check_size(counts.total())
        return cls(np.array(sorted(counts.elements()), dtype="u1"), bool(reduced))

    @classmethod
    def of(cls, cluster: Structure) -> Self:
        """Argon with bonds far shorter than its own is in Lennard-Jones units."""
        _check_size(len(cluster))
        is_argon = bool((cluster.numbers == LJ_ELEMENT).all())
        is_reduced = is_argon and survey(cluster.positions, np.full(len(cluster), LJ_BOND / 2)).stretch < 1.5
        return cls(np.sort(cluster.numbers), is_reduced)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def elements(self) -> list[int]:
        return sorted(set(self.numbers.tolist()))

    @property
    def is_mixed(self) -> bool:
        return bool(self.numbers[0] != self.numbers[-1])

    @property
    def name(self) -> str:
        """The commonest element first: Pt13Ni6."""
        atoms = self.at(np.zeros((len(self), 3)))
        counts = [(symbol, atoms.composition[symbol]) for symbol in atoms.elements_by_share]
        return f"LJ{len(self)}" if self.is_reduced else "".join(s + str(n) * (n > 1) for s, n in counts)

    def radii(self, numbers: np.ndarray | None = None) -> np.ndarray:
        """Half a bond for each atom, as far as it is known without a model."""
        numbers = self.numbers if numbers is None else numbers
        return np.full(len(numbers), LJ_BOND / 2) if self.is_reduced else _RADII[numbers]

    def at(self, positions: np.ndarray) -> Structure:
        return Structure(self.numbers, positions, np.zeros(len(self), dtype=bool), np.zeros((3, 3)), np.zeros(3, bool))


def isolated(structure: Structure) -> Structure:
    """Without its cell, and in one piece if it lay across the cell's faces."""
    positions = structure.positions
    if structure.pbc.any():
        _check_size(len(structure))
        if find_layout(Batch.of([structure])).dimensions[0]:
            raise InputError(f"It is no cluster: it lacks {VACUUM:g} Å of vacuum in some periodic direction.")
        positions, gaps, atom = positions.copy(), np.full(len(structure), np.inf), 0
        for _ in range(len(structure) - 1):
            # Join atoms one at a time, the nearest first.
            gaps[atom] = np.nan
            vectors = minimum_image(positions - positions[atom], structure)
            lengths = np.linalg.norm(vectors, axis=1)
            moved = (lengths < gaps) & (lengths < np.linalg.norm(positions - positions[atom], axis=1) - 1e-6)
            positions[moved] = positions[atom] + vectors[moved]
            atom = int(np.nanargmin(gaps := np.minimum(gaps, lengths)))
    return Structure(structure.numbers, positions, structure.fixed, np.zeros((3, 3)), np.zeros(3, dtype=bool))


def _check_size(count: int) -> None:
    if not FEWEST_ATOMS <= count <= MOST_ATOMS:
        raise InputError(f"A cluster has {FEWEST_ATOMS} to {MOST_ATOMS:,} atoms, not {count:,}.")


class Survey(NamedTuple):
    closest: float  # the shortest distance, over the two atoms' radii
    stretch: float  # the same for each atom's nearest neighbour, averaged
    connected: int  # atoms in the largest piece
    fivefold: int  # bonds ringed by five common neighbours: none in fcc, a row in a decahedron, many in an icosahedron
    shape: str  # planar, cage or compact

    def verdicts(self, numbers: np.ndarray) -> list[Verdict]:
        if self.closest < (MULTIPLE_BOND if _BINDS_MULTIPLY[numbers].any() else COLLIDED):
            return [Verdict("collision", f"two atoms are {self.closest:.2f} bond lengths apart")]
        if self.connected < len(numbers):
            return [Verdict("fragmented", f"its largest piece has {self.connected} of {len(numbers)} atoms")]
        return []


def survey(positions: np.ndarray, radii: np.ndarray) -> Survey:
    ratios = contact_ratios(positions, radii)
    closest, stretch, connected, fivefold = _count(ratios)
    centred, bond = positions - positions.mean(axis=0), 2 * radii.mean() * stretch
    is_flat = np.linalg.eigvalsh(centred.T @ centred)[0] < len(centred) * (FLAT * bond) ** 2
    is_hollow = (centred * centred).sum(axis=1).min() > (HOLLOW * bond) ** 2
    return Survey(closest, stretch, connected, fivefold, "planar" if is_flat else "cage" if is_hollow else "compact")


@compiled
def contact_ratios(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """(atoms, atoms): distance over the sum of radii, and infinity on the diagonal."""
    ratios = np.empty((len(points), len(points)))
    for i in range(len(points)):
        ratios[i, i] = np.inf
        for j in range(i):
            ratios[i, j] = ratios[j, i] = np.sqrt(squared_distance(points, i, points, j)) / (radii[i] + radii[j])
    return ratios


@compiled
def squared_distance(first: np.ndarray, i: int, second: np.ndarray, j: int) -> float:
    x, y, z = first[i, 0] - second[j, 0], first[i, 1] - second[j, 1], first[i, 2] - second[j, 2]
    return x * x + y * y + z * z


@compiled
def _count(ratios: np.ndarray) -> tuple[float, float, int, int]:
    count, closest, stretch = len(ratios), np.inf, 0.0
    for i in range(count):
        nearest = np.inf
        for j in range(count):
            nearest = min(nearest, ratios[i, j])
        closest, stretch = min(closest, nearest), stretch + nearest / count

    piece, sizes, fivefold, reach = np.arange(count), np.ones(count, dtype=np.int64), 0, NEIGHBOUR * stretch
    for i in range(count):
        for j in range(i):
            if ratios[i, j] < BROKEN and piece[i] != piece[j]:
                kept, joined = piece[j], piece[i]
                sizes[kept] += sizes[joined]
                for k in range(i + 1):
                    piece[k] = kept if piece[k] == joined else piece[k]
            if ratios[i, j] < reach:
                common = 0
                for k in range(count):
                    common += (ratios[i, k] < reach) & (ratios[j, k] < reach)
                fivefold += common == 5
    return closest, stretch, sizes.max(), fivefold
