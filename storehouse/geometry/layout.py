"""Which way is up and which atoms are the adsorbate, worked out from the atoms alone."""

from dataclasses import dataclass

import numpy as np
from ase.data import atomic_numbers
from numba import njit

from storehouse.geometry.lattice import dot
from storehouse.geometry.structures import Batch

VACUUM = 5.0  # Å without atoms: wider than any layer spacing
LAYER_GAP = 0.9  # Å: more than a layer buckles, less than layers are apart
LATTICE_DEPTH = 3.0  # Å under the top: deeper than an adsorbate sinks
LATTICE_FRINGE = 2.0  # Å under the lowest metal atom that its anions can reach
LATTICE_RISE = 1.65  # Å over the top metal atom: higher than an oxide's or sulfide's own anions sit

_IS_MOLECULAR = np.zeros(len(atomic_numbers), dtype=bool)
_IS_MOLECULAR[[atomic_numbers[s] for s in ("H", "C", "N", "O", "F", "P", "S", "Cl", "Br", "I")]] = True


def is_molecular(symbol: str) -> bool:
    return bool(_IS_MOLECULAR[atomic_numbers[symbol]])


@dataclass(frozen=True, eq=False)
class Layout:
    dimensions: np.ndarray  # (structures,) directions without vacuum: 2 for a slab
    axis: np.ndarray  # (structures,) the cell vector that crosses the vacuum
    normal: np.ndarray  # (structures, 3) unit vector out of the adsorbing side
    anchor: np.ndarray  # (structures,) the binding atom, counted within its structure, or -1
    height: np.ndarray  # (atoms,) along the normal, with the slab in one piece
    adsorbate: np.ndarray  # (atoms,) bool

    @property
    def is_slab(self) -> np.ndarray:
        return self.dimensions == 2


def find_layout(batch: Batch, adsorbate: np.ndarray | None = None) -> Layout:
    """Pass the `adsorbate` mask where a start or a clean slab has already settled it."""
    owners, rows = batch.owners, np.arange(len(batch))
    normals, spacings = _lattice_planes(batch)
    framework = _framework(batch)
    gaps, heights = _widest_gaps(batch.positions, batch.offsets, batch.pbc, framework, normals, spacings)
    axis = np.argmax(gaps, axis=0)
    dimensions = (gaps < VACUUM).sum(axis=0)
    height = np.choose(axis[owners], heights)

    side = _adsorbing_side(batch, height, framework)
    height = height * side[owners]
    # An atom far under the slab has left the surface and crossed the vacuum.
    strayed = height < _lowest(batch, height, framework) - LATTICE_FRINGE
    height = height + strayed * (spacings * batch.pbc)[rows, axis][owners]
    if adsorbate is None:
        adsorbate = _adsorbate(batch, height, framework) & (dimensions == 2)[owners]

    # Hydrogen binds only where the adsorbate has nothing else.
    rank = np.where(adsorbate, height + 1e3 * (batch.numbers == 1), np.inf)
    lowest = np.lexsort((rank, owners))[batch.offsets[:-1]]
    anchor = np.where(adsorbate[lowest], lowest - batch.offsets[:-1], -1)
    return Layout(dimensions, axis, normals[rows, axis] * side[:, None], anchor, height, adsorbate)


def _lattice_planes(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """For each cell vector, the unit normal of the other two and the spacing of their planes."""
    normals = np.cross(np.roll(batch.cells, -1, axis=1), np.roll(batch.cells, -2, axis=1))
    # A slab that is not periodic upwards may have no third vector.
    missing = ~batch.cells.any(axis=2, keepdims=True)
    cells = np.where(missing, normals, batch.cells)
    normals = np.cross(np.roll(cells, -1, axis=1), np.roll(cells, -2, axis=1))
    normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-30)
    spacings = (normals * cells).sum(axis=2)
    return np.where(spacings[..., None] < 0, -normals, normals), np.maximum(np.abs(spacings), 1e-30)


@njit(cache=True)
def _widest_gaps(
    positions: np.ndarray,
    offsets: np.ndarray,
    pbc: np.ndarray,
    framework: np.ndarray,
    normals: np.ndarray,
    spacings: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Along each normal: the widest stretch without framework atoms, and each atom's height from its middle."""
    gaps, heights = np.full((3, len(pbc)), np.inf), np.empty((3, len(positions)))
    planes = np.empty(len(positions))
    for s in range(len(pbc)):
        for axis in range(3):
            height, spacing, count = heights[axis], spacings[s, axis], 0
            for atom in range(offsets[s], offsets[s + 1]):
                height[atom] = dot(positions[atom], normals[s, axis])
                if pbc[s, axis]:
                    height[atom] %= spacing
                    if framework[atom]:  # sorted as they come, which for so few beats a call to sort
                        slot, count = count, count + 1
                        while slot and planes[slot - 1] > height[atom]:
                            planes[slot], slot = planes[slot - 1], slot - 1
                        planes[slot] = height[atom]
            if pbc[s, axis]:
                widest, above = planes[0] + spacing - planes[count - 1], planes[0]
                for slot in range(1, count):
                    if planes[slot] - planes[slot - 1] >= widest:
                        widest, above = planes[slot] - planes[slot - 1], planes[slot]
                gaps[axis, s] = widest
                for atom in range(offsets[s], offsets[s + 1]):
                    height[atom] = (height[atom] - (above - widest / 2)) % spacing
    return gaps, heights


def _lowest(batch: Batch, height: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each atom, the least height `among` its structure's atoms."""
    return -batch.max(np.where(among, -height, -np.inf))[batch.owners]


def _per_element(batch: Batch, per_atom: np.ndarray) -> np.ndarray:
    """For each atom, the sum of `per_atom` over its structure's atoms of the same element."""
    group = batch.owners * len(_IS_MOLECULAR) + batch.numbers
    return np.bincount(group, weights=per_atom)[group]


def _framework(batch: Batch) -> np.ndarray:
    """The metal atoms or, in a metal-free sheet, those of the commonest element after hydrogen."""
    metal = ~_IS_MOLECULAR[batch.numbers]
    share = _per_element(batch, batch.numbers != 1)
    return np.where(batch.max(metal)[batch.owners], metal, share == batch.max(share)[batch.owners])


def _adsorbing_side(batch: Batch, height: np.ndarray, framework: np.ndarray) -> np.ndarray:
    """+1 or -1: towards the free atoms, else towards the molecular ones, else along the cell vector."""
    centred = height - (batch.sum(height * framework) / batch.sum(framework * 1.0))[batch.owners]
    free, molecular = batch.sum(centred * (framework & ~batch.fixed)), batch.sum(centred * ~framework)
    return np.select([np.abs(free) > 1.0, np.abs(molecular) > 0.5], [np.sign(free), np.sign(molecular)], 1.0)


def _adsorbate(batch: Batch, height: np.ndarray, framework: np.ndarray) -> np.ndarray:
    top, bottom = -_lowest(batch, -height, framework), _lowest(batch, height, framework)
    # Under the lowest metal, plentiful atoms are a layer of anions; a lone one has strayed there.
    plentiful = _per_element(batch, np.ones(len(height))) >= batch.sum(framework * 0.5)[batch.owners]
    deep = height < np.maximum(top - LATTICE_DEPTH, bottom + 0.3)
    deep &= height > bottom - np.where(plentiful, LATTICE_FRINGE, 0.3)
    in_lattice = _per_element(batch, framework | deep) > 0
    return ~in_lattice | (~framework & (height > top + LATTICE_RISE))
