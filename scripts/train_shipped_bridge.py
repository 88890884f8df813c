"""Train the shipped bridge: train_shipped_bridge.py MAMUN_FOLDER SCRATCH_STORE. Run it again to resume.

With a third argument, `last`, it starts from the first stage's saved weights.
"""

import sys
from pathlib import Path

from storehouse import Store
from storehouse.models.files import shipped_path

HELD_OUT_BRIDGE = Path(__file__).parent.parent / "benchmarks" / "held_out_bridge.safetensors"
METHOD = (
    "Quantum ESPRESSO BEEF-vdW of Mamun, Winther, Boes and Bligaard, Sci. Data 6, 76 (2019), "
    "doi 10.1038/s41597-019-0080-z, CC BY 4.0"
)

data, store = Path(sys.argv[1]), Store(sys.argv[2])
for part in ("adsorbates", "slabs"):
    print(store.ingest_pairs(data / f"{part}_initial.extxyz", data / f"{part}_relaxed.extxyz", method=METHOD))

# The first stage is the one whose error can be measured. The last adds the pairs that it was measured on.
if sys.argv[3:] != ["last"]:
    print(measured := store.train_bridge(epochs=1200, device="cpu"))
    store.save_model(measured.name, HELD_OUT_BRIDGE, force=True)
print(final := store.train_bridge(parent=str(HELD_OUT_BRIDGE), epochs=400, validation=0, device="cpu"))
store.save_model(final.name, shipped_path("bridge"), force=True)
