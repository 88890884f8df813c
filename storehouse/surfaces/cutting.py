"""Cut slabs from a bulk crystal, once per distinct termination."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import permutations, product
from math import gcd
from typing import Any

import numpy as np
import spglib

from storehouse.errors import InputError
from storehouse.geometry.lattice import reduce_lattice
from storehouse.geometry.matching import Sheet, align
from storehouse.geometry.neighbours import nearest_neighbours
from storehouse.geometry.structures import Batch, Structure

Miller = tuple[int, int, int]
HIGHEST_INDEX = 7
NARROWEST_CELL = 5.0  # Å that a cell spans, unless a size is given; 2x2 for fcc(111)
SAME_PLANE = 0.1  # Å
MOST_SLAB_ATOMS = 2000


@dataclass(frozen=True)
class SlabShape:
    """The defaults are Catalysis-Hub's. A layer is about as thick as a close-packed one, on any facet."""

    size: tuple[int, int] | None = None
    layers: int = 3
    fixed_layers: int | None = None  # all but the top one
    vacuum: float = 20.0  # Å in all

    def __post_init__(self) -> None:
        if not 1 <= self.layers <= 30 or not 0 <= (self.fixed_layers or 0) <= self.layers:
            raise InputError("A slab has 1 to 30 layers, and no more fixed layers than that.")
        if self.size is not None and not (len(self.size) == 2 and all(1 <= n <= 20 for n in self.size)):
            raise InputError("A slab's size is two numbers from 1 to 20, such as 2x2.")
        if not 10 <= self.vacuum <= 200:
            raise InputError(f"The vacuum, on both sides together, must be 10 to 200 Å, not {self.vacuum}.")


def parse_facet(text: str) -> Miller:
    """111, (1,1,1), 1 1 1 and 1-10."""
    indices = [int(index) for index in re.findall(r"-?\d", text)]
    if len(indices) != 3 or re.search(r"[^-\d\s,()]", text) or not 0 < max(map(abs, indices)) <= HIGHEST_INDEX:
        raise InputError(
            f"{text!r} is not a facet: give three Miller indices up to {HIGHEST_INDEX}, such as 111, or 001 for 0001"
        )
    h, k, m = (index // gcd(*indices) for index in indices)
    return h, k, m


def facet_name(miller: Miller) -> str:
    return "".join(map(str, miller))


def cubic_family(miller: Miller) -> list[Miller]:
    """The orientations that are equivalent in a cubic cell, such as 100, 010 and 001, the usual one first."""
    return sorted({(h, k, m) for h, k, m in permutations(map(abs, miller))}, reverse=True)


@dataclass(frozen=True, eq=False)
class Cut:
    """A slab in fractions of its bulk's cell, so that one cut serves every alloy of a prototype."""

    miller: Miller
    origins: np.ndarray  # (atoms,) the bulk atom that each is a copy of, from the bottom up
    fractions: np.ndarray  # (atoms, 3)
    in_plane: np.ndarray  # (2, 3)
    depth: np.ndarray  # (atoms,) layer, from 0 at the top
    is_top_plane: np.ndarray  # (atoms,)
    fixed: np.ndarray
    vacuum: float

    def to_slab(self, bulk_cell: np.ndarray) -> np.ndarray:
        """The matrix from fractions to a frame with the first cell vector along x and the normal along z."""
        first, second = self.in_plane @ bulk_cell
        across = second - (second @ first) / (first @ first) * first
        axes = np.array([first, across, np.linalg.solve(bulk_cell, self.miller)]).T
        return bulk_cell @ (axes / np.sqrt((axes * axes).sum(axis=0)))

    def build(self, bulk: Structure, matrix: np.ndarray | None = None) -> Structure:
        """`matrix` is that of `to_slab`, where the caller already has it."""
        matrix = self.to_slab(bulk.cell) if matrix is None else matrix
        positions = self.fractions @ matrix
        positions[:, 2] += self.vacuum / 2 - positions[:, 2].min()
        cell = np.vstack([self.in_plane @ matrix, [0, 0, positions[:, 2].max() + self.vacuum / 2]])
        # Rounding makes the coordinates, and so the rows' keys, the same on every machine.
        return Structure(
            bulk.numbers[self.origins],
            positions.round(8) + 0.0,
            self.fixed,
            cell.round(8) + 0.0,
            np.ones(3, dtype=bool),
        )

    def termination(self, slab: Structure) -> str:
        return slab.subset(self.is_top_plane).reduced_formula


def conventional_cell(bulk: Structure) -> Structure:
    """The cell that Miller indices customarily refer to, without symmetrising the atoms."""
    cell, fractions, numbers = _ask_spglib(spglib.standardize_cell, bulk, bulk.numbers, no_idealize=True)
    return Structure(
        numbers.astype("u1"), fractions @ cell, np.zeros(len(numbers), dtype=bool), np.array(cell), bulk.pbc
    )


def space_group(bulk: Structure) -> int:
    return _ask_spglib(spglib.get_symmetry_dataset, bulk, bulk.numbers).number


def _ask_spglib(function: Callable[..., Any], bulk: Structure, numbers: np.ndarray, **options: bool) -> Any:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about how it reports errors
        answer = function((bulk.cell, bulk.positions @ np.linalg.inv(bulk.cell), numbers), symprec=0.01, **options)
    if answer is None:
        raise InputError(f"The symmetry of {bulk.formula} cannot be found. Do two of its atoms overlap?")
    return answer


def cut_slabs(bulk: Structure, orientations: list[Miller], shape: SlabShape) -> list[Cut]:
    """Every termination of these orientations that differs from the others."""
    cuts: list[tuple[Cut, Sheet]] = []
    for miller in orientations:
        for cut in _terminations(bulk, miller, shape):
            slab = cut.build(bulk)
            sheet = Sheet.upright(slab)
            if all(align(sheet, other, SAME_PLANE) is None for _, other in cuts):
                cuts.append((cut, sheet))
    return [cut for cut, _ in cuts]


def _terminations(bulk: Structure, miller: Miller, shape: SlabShape) -> list[Cut]:
    gradient = np.linalg.solve(bulk.cell, miller)
    period = 1 / np.linalg.norm(gradient)  # the crystal repeats this far along the normal
    fractions = bulk.positions @ np.linalg.inv(bulk.cell)
    in_plane = _surface_cell(bulk, miller, shape.size)

    tops = np.sort((fractions @ miller * period + SAME_PLANE / 2) % period) - SAME_PLANE / 2
    tops = tops[np.diff(tops, append=np.inf) > SAME_PLANE]
    spacing = nearest_neighbours(Batch.of([bulk]), np.arange(len(bulk)), 1, 8.0).distances.max()
    planes_per_layer = max(1, round(np.sqrt(2 / 3) * spacing * len(tops) / period))
    planes = planes_per_layer * shape.layers
    thickness = period * (planes / len(tops) + 2)
    area = np.linalg.norm(np.cross(*(in_plane @ bulk.cell)))
    if (count := area * period * planes / len(tops) * len(bulk) / abs(np.linalg.det(bulk.cell))) > MOST_SLAB_ATOMS:
        raise InputError(f"That slab would have {count:,.0f} atoms; the limit is {MOST_SLAB_ATOMS:,}.")

    # Every atom of the crystal in a prism under the surface cell.
    prism = np.vstack([in_plane, np.linalg.solve(bulk.cell.T, gradient * period)])
    corners = np.array(list(product((0, 1), (0, 1), (-thickness, period)))) @ prism
    ranges = (
        np.arange(low, high)
        for low, high in zip(np.floor(corners.min(0)) - 2, np.ceil(corners.max(0)) + 2, strict=True)
    )
    points = (np.stack(np.meshgrid(*ranges), -1).reshape(-1, 1, 3) + fractions).reshape(-1, 3)
    across = points @ np.linalg.inv(prism)
    inside = np.flatnonzero((np.floor(across[:, :2] + 1e-6) == 0).all(axis=1))
    inside = inside[np.lexsort(across[inside].round(5).T)]

    cuts = []
    for top in tops[::-1]:
        below = inside[across[inside, 2] < top + SAME_PLANE / 2]
        rises = np.diff(across[below, 2], append=across[below[-1], 2]) > SAME_PLANE
        plane = np.cumsum(rises[::-1])[::-1]
        atoms, plane = below[plane < planes], plane[plane < planes]
        depth = plane // planes_per_layer
        free_layers = 1 if shape.fixed_layers is None else shape.layers - shape.fixed_layers
        cuts.append(
            Cut(
                miller,
                atoms % len(bulk),
                points[atoms],
                in_plane,
                depth,
                plane == 0,
                depth >= free_layers,
                shape.vacuum,
            )
        )
    return cuts


def _surface_cell(bulk: Structure, miller: Miller, size: tuple[int, int] | None) -> np.ndarray:
    """Sizes count cells of the lattice with all elements alike, so 2x2 is four atoms a layer for any fcc alloy."""
    parent, own = (
        np.array(_ask_spglib(spglib.standardize_cell, bulk, numbers, to_primitive=True, no_idealize=True)[0], order="C")
        for numbers in (np.ones(len(bulk), dtype=int), bulk.numbers)
    )
    parent = reduce_lattice(parent, bulk.pbc)[0]
    vectors = (np.indices((4 * HIGHEST_INDEX + 1,) * 3).reshape(3, -1).T - 2 * HIGHEST_INDEX) @ parent
    lengths = np.linalg.norm(vectors, axis=1)
    flat = (np.abs(vectors @ np.linalg.solve(bulk.cell, miller)) < 1e-3) & (lengths > 0.1)
    vectors = vectors[flat][np.argsort(lengths[flat].round(4), kind="stable")]
    first = vectors[0]
    second = next(v for v in vectors if np.linalg.norm(np.cross(first, v)) > 0.1 and v @ first > -1e-6)

    def repeats(vector: np.ndarray, counts: range | list[int]) -> list[int]:
        steps = vector @ np.linalg.inv(own)
        return [n for n in counts if np.allclose(n * steps, np.rint(n * steps), atol=0.02)]

    scaled = []
    for axis, vector in enumerate((first, second)):
        least = int(np.ceil(NARROWEST_CELL / np.linalg.norm(vector)))
        fitting = repeats(vector, [size[axis]] if size else range(least, least + len(bulk) + 1))
        if not fitting:
            step = repeats(vector, range(1, len(bulk) + 2))[0]
            raise InputError(
                f"The order of this alloy does not fit that size on ({facet_name(miller)}): use multiples of {step}."
            )
        scaled.append(fitting[0] * vector)
    return np.array(scaled) @ np.linalg.inv(bulk.cell)
