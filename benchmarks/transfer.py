"""The shipped bridge on thick random-alloy slabs from another DFT code, before and after fine-tuning."""

from collections.abc import Iterator
from pathlib import Path

import ase.db
import numpy as np
from ase import Atoms
from ase.build import fcc111

from benchmarks.common import Result, errors, reference_data, store_of
from storehouse import Store
from storehouse.geometry.lattice import minimum_image
from storehouse.geometry.layout import find_layout
from storehouse.geometry.structures import Batch
from storehouse.sources.atoms import to_frame
from storehouse.surfaces.sites import occupied_sites

TUNED_ON, TESTED_ON = ("agpdpt", "irru", "pdpt"), ("irpt", "pdru", "pdptru")
PER_FILE, EPOCHS = 100, 100
FIXED = 18  # atoms; the files list them in the order of ASE's builder


def ideal_start(relaxed: Atoms) -> Atoms | None:
    """The lattice of the two fixed layers, continued upwards, with the adsorbate upright 1.5 Å over its site."""
    batch = Batch.of([to_frame(relaxed).structure])
    layout = find_layout(batch)
    (site,) = occupied_sites(batch, layout)
    if site is None:
        return None
    spacing = np.linalg.norm(relaxed.positions[1] - relaxed.positions[0])
    lattice = fcc111("X", (3, 3, 5), a=spacing * np.sqrt(2)).positions
    start = relaxed.copy()
    start.positions[FIXED : len(lattice)] = (lattice - lattice[0] + relaxed.positions[0])[FIXED:]
    anchor = layout.anchor[0]
    point = relaxed.positions[anchor] + (
        site.vectors + minimum_image(start.positions - relaxed.positions, batch[0])[site.atoms]
    ).mean(axis=0)
    for atom in np.flatnonzero(layout.adsorbate):
        start.positions[atom] = point + np.array([0, 0, 1.5 if atom == anchor else 2.47])
    return start


def pairs_in(names: tuple[str, ...]) -> tuple[list[Atoms], list[Atoms]]:
    pairs = []
    for name in names:
        rows = list(ase.db.connect(reference_data() / "alloys" / f"{name}.db", use_lock_file=False).select("natoms>45"))
        ends = [rows[index].toatoms() for index in np.random.default_rng(0).permutation(len(rows))[:PER_FILE]]
        pairs += [(start, end) for end in ends if (start := ideal_start(end)) is not None]
    # Equal starts would be stored, and so generated, only once.
    for number, (start, _) in enumerate(pairs):
        start.info = {"number": number}
    return [start for start, _ in pairs], [end for _, end in pairs]


def ratio(path: Path, model: str, names: tuple[str, ...]) -> tuple[float, str]:
    starts, ends = pairs_in(names)
    store = store_of(path, starts)
    store.generate(model, device="cpu")
    generated, unchanged = (
        errors(list(store.structures(stage="generated")), ends).mean(),
        errors(starts, ends).mean(),
    )
    return (
        generated / unchanged,
        f"{generated / unchanged:.2f} ({generated:.3f} and {unchanged:.3f} Å, {len(starts)} pairs)",
    )


def run(scratch: Path) -> Iterator[Result]:
    value, text = ratio(scratch / "shipped.db", "shipped", TUNED_ON + TESTED_ON)
    yield Result("DMAE on thick random alloys, over the start's", text, "≤ 0.7", value <= 0.7)
    store = Store(scratch / "tuning.db", progress=False)
    store.ingest_pairs(*pairs_in(TUNED_ON), method="GPAW RPBE")
    store.train_bridge("tuned", parent="shipped", epochs=EPOCHS, validation=0, device="cpu")
    store.save_model("tuned", scratch / "tuned.safetensors")
    value, text = ratio(scratch / "tuned.db", str(scratch / "tuned.safetensors"), TESTED_ON)
    yield Result("The same on three files, after fine-tuning on the others", text, "≤ 1/3", value <= 1 / 3)
