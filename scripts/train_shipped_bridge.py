"""Train the shipped bridge: train_shipped_bridge.py MAMUN_FOLDER SCRATCH_STORE. Run it again to resume."""

import sys
from pathlib import Path

from storehouse import Store
from storehouse.models.files import SHIPPED_BRIDGE

EPOCHS = 1200
METHOD = (
    "Quantum ESPRESSO BEEF-vdW of Mamun, Winther, Boes and Bligaard, Sci. Data 6, 76 (2019), "
    "doi 10.1038/s41597-019-0080-z, CC BY 4.0"
)

folder, store = Path(sys.argv[1]), Store(sys.argv[2])
for part in ("adsorbates", "slabs"):
    print(
        store.ingest_pairs(
            folder / f"{part}_initial.extxyz", folder / f"{part}_relaxed.extxyz", method=METHOD
        )
    )
report = store.train_bridge(epochs=EPOCHS, device="cpu")
print(report)
store.save_model(report.name, SHIPPED_BRIDGE, force=True)
