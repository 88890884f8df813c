"""What generated structures and flags save a relaxer, with EMT standing in for DFT."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import Result, errors
from storehouse import Store
from storehouse.jobs.curation import is_drawn
from storehouse.surfaces.bulks import alloys_of

METALS, NEW_METAL = ["Pt", "Pd", "Au", "Ag", "Cu", "Al"], "Ni"
ADSORBATES = ["O", "N"]  # EMT pulls half of all OH apart
EPOCHS, TUNING_EPOCHS, REFINED = 500, 100, 30
FMAX = 0.01  # eV/Å, of the training pairs: tighter than what the bridge is then asked for


def halves(metals: list[str], share: float) -> tuple[list[str], list[str]]:
    """Alloys to work on, and a share to test on."""
    names = [alloy.name for alloy in alloys_of(metals)]
    return [n for n in names if not is_drawn(n, share)], [n for n in names if is_drawn(n, share)]


def enumerated(path: Path, alloys: list[str]) -> Store:
    store = Store(path, progress=False)
    store.enumerate(alloys=alloys, adsorbates=ADSORBATES)
    return store


def saved(store: Store, name: str, scratch: Path) -> str:
    store.save_model(name, path := scratch / f"{name}.safetensors")
    return str(path)


def savings(store: Store, where: str, what: str, with_energies: bool) -> Iterator[Result]:
    jobs = [store.refine("emt", where=where, from_start=from_start).job_id for from_start in (False, True)]
    sql = f"""
    SELECT r.parent_stage, r.force_calls, r.energy_drop, parent.flagged
    FROM refinements AS r JOIN structures AS parent ON parent.structure_id = r.parent_id
    WHERE r.structure_id IN (SELECT structure_id FROM structures WHERE job_id IN {jobs})"""
    stages, calls, drops, flagged = (np.array(column) for column in store.query(sql).to_pydict().values())
    own = stages == "generated"
    assert 2 * own.sum() == len(own), "a generated structure failed a check, and would go uncounted"
    ours, raw = calls[own].mean(), calls[~own].mean()
    text = f"{ours / raw:.2f} ({ours:.1f} and {raw:.1f} calls, {own.sum()} starts)"
    yield Result(
        f"Force calls from generated structures over those from starts, {what}", text, "≤ 0.25", ours / raw <= 0.25
    )
    if not with_energies:
        return
    close = drops[own] < 0.1
    text = f"{close.mean():.1%} (starts: {(drops[~own] < 0.1).mean():.1%})"
    yield Result("Generated structures within 0.1 eV of their relaxed energy", text, "≥ 91%", close.mean() >= 0.91)
    after = (close | flagged[own]).mean()
    text = f"{after:.1%} ({flagged[own].mean():.0%} flagged)"
    yield Result("The same after refining the flagged", text, "≥ 94%", after >= 0.94)


def learning(scratch: Path, bridge: str, classifier: str) -> Iterator[Result]:
    """A wider screen brings a metal that the bridge has never seen."""
    pool_alloys, test_alloys = halves([*METALS, NEW_METAL], 0.3)
    pool = enumerated(scratch / "pool.db", pool_alloys)
    pool.generate(bridge, device="cpu")
    pool.classify(classifier, device="cpu")
    test = enumerated(scratch / "truth.db", [name for name in test_alloys if NEW_METAL in name])
    test.refine("emt", where="true", fmax=FMAX)
    ends = {
        atoms.info["storehouse_parent"]: atoms
        for atoms in test.structures(stage="relaxed", where="kind = 'adsorbate' AND NOT flagged")
    }
    starts = pool.query("SELECT structure_id FROM structures WHERE stage = 'initial'")[0].to_numpy()

    def after_refining(name: str, seed: int, **choice: object) -> float:
        store = Store(shutil.copy(pool.location, scratch / f"{name}.db"), progress=False)
        store.refine("emt", fmax=FMAX, **choice)
        store.train_bridge(name, parent=bridge, epochs=TUNING_EPOCHS, validation=0, seed=seed, device="cpu")
        test.generate(saved(store, name, scratch), device="cpu")
        images = [a for a in test.structures(where=f"model LIKE '{name}-%'") if a.info["storehouse_parent"] in ends]
        return errors(images, [ends[atoms.info["storehouse_parent"]] for atoms in images]).mean()

    chosen, drawn = [], []
    for seed in range(3):
        some = np.random.default_rng(seed).choice(starts, REFINED, replace=False).tolist()
        chosen.append(after_refining(f"flagged{seed}", seed, flagged=True, top=REFINED))
        drawn.append(after_refining(f"random{seed}", seed, where=f"structure_id IN {some}"))
    unchanged = errors(list(test.structures(where=f"structure_id IN {list(ends)}")), list(ends.values())).mean()
    text = f"{np.mean(chosen):.4f} and {np.mean(drawn):.4f} Å (unchanged starts: {unchanged:.4f} Å; {len(ends)} pairs)"
    what = f"DMAE on new {NEW_METAL} alloys after learning from {REFINED} flagged, and {REFINED} random, starts"
    yield Result(what, text, "lower", np.mean(chosen) < np.mean(drawn))


def run(scratch: Path) -> Iterator[Result]:
    known, unseen = halves(METALS, 0.3)
    store = enumerated(scratch / "training.db", known)
    store.refine("emt", where="true", fmax=FMAX)
    store.train_bridge("emt-bridge", epochs=EPOCHS, validation=0.2, device="cpu")
    # The held-out pairs alone have too few outliers to learn from.
    store.enumerate(alloys=known[::2], adsorbates=ADSORBATES, skin="Pd")
    store.refine("emt", where="true", fmax=FMAX)
    store.train_classifier("emt-classifier", bridges="emt-bridge", device="cpu")
    bridge, classifier = (saved(store, name, scratch) for name in ("emt-bridge", "emt-classifier"))

    store.generate("emt-bridge", device="cpu")
    held_out = "structure_id IN (SELECT start_id FROM training_pairs WHERE role = 'validation')"
    yield from savings(store, held_out, "held-out pairs", with_energies=False)

    test = enumerated(scratch / "test.db", unseen)
    test.generate(bridge, device="cpu")
    test.classify(classifier, device="cpu")
    yield from savings(test, "true", "unseen alloys", with_energies=True)
    yield from learning(scratch, bridge, classifier)
