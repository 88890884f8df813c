"""Train the shipped site-energy model: train_shipped_sites.py MAMUN_FOLDER SCRATCH_STORE."""

import csv
import json
import re
import sys
from pathlib import Path

import ase.io

from storehouse import Store
from storehouse.models.files import shipped_path

METHOD = "BEEF-vdW of Mamun, Winther, Boes and Bligaard, Sci. Data 6, 76 (2019), CC BY 4.0"

folder, store = Path(sys.argv[1]), Store(sys.argv[2])

# The tables name no site for C, N, O and S. The relaxed structures on pure metals do.
labels = Path(sys.argv[2]).with_suffix(".csv")
with labels.open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["slab", "adsorbate", "energy", "site"])
    for atoms in ase.io.read(folder / "adsorbates_relaxed.extxyz", ":"):
        if len(metals := set(atoms.symbols[:12])) == 1:
            (metal,), info = metals, atoms.info
            site = info["site"] + "|" + re.sub(rf"(?<![A-Z]){metal}(?![A-Z])", "A", info["site_type"])
            table.writerow([metal, info["adsorbate"], round(info["reaction_energy"], 5), site])
for path in (folder / "reactions.csv", folder / "site_energies.csv", labels):
    print(store.ingest_energies(path, method=METHOD))

# The error is measured on a twin that leaves some alloys out; the shipped model trains on them all.
measured = store.train_energy()
print(measured, json.dumps(measured.training["validation"], indent=1), sep="\n")
final = store.train_energy(validation=0)
print(final)
store.save_model(final.name, shipped_path("sites"), force=True)
