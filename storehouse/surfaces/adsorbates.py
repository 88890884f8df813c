"""Name an adsorbate from its bonds, so that isomers such as CHO and COH differ."""

from collections import Counter
from functools import lru_cache

import numpy as np
from ase.data import chemical_symbols, covalent_radii

from storehouse.geometry.checks import BONDED
from storehouse.geometry.lattice import distance_matrix
from storehouse.geometry.structures import Structure

_BINDING_RANK = {"C": 0, "N": 1, "O": 2, "S": 3, "H": 5}
_CUSTOMARY = {"OH2": "H2O", "SH2": "H2S", "COO": "CO2", "OO": "O2", "NN": "N2", "NOO": "NO2", "HH": "H2"}


def name_adsorbate(adsorbate: Structure, height: np.ndarray) -> str:
    """Heavy atoms in bond order, each with its hydrogens. Separate pieces are joined by `+`."""
    if len(adsorbate) == 1:
        return chemical_symbols[adsorbate.numbers[0]]
    lowest_first = adsorbate.subset(np.argsort(height, kind="stable"))
    radii = covalent_radii[lowest_first.numbers]
    bonded = distance_matrix(lowest_first) < BONDED * (radii[:, None] + radii)
    return _name(tuple(lowest_first.numbers.tolist()), bonded.tobytes())


def binding_rank(symbol: str) -> int:
    """Low for the elements that an adsorbate usually binds through, and is named from."""
    return _BINDING_RANK.get(symbol, 4)


def piece_count(name: str) -> int:
    return name.count("+") + 1


@lru_cache(maxsize=4096)
def _name(numbers: tuple[int, ...], bonds: bytes) -> str:
    symbols = [chemical_symbols[number] for number in numbers]
    bonded = np.frombuffer(bonds, dtype=bool).reshape(len(symbols), -1)
    unnamed = set(range(len(symbols)))

    def spell(atom: int) -> str:
        attached = [other for other in np.flatnonzero(bonded[atom]).tolist() if other in unnamed]
        unnamed.difference_update(attached)
        hydrogens = Counter(symbols[other] for other in attached)["H"]
        branches = sorted((spell(other) for other in attached if symbols[other] != "H"), key=lambda b: (len(b), b))
        return symbols[atom] + "H" * (hydrogens > 0) + str(hydrogens) * (hydrogens > 1) + "".join(branches)

    pieces = []
    while unnamed:
        first = min(unnamed, key=lambda atom: (binding_rank(symbols[atom]), atom))
        unnamed.remove(first)
        piece = spell(first)
        pieces.append(_CUSTOMARY.get(piece, piece))
    return "+".join(sorted(pieces))
