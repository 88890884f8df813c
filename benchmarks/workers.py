"""`refine` on one Dask worker and on two."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from distributed import LocalCluster

from benchmarks.common import Result, timed_command
from storehouse import Store


def seconds(template: Path, workers: int) -> float:
    with LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        options = ["--model", "chgnet", "--device", "cpu", "--scheduler", cluster.scheduler_address, "--db"]
        # A cluster outlives a command, so its workers have already imported CHGNet.
        for name, condition in (("warm", "alloy = 'Pt' AND adsorbate = 'O'"), ("timed", "alloy != 'Pt'")):
            path = shutil.copy(template, template.with_stem(f"{name}-{workers}"))
            taken, _ = timed_command("refine", "--where", condition, *options, path)
    return taken


def run(scratch: Path) -> Iterator[Result]:
    store = Store(scratch / "starts.db", progress=False)
    store.screen(alloys=["Pt3Ni", "Pd3Au", "Cu3Pt", "AgPd", "Ir3Rh"], device="cpu")
    count = store.query("SELECT count(*) FROM generated_structures WHERE alloy != 'Pt'")[0][0].as_py()
    rounds = [[seconds(scratch / "starts.db", workers) for workers in (1, 2)] for _ in range(3)]
    (least, *_), (ratio, one, two), (most, *_) = sorted((one / two, one, two) for one, two in rounds)
    text = f"{ratio:.2f} times ({one:.0f} and {two:.0f} s, {count} structures; three rounds, {least:.2f} to {most:.2f})"
    yield Result("`refine` with CHGNet, two Dask workers against one", text, "≥ 1.7", ratio >= 1.7)
