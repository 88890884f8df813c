"""Au13 under CHGNet, which the denoiser cannot fit exactly: with it, without it, and against the DFT structure."""

from collections.abc import Iterator
from pathlib import Path

import ase.io
import numpy as np

from benchmarks.clusters import WITHOUT_DENOISER
from benchmarks.common import Result, reference_data
from benchmarks.search import FIRST_SEED
from storehouse import Store

SEEDS, CALLS = 3, 1500


def run(scratch: Path) -> Iterator[Result]:
    store = Store(scratch / "gold.db", progress=False)
    for how, operators in (("default", None), ("without the denoiser", WITHOUT_DENOISER)):
        runs = [
            store.evolve("Au13", "chgnet", seed=FIRST_SEED + n, max_force_calls=CALLS, operators=operators, fresh=True)
            for n in range(SEEDS)
        ]
        lowest = ", ".join(f"{each.best_energy:.3f}" for each in runs)
        text = f"{lowest} eV; {np.mean([each.distinct_minima for each in runs]):.0f} minima a run"
        yield Result(f"Au13 under CHGNet, {SEEDS} runs of {CALLS:,} calls, {how}", text)

    (dft,) = (atoms for atoms in ase.io.read(reference_data() / "clusters" / "Au_qcd.extxyz", ":") if len(atoms) == 13)
    store.ingest_clusters(dft)
    own = store.query("SELECT minimum_id FROM minimum_structures ORDER BY structure_id DESC LIMIT 1")[0][0].as_py()
    (row,) = (row for row in store.rerank("Au13", "chgnet", relax=True).table.to_pylist() if row["minimum_id"] == own)
    sql = f"SELECT count(DISTINCT evolution_id) FROM individuals WHERE minimum_id = {row['ended_in'] or own}"
    text = f"{row['shape']}, {row['fate']}; rank {row['new_rank']}, {row['above_lowest']:.2f} eV up"
    yield Result("The DFT Au13 under CHGNet", f"{text}; {store.query(sql)[0][0]} of {2 * SEEDS} runs found it")
