"""Name an adsorbate from its bonds, so that isomers such as CHO and COH differ."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from ase.data import chemical_symbols, covalent_radii

from storehouse.geometry.checks import BONDED
from storehouse.geometry.lattice import minimum_images
from storehouse.geometry.layout import Layout
from storehouse.geometry.structures import Batch, Structure

_BINDING_RANK = {"C": 0, "N": 1, "O": 2, "S": 3, "H": 5}
_CUSTOMARY = {"OH2": "H2O", "SH2": "H2S", "COO": "CO2", "OO": "O2", "NN": "N2", "NOO": "NO2", "HH": "H2"}


def name_adsorbate(adsorbate: Structure, height: np.ndarray) -> str:
    """Heavy atoms in bond order, each with its hydrogens. Separate pieces are joined by `+`."""
    lowest_first = adsorbate.subset(np.argsort(height, kind="stable"))
    alone = Batch.of([lowest_first])
    bonded = _bonds(alone.numbers[None], alone.positions[None], alone.cells, alone.pbc)
    return _name(tuple(lowest_first.numbers.tolist()), bonded.tobytes())


def name_adsorbates(batch: Batch, layout: Layout, structures: Iterable[int]) -> dict[int, str]:
    """As `name_adsorbate`, for those of these structures that have one."""
    chosen = np.zeros(len(batch), dtype=bool)
    chosen[list(structures)] = True
    atoms = np.flatnonzero(layout.adsorbate & chosen[batch.owners])
    atoms = atoms[np.lexsort((layout.height[atoms], batch.owners[atoms]))]
    sizes = np.bincount(batch.owners[atoms], minlength=len(batch))
    names = {}
    for size in np.unique(sizes[sizes > 0]).tolist():
        alike, members = np.flatnonzero(sizes == size), atoms[sizes[batch.owners[atoms]] == size].reshape(-1, size)
        bonded = _bonds(batch.numbers[members], batch.positions[members], batch.cells[alike], batch.pbc[alike])
        for index, numbers, bonds in zip(alike.tolist(), batch.numbers[members].tolist(), bonded, strict=True):
            names[index] = _name(tuple(numbers), bonds.tobytes())
    return names


def _bonds(numbers: np.ndarray, positions: np.ndarray, cells: np.ndarray, pbc: np.ndarray) -> np.ndarray:
    """(molecules, atoms, atoms) for molecules of one size."""
    radii, apart = covalent_radii[numbers], positions[:, None] - positions[:, :, None]
    offsets = np.arange(len(cells) + 1) * numbers.shape[1] ** 2
    shortest = minimum_images(apart.reshape(-1, 3), offsets, cells, pbc).reshape(apart.shape)
    return np.linalg.norm(shortest, axis=-1) < BONDED * (radii[:, None] + radii[:, :, None])


def binding_rank(symbol: str) -> int:
    """Low for the elements that an adsorbate usually binds through, and is named from."""
    return _BINDING_RANK.get(symbol, 4)


def piece_count(name: str) -> int:
    return name.count("+") + 1


@lru_cache(maxsize=4096)
def _name(numbers: tuple[int, ...], bonds: bytes) -> str:
    symbols = [chemical_symbols[number] for number in numbers]
    if len(symbols) == 1:
        return symbols[0]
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
