"""The slab under an adsorbate: recognising it, naming its facet."""

from collections import Counter

import numpy as np
from ase.data import atomic_numbers

from storehouse.geometry.layout import LAYER_GAP
from storehouse.geometry.matching import Alignment, Sheet, align
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch, Structure

SAME_SLAB = 1.1  # Å: above any relaxation that keeps the stacking, below the 1.4 Å that changes it


def is_same_slab(first: Sheet, second: Sheet) -> bool:
    return align(first, second, SAME_SLAB) is not None


def best_alignment(moving: Sheet, target: Sheet) -> Alignment | None:
    return align(moving, target, SAME_SLAB, closest=True)


def highest_atoms(structure: Structure, height: np.ndarray, composition: Counter[str]) -> np.ndarray:
    """A mask of the topmost atoms that make up `composition`."""
    chosen = np.zeros(len(structure), dtype=bool)
    for symbol, count in composition.items():
        atoms = np.flatnonzero(structure.numbers == atomic_numbers[symbol])
        chosen[atoms[np.argsort(-height[atoms])[:count]]] = True
    return chosen


def layer_sizes(sheet: Sheet) -> list[int]:
    """The atoms in each layer of a close-packed slab, from the bottom up."""
    height = np.sort(sheet.positions @ sheet.frame[2])
    return np.bincount(np.cumsum(np.diff(height, prepend=height[0]) > LAYER_GAP)).tolist()


def top_layer(sheet: Sheet) -> Structure:
    return sheet.as_structure().subset(np.argsort(sheet.positions @ sheet.frame[2])[-layer_sizes(sheet)[-1] :])


def recognise_facet(sheet: Sheet) -> str | None:
    """`111` for flat close-packed layers in ABC order. Other faces leave their indices in doubt."""
    slab = sheet.as_structure()
    height = slab.positions @ sheet.frame[2]
    lowest = np.argsort(height)[:1]
    around = nearest_neighbours(Batch.of([slab]), lowest, 60, 12.0)
    rise, nearest = around.vectors[0] @ sheet.frame[2], around.distances[0, 0]
    lateral = np.sqrt(np.maximum(around.distances[0] ** 2 - rise**2, 0))
    in_layer = lateral[np.abs(rise) < 0.1 * nearest]
    next_layer = lateral[(rise > 0.6 * nearest) & (rise < 1.1 * nearest)]
    between = (rise > 0.1 * nearest) & (rise < 0.6 * nearest)
    third_layer = lateral[(rise > 1.3 * nearest) & (rise < 2.1 * nearest)]
    if between.any() or len(in_layer) < 6 or len(next_layer) < 3 or not len(third_layer):
        return None
    hexagonal = in_layer[5] < 1.25 * in_layer[0] and next_layer[2] < 1.5 * next_layer[0]
    return "111" if hexagonal and third_layer.min() > 0.25 * nearest else None
