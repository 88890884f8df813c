"""DMAE on DFT pairs that the bridge never trained on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ase import Atoms

from benchmarks.common import HELD_OUT_BRIDGE, Result, errors, held_out_pairs, store_of
from storehouse import Store
from storehouse.geometry.layout import find_layout
from storehouse.geometry.structures import Batch
from storehouse.jobs.curation import load_pairs
from storehouse.sources.atoms import to_frame
from storehouse.surfaces.sites import occupied_sites


def lifted(start: Atoms, height: float = 1.5) -> Atoms:
    """The adsorbate moved to `height` straight above the centre of the site that it starts on."""
    batch = Batch.of([to_frame(start).structure])
    layout = find_layout(batch)
    (occupancy,) = occupied_sites(batch, layout)
    assert occupancy is not None
    atoms = start.copy()
    atoms.positions[layout.adsorbate] += occupancy.vectors.mean(axis=0) + height * layout.normal[0]
    return atoms


def generated(path: Path, starts: list[Atoms]) -> list[Atoms]:
    store = store_of(path, starts)
    store.generate(str(HELD_OUT_BRIDGE), device="cpu")
    return list(store.structures(stage="generated"))


def with_error(values: np.ndarray) -> str:
    return f"{values.mean():.4f} ± {values.std(ddof=1) / len(values) ** 0.5:.4f} Å"


def run(scratch: Path) -> Iterator[Result]:
    starts, ends = held_out_pairs()
    store = Store(scratch / "pairs.db", progress=False)
    store.ingest_pairs(starts, ends, method="DFT")
    pairs = sorted(load_pairs(store._database(), None), key=lambda pair: pair.id)
    validated = np.array([pair.role == "training" and not pair.is_restart for pair in pairs])

    true = errors(generated(scratch / "true.db", starts), ends)
    high = errors(generated(scratch / "lifted.db", list(map(lifted, starts))), ends)
    worse = high[validated].mean() / true[validated].mean() - 1
    yield Result(
        f"DMAE, {validated.sum()} validation pairs",
        with_error(true[validated]),
        "≤ 0.022",
        true[validated].mean() <= 0.022,
    )
    yield Result("The same, median", f"{np.median(true[validated]):.4f} Å")
    yield Result(
        "The same, from 1.5 Å above the site",
        f"{with_error(high[validated])} ({worse:+.0%})",
        "≤ +20%",
        worse <= 0.2,
    )
    yield Result("The same, unchanged starts", with_error(errors(starts, ends)[validated]))
    yield Result(f"DMAE, all {len(true)} held-out pairs, uncleaned", with_error(true))
