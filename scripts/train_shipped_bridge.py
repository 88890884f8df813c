"""Train the shipped bridge: python -m scripts.train_shipped_bridge MAMUN_FOLDER PAIRS_FOLDER SCRATCH_FOLDER.

PAIRS_FOLDER is what make_potential_pairs.py wrote. Run it again to resume. The results are left in SCRATCH_FOLDER:
held_out.safetensors belongs in benchmarks/, and bridge.safetensors in storehouse/models/weights/.
"""

import sys
from pathlib import Path

import ase.io
import numpy as np

from scripts.potential_corrections import corrected
from storehouse import Store
from storehouse.models.files import read_model
from storehouse.models.loading import load_bridge

DFT = (
    "Quantum ESPRESSO BEEF-vdW of Mamun, Winther, Boes and Bligaard, Sci. Data 6, 76 (2019), "
    "doi 10.1038/s41597-019-0080-z, CC BY 4.0"
)
POTENTIAL = "CHGNet of Deng et al., Nat. Mach. Intell. 5, 1031 (2023), with heights corrected towards that DFT"
REBUILT = 0.6  # Å that a metal atom moves when CHGNet rebuilds a random alloy's surface

data, pairs, scratch = map(Path, sys.argv[1:])
store = Store(scratch / "training.db")


def stage(name, **options):
    if not (path := scratch / f"{name}.safetensors").exists():
        print(trained := store.train_bridge(device="cpu", **options), flush=True)
        store.save_model(trained.name, path)
    return path


def is_learnable(start, end):
    moves = np.linalg.norm(end.positions - start.positions, axis=1)
    return not start.info["shuffled"] or moves[start.numbers > 16].max() < REBUILT


for part in ("adsorbates", "slabs"):
    print(store.ingest_pairs(data / f"{part}_initial.extxyz", data / f"{part}_relaxed.extxyz", method=DFT))
dft_only = stage("dft_only", epochs=1200)

images = [atoms for path in sorted(pairs.glob("[0-9]*.traj")) for atoms in ase.io.read(path, ":")]
starts = images[::2]
both = zip(starts, corrected(starts, images[1::2], load_bridge(read_model(dft_only))), strict=True)
kept = [(start, end) for start, end in both if not start.info["like_dft"] and is_learnable(start, end)]
for facet in ("111", "100", "110"):
    own = zip(*(pair for pair in kept if pair[0].info["facet"] == facet), strict=True)
    print(store.ingest_pairs(*map(list, own), method=POTENTIAL, approximate=True, facet=facet), flush=True)

# The error of this stage can be measured. The last adds the pairs that it was measured on.
held_out = stage("held_out", parent=str(dft_only), epochs=400)
stage("bridge", parent=str(held_out), epochs=100, validation=0)
