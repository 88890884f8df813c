"""Lattice constants of ordered fcc alloys: from a small fitted model, or read off a slab or bulk."""

import json
from functools import cache
from importlib.resources import files
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from ase.data import atomic_numbers, reference_states

from storehouse.errors import InputError
from storehouse.geometry.matching import Sheet
from storehouse.geometry.structures import Structure
from storehouse.records import SlabFacts
from storehouse.surfaces.bulks import OCCUPATION, Alloy
from storehouse.surfaces.cutting import Cut, SlabShape, conventional_cell, cut_slabs, space_group
from storehouse.surfaces.slabs import is_same_slab

FEWEST_LAYERS = 3  # of a slab that stands for its alloy
_CRYSTALS = {"A1": (225, 4), "L12": (221, 4), "L10": (123, 2)}  # space group, and atoms in its conventional cell


class Lattice(NamedTuple):
    a: float  # Å, of the four-atom cell
    c: float


@cache
def _fitted() -> dict[str, Any]:
    return json.loads(files("storehouse.surfaces").joinpath("lattices.json").read_text("utf-8"))


def corrections(first: np.ndarray, second: np.ndarray, couplings: np.ndarray) -> np.ndarray:
    """A bilinear form in two elements' factors, each with a constant one in front."""
    left = couplings[0] + first @ couplings[1:]
    return left[..., 0] + (left[..., 1:] * second).sum(axis=-1)


def estimate_lattice(alloy: Alloy) -> Lattice:
    """The mean atomic volume of the pure metals, with fitted corrections to it and to L10's c/a."""
    model = _fitted()
    volumes = [model["pure"].get(symbol, 0) ** 3 or 4 * _experimental_volume(symbol) for symbol in alloy.elements]
    volume, ratio = sum(volumes[role] for role in OCCUPATION[alloy.prototype]) / 4, 1.0
    if len(alloy.elements) == 2 and model["factors"].keys() >= set(alloy.elements):
        first, second = (np.array(model["factors"][symbol]) for symbol in alloy.elements)
        volume *= np.exp(corrections(first, second, np.array(model[alloy.prototype])))
        if alloy.prototype == "L10":
            first, second = (np.array(model["shape_factors"][symbol]) for symbol in alloy.elements)
            ratio = float(np.clip(np.exp(corrections(first, second, np.array(model["shape"]))), 0.65, 1.25))
    a = (volume / ratio) ** (1 / 3)
    return Lattice(round(float(a), 5), round(float(a * ratio), 5))


def _experimental_volume(symbol: str) -> float:
    from ase.build import bulk as reference_crystal  # half a second, for metals that few screens have

    state = reference_states[atomic_numbers[symbol]]
    if not state or state["symmetry"] not in ("fcc", "bcc", "hcp"):
        raise InputError(f"no lattice is known for {symbol}; ingest its relaxed bulk, or pass one with --bulk")
    crystal = reference_crystal(symbol)
    return float(crystal.get_volume() / len(crystal))


def prototype_bulk(prototype: str) -> Structure:
    """A stand-in on an ideal lattice, with platinum as A and nickel as B."""
    return Alloy(prototype, ("Pt", "Ni")).bulk(4.0, 4.0)


@cache
def close_packed_cut(prototype: str, layers: int) -> Cut:
    (cut,) = cut_slabs(prototype_bulk(prototype), [(1, 1, 1)], SlabShape(size=(2, 2), layers=layers))
    return cut


def lattice_of_slab(sheet: Sheet) -> tuple[Alloy, Lattice] | None:
    """The alloy of which this is the plain 2x2 (111) slab, if it is one."""
    alloy, (layers, extra) = Alloy.of(sheet.as_structure().composition), divmod(len(sheet.numbers), 4)
    if alloy is None or extra or not FEWEST_LAYERS <= layers <= 30:
        return None
    u, v = sheet.frame[:2]
    sides = np.linalg.norm([u, v, u - v if u @ v > 0 else u + v], axis=1)
    # One side lies in the plane of the two a axes. The other two are equal, and span a and c.
    for base, left, right in permutations(sides):
        a = base / np.sqrt(2)
        if abs(left - right) < 0.01 and left > a:
            lattice = Lattice(float(a), float(np.sqrt(left**2 - a**2) if alloy.prototype == "L10" else a))
            slab = close_packed_cut(alloy.prototype, layers).build(alloy.bulk(*lattice))
            if is_same_slab(Sheet.upright(slab), sheet):
                return alloy, lattice
    return None


def plain_slab_facts(alloy: Alloy, lattice: Lattice, atoms: int) -> SlabFacts:
    return SlabFacts("111", alloy.name, alloy.name, True, atoms // 4, 4, alloy.prototype, *lattice)


def strain(alloy: Alloy, lattice: Lattice) -> float:
    """How much longer than expected the lattice is, on average over its axes."""
    try:
        expected = estimate_lattice(alloy)
    except InputError:  # nothing is expected of this element
        return 0.0
    return float((lattice.a**2 * lattice.c / (expected.a**2 * expected.c)) ** (1 / 3) - 1)


def lattice_of_bulk(bulk: Structure) -> tuple[Alloy, Lattice] | None:
    """The alloy of which this is the bulk, in any cell, if it is one."""
    alloy = Alloy.of(bulk.composition)
    if alloy is None:
        return None
    try:
        cell = conventional_cell(bulk)
    except InputError:
        return None
    group, (a, _, c) = space_group(bulk), np.linalg.norm(cell.cell, axis=1)
    if (group, len(cell)) != _CRYSTALS[alloy.prototype]:
        return None
    return alloy, Lattice(float(a * np.sqrt(2) if alloy.prototype == "L10" else a), float(c))
