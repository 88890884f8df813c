"""A million structures: bulk writes, bulk reads and the best site per slab beside ase.db, and how jobs scale.

ase.db is timed on a sample and scaled up, in one transaction and reading only the columns needed. Its time per row
does not fall as it grows, so that favours it. STOREHOUSE_BENCHMARK_ROWS sets another size.
"""

import os
import signal
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest.mock import patch

import ase.db
import ase.io
import numpy as np
import psutil
from ase.calculators.singlepoint import SinglePointCalculator

from benchmarks.common import Result, timed, timed_command
from storehouse import Store
from storehouse.geometry.structures import Batch
from storehouse.models.files import shipped
from tests.helpers import COMMAND, many_starts

ROWS = int(os.environ.get("STOREHOUSE_BENCHMARK_ROWS", 1_000_000))
SAMPLE = min(20_000, ROWS // 20)  # rows of ase.db
FEW = SAMPLE // 4  # rows for the jobs that are too slow to run on all
FLAT, INTERACTIVE = 1.5, 2.0  # times, and seconds
BEST = "SELECT slab_id, adsorbate, site, energy FROM best_sites"


def build(path: Path, rows: int) -> tuple[Store, float, int]:
    """O and OH on every site of many alloys, shaken to make up `rows` starts, each with a made-up total energy.

    Returns the store, the seconds per row of the bulk write, and how many rows came before it.
    """
    store, rng = Store(path, progress=False), np.random.default_rng(0)
    store.enumerate(elements=shipped("sites").settings["elements"][: int((rows / 1000) ** 0.5) + 1])
    plain = store.read_arrays()
    ids = plain.pop("ids")
    chosen = np.arange(rows - len(ids)) * len(ids) // (rows - len(ids))
    arrays = dict(vars(Batch(**plain).take(chosen)))
    arrays["positions"] += rng.uniform(-0.01, 0.01, arrays["positions"].shape)
    arrays["energies"] = rng.normal(-100, 1, len(chosen))
    seconds, report = timed(lambda: store.write_arrays(arrays, stage="initial", method="made up", like=ids[chosen]))
    assert report.added["initial structures"] == report.added["energies"] == len(chosen)
    return store, seconds / len(chosen), len(ids)


def ase_write(store: Store, path: Path, where: str) -> float:
    """Seconds per row. Each has its slab, adsorbate and site as keys, and its adsorption energy as its energy."""
    labels = store.query(f"SELECT slab_id, adsorbate, site, energy FROM adsorption_energies WHERE {where}").to_pylist()
    images = list(store.structures(where=where))
    for atoms, label in zip(images, labels, strict=True):
        atoms.info, atoms.calc = {}, SinglePointCalculator(atoms, energy=label.pop("energy"))
    began = time.perf_counter()
    with ase.db.connect(path) as database:
        for atoms, label in zip(images, labels, strict=True):
            database.write(atoms, **label)
    return (time.perf_counter() - began) / len(images)


def ase_read(path: Path) -> dict[str, np.ndarray]:
    columns = ["id", "numbers", "positions", "cell", "pbc", "constraints", "energy"]
    rows = list(ase.db.connect(path).select(columns=columns, include_data=False))
    flat = {name: np.concatenate([row[name] for row in rows]) for name in ("numbers", "positions")}
    return flat | {name: np.array([row[name] for row in rows]) for name in ("cell", "pbc", "energy")}


def ase_best(path: Path) -> dict[tuple[int, str], tuple[float, str]]:
    best: dict[tuple[int, str], tuple[float, str]] = {}
    for row in ase.db.connect(path).select(columns=["id", "energy", "key_value_pairs"], include_data=False):
        group, entry = (row.slab_id, row.adsorbate), (row.energy, row.site)
        best[group] = min(best.get(group, entry), entry)
    return best


def against_ase(what: str, own: float, peer: float, target: int | None) -> Result:
    value = f"{peer / own:.1f} times ({own * 1e6:.1f} and {peer * 1e6:.0f} µs a row)"
    return Result(f"{what}, against ase.db", value, f"≥ {target}" if target else "", target and peer / own >= target)


def comparisons(store: Store, write: float, before: int, scratch: Path) -> Iterator[Result]:
    where = f"structure_id BETWEEN {before + 1} AND {before + SAMPLE}"
    command = ("query", BEST, "--format", "csv", "--db", store.location)
    cold, _ = timed_command(*command)
    warm, peak = timed_command(*command)
    peer_write = ase_write(store, peer := scratch / "ase.db", where)
    yield against_ase(
        f"`write_arrays` with `like`, {ROWS - before:,} rows; ase.db on {SAMPLE:,}", write, peer_write, 20
    )

    seconds, arrays = timed(partial(store.read_arrays, model="made up"))
    peer_read, theirs = timed(partial(ase_read, peer))
    first = arrays["offsets"][before]
    assert np.array_equal(arrays["positions"][first : first + len(theirs["positions"])], theirs["positions"])
    yield against_ase(f"`read_arrays`, {ROWS:,} rows", seconds / len(arrays["ids"]), peer_read / SAMPLE, 20)
    del arrays

    sample = store.read_arrays(where=where, model="made up")
    seconds, _ = timed(
        lambda: Store(scratch / "plain.db", progress=False).write_arrays(sample, stage="initial", method="x")
    )
    yield against_ase("`write_arrays` without `like`, which finds slabs and sites", seconds / SAMPLE, peer_write, None)

    peer_best, best = timed(partial(ase_best, peer))
    ours = {(row["slab_id"], row["adsorbate"]): row["energy"] for row in store.query(BEST).to_pylist()}
    *whole, _ = best  # the sample ends inside the last group
    assert whole and all(abs(ours[group] - best[group][0]) < 1e-5 for group in whole)
    what = f"Best site per slab of {ROWS:,}, the whole command"
    yield against_ase(f"{what} ({warm:.2f} s, {peak:.0f} MB)", warm / ROWS, peer_best / SAMPLE, 50)
    yield against_ase(f"The same when it first fills the cache ({cold:.1f} s)", cold / ROWS, peer_best / SAMPLE, None)


def stretch(store: Store, table: str, *arguments: str) -> tuple[float, float]:
    """Seconds per row and peak MB of a job with the whole store pending, which is stopped after `FEW` rows or more."""

    def size() -> int:
        with closing(sqlite3.connect(store.location, timeout=60)) as connection:
            return connection.execute(f"SELECT max(id) FROM {table}").fetchone()[0]

    def wait_for(rows: int) -> tuple[float, int]:
        nonlocal peak
        while (reached := size()) < rows:
            assert process.poll() is None, "the job ended early"
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        return time.perf_counter(), reached

    peak, before = 0, size()
    process = psutil.Popen([COMMAND, *arguments, "--db", store.location], stderr=subprocess.DEVNULL)
    try:
        began, first = wait_for(before + 1)
        ended, last = wait_for(first + FEW)
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait()
    return (ended - began) / (last - first), peak / 2**20


def command_costs(store: Store, rows: int, *arguments: object) -> tuple[float, float]:
    seconds, peak = timed_command(*arguments, "--db", store.location)
    return seconds / rows, peak


def other_jobs(store: Store, starts: Path) -> dict[str, tuple[float, float]]:
    costs = {"generate": stretch(store, "structures", "generate", "--pending")}
    generated = store.query("SELECT count(*), min(structure_id) FROM structures WHERE stage = 'generated'")
    count, first = (column[0].as_py() for column in generated.columns)
    few = f"structure_id BETWEEN {first} AND {first + FEW // 25 - 1}"
    return costs | {
        "classify": command_costs(store, count, "classify", "--pending"),
        "refine": command_costs(store, FEW // 25, "refine", "--where", few, "--model", "emt", "--max-steps", 5),
        "export": command_costs(store, count, "export", starts.with_suffix(".traj"), "--stage", "generated", "--force"),
        "ingest": command_costs(store, FEW, "ingest", "structures", starts, "--stage", "initial"),
    }


def waits(scratch: Path) -> Iterator[Result]:
    """In a store of starts and their generated structures, on which every job has run."""
    store, _, _ = build(scratch / "done.db", ROWS // 2)
    jobs = ("generate", "classify", "score")
    for job in jobs:
        getattr(store, job)()
    commands = {"`status`": ["status"], "`why`": ["why", ROWS]}
    commands |= {f"`{job} --pending` with nothing pending": [job, "--pending"] for job in jobs}
    for label, arguments in commands.items():
        seconds, _ = timed_command(*arguments, "--db", store.location)
        yield Result(f"{label} at {ROWS:,} rows", f"{seconds:.2f} s", f"< {INTERACTIVE:g}", seconds < INTERACTIVE)


def run(scratch: Path) -> Iterator[Result]:
    ase.io.write(starts := scratch / "starts.extxyz", many_starts(FEW))
    costs = []
    with patch.dict(os.environ, STOREHOUSE_CACHE=str(scratch / "cache")):
        warm = Store(scratch / "warm.db", progress=False)  # fills Numba's cache, and does the imports
        warm.screen(alloys="Pt")
        warm.refine("emt", top=1)
        warm.write_arrays(warm.read_arrays(), stage="initial", like=warm.read_arrays()["ids"])
        for rows in (ROWS // 10, ROWS):
            store, write, before = build(scratch / f"{rows}.db", rows)
            costs.append({"score": command_costs(store, rows, "score", "--pending")})
            if rows == ROWS:
                yield from comparisons(store, write, before, scratch)
            costs[-1] |= other_jobs(store, starts)
        yield from waits(scratch)
    for job in costs[0]:
        (few, little), (many, much) = (each[job] for each in costs)
        yield Result(
            f"`{job}` in stores of {ROWS // 10:,} and {ROWS:,}: time per row, and peak memory",
            f"{few * 1e3:.3g} and {many * 1e3:.3g} ms; {little:.0f} and {much:.0f} MB",
            f"≤ {FLAT} times",
            many <= FLAT * few and much <= FLAT * little,
        )
