"""Measure `train energy --from sites`: measure_energy_fine_tuning.py MAMUN_FOLDER SCRATCH_FOLDER [HALF].

Each trial learns from a few alloys and is scored on the others. Half 0 of the alloys is for choosing settings, and
half 1, the default, for reporting.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from storehouse import Store
from storehouse.jobs.curation import fingerprint
from storehouse.jobs.site_scoring import places_of, plain_label
from storehouse.models.files import read_model, shipped
from storehouse.models.site_ensemble import SiteEnsemble, summarise
from storehouse.surfaces.bulks import Alloy, alloys_of, parse_formula

TRIALS, ALLOYS, SITES = 12, 8, 3  # at most this many sites per alloy and adsorbate
LATE = {"Ag", "Au", "Cu", "Ir", "Ni", "Pd", "Pt", "Rh"}
folder, scratch, half = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 1


def mamun():
    """O at its lowest where three sites are known, and OH at its labelled sites."""
    rows, oxygen = defaultdict(dict), defaultdict(list)
    for row in csv.DictReader((folder / "reactions.csv").open()):
        if row["adsorbate"] == "O" and "2*" not in row["equation"]:
            oxygen[Alloy.of(parse_formula(row["slab"]))].append(float(row["reaction_energy"]))
    for alloy, energies in oxygen.items():
        if alloy and len(energies) >= 3 and fingerprint(alloy.name) % 2 == half:
            rows[alloy]["O", ""] = min(energies)
    for row in csv.DictReader((folder / "site_energies.csv").open()):
        alloy, site = Alloy.of(parse_formula(row["slab"])), plain_label(row["site"])
        if row["adsorbate"] == "OH" and alloy in rows and site in [place.label for place in places_of(alloy)]:
            rows[alloy]["OH", site] = min(float(row["reaction_energy"]), rows[alloy].get(("OH", site), np.inf))
    return rows


def changed(rows, rng):
    """A made-up functional: a slope, a shift per adsorbate and per element, and scatter."""
    shifts, slope = defaultdict(lambda: rng.normal(0, 0.1)), rng.uniform(0.85, 1.15)
    offsets = {name: rng.normal(0, 0.3) for name in ("O", "OH")}
    return {
        alloy: {
            (name, site): slope * energy + offsets[name] + np.mean([shifts[s] for s in alloy.elements]) + noise
            for ((name, site), energy), noise in zip(own.items(), rng.normal(0, 0.03, len(own)), strict=True)
        }
        for alloy, own in rows.items()
    }


def emt():
    store, rows = Store(scratch / f"emt{half}.db", progress=False), defaultdict(dict)
    alloys = [alloy.name for alloy in alloys_of(["Ag", "Al", "Au", "Cu", "Ni", "Pd", "Pt"])]
    store.enumerate(alloys=[name for name in alloys if fingerprint(name) % 2 == half], adsorbates="O,OH")
    store.refine("emt", where="stage = 'initial'", from_start=True, device="cpu")
    sql = "SELECT alloy, adsorbate, site, energy FROM adsorption_energies WHERE NOT flagged ORDER BY energy DESC"
    for row in store.query(sql).to_pylist():
        alloy, site = Alloy.parse(row["alloy"]), plain_label(row["site"] or "")
        if site in [place.label for place in places_of(alloy)]:
            rows[alloy][row["adsorbate"], site] = row["energy"]
    return dict(sorted(rows.items()))


def fine_tune(rows, same_method):
    with TemporaryDirectory(dir=scratch) as place:
        table, file = Path(place) / "energies.csv", Path(place) / "tuned.safetensors"
        lines = [f"{a.name},{name},{site},{energy}" for a, own in rows.items() for (name, site), energy in own.items()]
        table.write_text("\n".join(["slab,adsorbate,site,energy", *lines]))
        store = Store(Path(place) / "trial.db", progress=False)
        store.ingest_energies(table, method="new")
        store.save_model(store.train_energy(parent="sites", same_method=same_method, validation=0).name, file)
        return SiteEnsemble.load(read_model(file))


def errors(ensemble, rows):
    """Adsorbate, error, uncertainty and whether it is extrapolated."""
    slabs = [places_of(alloy) for alloy in rows]
    for places, own, estimate in zip(slabs, rows.values(), ensemble.estimate(slabs), strict=True):
        for (name, site), energy in own.items():
            column = estimate.adsorbates.index(name)
            row = [place.label for place in places].index(site) if site else estimate.energies[:, column].argmin()
            error = estimate.energies[row, column] - energy
            yield name, error, estimate.uncertainties[row, column], estimate.extrapolated[column]


def measure(title, draw, among=None, same_method=False):
    parent, results, sizes = SiteEnsemble.load(shipped("sites")), defaultdict(list), []
    for trial in range(TRIALS):
        rng = np.random.default_rng([half, trial])
        rows = draw(rng)
        pool = [alloy for alloy in rows if among is None or set(alloy.elements) <= among]
        chosen = [pool[index] for index in rng.permutation(len(pool))[:ALLOYS]]
        training, others = {alloy: {} for alloy in chosen}, {a: own for a, own in rows.items() if a not in chosen}
        for alloy in chosen:
            for name in ("O", "OH"):
                keys = [key for key in rows[alloy] if key[0] == name]
                training[alloy] |= {
                    keys[index]: rows[alloy][keys[index]] for index in rng.permutation(len(keys))[:SITES]
                }
        sizes.append(sum(map(len, training.values())))
        seen = list(errors(parent, training))
        shifts = {name: np.median([row[1] for row in seen if row[0] == name]) for name, *_ in seen}
        for name, error, sigma, _ in errors(parent, others):
            results["parent"].append((error, sigma))
            results["parent, shifted per adsorbate"].append((error - shifts[name], sigma))
        for _, error, sigma, is_far in errors(fine_tune(training, same_method), others):
            results["fine-tuned"].append((error, sigma))
            results["  extrapolated" if is_far else "  not extrapolated"].append((error, sigma))
    print(f"{title}: {np.mean(sizes):.0f} energies on {ALLOYS} alloys, scored on {len(others)} others")
    for what, entries in results.items():
        score, sigma = summarise(entries), np.mean([sigma for _, sigma in entries])
        print(f"  {what:32} MAE {score['mae']:.3f}, uncertainty {sigma:.3f}, interval {score['within_interval']:.0%}")


scratch.mkdir(exist_ok=True)
published, relaxed = mamun(), emt()
both = {alloy: own for alloy, own in published.items() if len(own) > 1}
oxygen = {alloy: {("O", ""): own["O", ""]} for alloy, own in published.items()}
measure("Mamun, changed", lambda rng: changed(both, rng))
measure("O alone, changed, from late metals to all", lambda rng: changed(oxygen, rng), among=LATE)
measure("Mamun, unchanged, as a new method", lambda rng: both)
measure("Mamun, unchanged, with --same-method", lambda rng: both, same_method=True)
measure("EMT", lambda rng: relaxed)
