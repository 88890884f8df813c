"""Relax, with CHGNet, the kinds of start that the DFT pairs lack: make_potential_pairs.py FOLDER.

Batches that are in FOLDER are skipped, so it resumes. Each file holds starts and ends in turn.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import ase.io
import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from storehouse.energy.descent import Rule
from storehouse.energy.loading import load_energy_model
from storehouse.energy.relax import relax
from storehouse.files import replacing
from storehouse.geometry.structures import UP, Batch
from storehouse.models.files import shipped
from storehouse.records import Frame
from storehouse.sources.atoms import to_atoms
from storehouse.surfaces.bulks import Alloy
from storehouse.surfaces.cutting import SlabShape, cut_slabs
from storehouse.surfaces.lattices import estimate_lattice, prototype_bulk
from storehouse.surfaces.molecules import BUILT_IN, Molecule
from storehouse.surfaces.placement import place
from storehouse.surfaces.site_search import find_sites

BATCH_SIZE = 12
# Batch numbers, which are also the seeds.
NEW_KINDS = range(130)
DFT_KINDS = range(1000, 1036)  # these show where CHGNet and DFT differ
STRAINED = range(2000, 2010)
LATE = ["Ni", "Cu", "Ru", "Rh", "Pd", "Ag", "Ir", "Pt", "Au", "Co"]
METALS = [symbol for symbol in shipped("bridge").settings["elements"] if symbol not in "H C N O S".split()]  # noqa: SIM905
ADSORBATES = [*BUILT_IN, *["O", "OH"] * 4, "H2O"]
# Facet, shape, whether the atoms are shuffled and strained, and the share of starts.
FAMILIES = [
    ((1, 1, 1), SlabShape(), False, 0.42),
    ((1, 0, 0), SlabShape(), False, 0.16),
    ((1, 1, 0), SlabShape(size=(2, 1), layers=3), False, 0.10),
    ((1, 1, 1), SlabShape(layers=4, fixed_layers=2), True, 0.08),
    ((1, 1, 1), SlabShape(layers=5, fixed_layers=2), True, 0.20),
    ((1, 1, 1), SlabShape(size=(3, 3), layers=4, fixed_layers=1), True, 0.04),
]
potential = load_energy_model("chgnet")


@cache
def stretch(symbol):
    """CHGNet's lattice constant over DFT's. Relaxing at DFT's would put a false strain into every layer."""
    metal, scales = Alloy.parse(symbol), np.linspace(0.95, 1.04, 7)
    a = estimate_lattice(metal).a
    energies = potential.evaluate(Batch.of([metal.bulk(a * scale, a * scale) for scale in scales])).energies
    fine = np.linspace(0.96, 1.03, 141)
    return fine[np.polyval(np.polyfit(scales, energies, 3), fine).argmin()]


@cache
def cuts(prototype, facet, shape):
    found = cut_slabs(prototype_bulk(prototype), [facet], shape)
    return [(cut, find_sites(cut.build(prototype_bulk(prototype)), UP)) for cut in found]


def random_start(rng, batch):
    """A start, the factor by which CHGNet wants it larger, and its labels."""
    facet, shape, is_shuffled, _ = FAMILIES[rng.choice(len(FAMILIES), p=[family[3] for family in FAMILIES])]
    pool = LATE if rng.random() < (0.9 if is_shuffled else 0.45) else METALS
    first, second, third = rng.choice(pool, 3, replace=False).tolist()
    compositions = [{first: 3, second: 1}, {first: 1, second: 1}, {first: 1}]
    alloy = Alloy.of(compositions[2 if is_shuffled else rng.choice(3, p=[0.55, 0.3, 0.15])])
    if (facet, shape, alloy.prototype) == ((1, 1, 1), SlabShape(), "A1"):
        alloy = Alloy.parse("Ni")  # DFT has the other pure metals
    is_clean = False
    if batch in STRAINED:
        facet, shape, is_shuffled = (1, 1, 1), SlabShape(layers=4, fixed_layers=2), False
        alloy, is_clean = Alloy.parse(rng.choice(LATE)), rng.random() < 0.2
    if batch in DFT_KINDS:
        facet, shape, is_shuffled, _ = FAMILIES[0]
        is_clean = rng.random() < 0.6
        alloy = Alloy.of(compositions[rng.choice(3, p=[0.5, 0.3, 0.2]) if is_clean else 2])
    options = cuts(alloy.prototype, facet, shape)
    cut, sites = options[rng.integers(len(options))]
    bulk = alloy.bulk(*estimate_lattice(alloy))
    slab, along = cut.build(bulk), np.ones(3)
    if is_shuffled:
        symbols = rng.choice([first, second, third], len(slab), p=rng.dirichlet([1.0, 1.0, 0.3]))
        a = np.mean([estimate_lattice(Alloy.parse(symbol)).a for symbol in symbols]) * rng.normal(1, 0.012)
        bulk = alloy.bulk(a, a)
        slab = replace(cut.build(bulk), numbers=np.array([atomic_numbers[s] for s in symbols], dtype="u1"))
    elif batch in STRAINED:
        along = np.array([*[rng.uniform(0.97, 1.03)] * 2, 1])
        slab = replace(slab, positions=slab.positions * along, cell=slab.cell * along)
    elif rng.random() < 0.1 and batch not in DFT_KINDS:
        slab.numbers[cut.depth == 0] = atomic_numbers["Pt"]
    scale = np.mean([stretch(chemical_symbols[number]) for number in slab.numbers])
    labels = {"facet": "".join(map(str, facet)), "shuffled": is_shuffled, "like_dft": batch in DFT_KINDS}
    if (rng.random() < 0.08 and shape != SlabShape()) or is_clean:
        return slab, scale, labels
    site, molecule = sites[rng.integers(len(sites))], Molecule.named(rng.choice(ADSORBATES))
    ideal = cut.to_slab(prototype_bulk(alloy.prototype).cell)
    corners = slab.positions[site.atoms[0]] + along * (site.vectors @ np.linalg.solve(ideal, cut.to_slab(bulk.cell)))
    return slab.with_atoms(molecule.numbers, place(slab, site.atoms, corners, UP, molecule)), scale, labels


def make_pairs(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number in (*NEW_KINDS, *DFT_KINDS, *STRAINED):
        path = folder / f"{number:03}.traj"
        if path.exists():
            continue
        rng = np.random.default_rng(number)
        starts, scales, labels = zip(*(random_start(rng, number) for _ in range(BATCH_SIZE)), strict=True)
        scaled = Batch.of(
            [replace(s, positions=s.positions * k, cell=s.cell * k) for s, k in zip(starts, scales, strict=True)]
        )
        result = relax(potential, scaled, Rule(fmax=0.06, max_steps=50))
        images = []
        for index in np.flatnonzero(result.converged):
            moves = (result.positions - scaled.positions)[scaled.span(index)] / scales[index]
            for structure in (starts[index], starts[index].moved_to(starts[index].positions + moves)):
                images.append(to_atoms(Frame(structure)))
                images[-1].info = labels[index]
        with replacing(path) as partial:
            ase.io.write(partial, images)
        print(f"batch {number}: {len(images) // 2} pairs, {result.force_calls.sum()} force calls", flush=True)


if __name__ == "__main__":
    make_pairs(Path(sys.argv[1]))
