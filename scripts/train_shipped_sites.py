"""Train the shipped site-energy model: train_shipped_sites.py MAMUN_FOLDER SCRATCH_STORE."""

import json
import sys
from pathlib import Path

from storehouse import Store
from storehouse.models.files import shipped_path

METHOD = "BEEF-vdW of Mamun, Winther, Boes and Bligaard, Sci. Data 6, 76 (2019), CC BY 4.0"

folder, store = Path(sys.argv[1]), Store(sys.argv[2])
for table in ("reactions.csv", "site_energies.csv"):
    print(store.ingest_energies(folder / table, method=METHOD))

# The error is measured on a twin that leaves some alloys out; the shipped model trains on them all.
measured = store.train_energy()
print(measured, json.dumps(measured.training["validation"], indent=1), sep="\n")
final = store.train_energy(validation=0)
print(final)
store.save_model(final.name, shipped_path("sites"), force=True)
