"""Train the shipped bridge: train_shipped_bridge.py MAMUN_FOLDER SCRATCH_FOLDER. Run it again to resume.

A model file as a third argument stands in for the first stage.
"""

import sys
from pathlib import Path

import ase.io
from make_potential_pairs import make_pairs

from storehouse import Store
from storehouse.models.files import shipped_path

HELD_OUT_BRIDGE = Path(__file__).parent.parent / "benchmarks" / "held_out_bridge.safetensors"
METHOD = (
    "Quantum ESPRESSO BEEF-vdW of Mamun, Winther, Boes and Bligaard, Sci. Data 6, 76 (2019), "
    "doi 10.1038/s41597-019-0080-z, CC BY 4.0"
)

data, scratch = Path(sys.argv[1]), Path(sys.argv[2])
images = [atoms for path in make_pairs(scratch / "pairs") for atoms in ase.io.read(path, ":")]
store = Store(scratch / "bridge.db")
for part in ("adsorbates", "slabs"):
    print(store.ingest_pairs(data / f"{part}_initial.extxyz", data / f"{part}_relaxed.extxyz", method=METHOD))
print(store.ingest_pairs(images[::2], images[1::2], method="CHGNet", approximate=True))


def stage(**options):
    print(report := store.train_bridge(device="cpu", **options))
    return report.name


dft_only = sys.argv[3] if len(sys.argv) > 3 else stage(where="model != 'CHGNet'", epochs=1200)
measured = stage(parent=dft_only, epochs=200)
store.save_model(measured, HELD_OUT_BRIDGE, force=True)
# The last stage adds the pairs that the error was measured on.
store.save_model(stage(parent=measured, epochs=60, validation=0), shipped_path("bridge"), force=True)
