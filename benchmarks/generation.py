"""`generate --pending` beside CHGNet with ASE's L-BFGS, on the same kind of start."""

import contextlib
import io
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.optimize import LBFGS

from benchmarks.common import Result, errors, held_out_pairs, mamun, store_of, timed_command

STARTS, MORE_STARTS, PEER_STARTS = 15_000, 45_000, 30


def distinct_starts(count: int) -> list[Atoms]:
    """The real starts over and over, with their free atoms jostled so that no two are equal."""
    real, rng = ase.io.read(mamun("adsorbates")[0], ":"), np.random.default_rng(0)
    starts = [real[index % len(real)].copy() for index in range(count)]
    for atoms in starts:
        atoms.set_positions(atoms.positions + rng.normal(0, 0.01, (len(atoms), 3)))
    return starts


def generate(path: Path, count: int) -> tuple[float, float]:
    store = store_of(path, distinct_starts(count))
    seconds, peak = timed_command("generate", "--pending", "--device", "cpu", "--db", path)
    assert store.query("SELECT count(*) AS n FROM generated_structures")["n"][0].as_py() == count
    return seconds, peak


@cache
def chgnet_peer() -> tuple[float, float]:
    """Seconds per relaxation, without loading the model or its first call; and the DMAE reached."""
    from chgnet.model.dynamics import CHGNetCalculator

    with contextlib.redirect_stdout(io.StringIO()):
        calculator = CHGNetCalculator(use_device="cpu")
    starts, ends = held_out_pairs()
    chosen = np.random.default_rng(0).choice(len(starts), PEER_STARTS, replace=False)
    relaxed = [starts[index].copy() for index in chosen]
    calculator.get_forces(starts[0])
    began = time.perf_counter()
    for atoms in relaxed:
        atoms.calc = calculator
        LBFGS(atoms, logfile=None).run(fmax=0.05, steps=200)
        atoms.calc = None
    return (time.perf_counter() - began) / PEER_STARTS, errors(relaxed, [ends[index] for index in chosen]).mean()


def run(scratch: Path) -> Iterator[Result]:
    generate(scratch / "warm.db", 1)  # fills Numba's cache, as a user's first run does
    one, _ = generate(scratch / "one.db", 1)
    seconds, peak = generate(scratch / "small.db", STARTS)
    peer, peer_error = chgnet_peer()
    ratio = peer / (seconds / STARTS)
    timed_command("classify", "--pending", "--db", scratch / "warm.db")
    yield Result("`generate --pending`, one start", f"{one:.1f} s")
    yield Result(f"`generate --pending`, {STARTS:,} starts", f"{seconds / STARTS * 1e3:.2f} ms each")
    yield Result(
        f"CHGNet with ASE's L-BFGS, {PEER_STARTS} starts",
        f"{peer * 1e3:,.0f} ms each; DMAE {peer_error:.3f} Å",
    )
    yield Result("Speed against CHGNet", f"{ratio:,.0f} times", "≥ 900", ratio >= 900)
    larger_seconds, larger_peak = generate(scratch / "large.db", MORE_STARTS)
    for name, count, generating in (("small", STARTS, seconds), ("large", MORE_STARTS, larger_seconds)):
        judging, _ = timed_command("classify", "--pending", "--device", "cpu", "--db", scratch / f"{name}.db")
        text = f"{judging / generating:.2f} ({judging:.1f} and {generating:.1f} s)"
        yield Result(f"`classify` over `generate`, {count:,} starts", text, "≤ 0.5", judging <= generating / 2)
    flat = max(peak, larger_peak) < 1500 and larger_peak < 1.1 * peak
    yield Result(
        f"Peak memory, {STARTS:,} and {MORE_STARTS:,} starts",
        f"{peak:.0f} and {larger_peak:.0f} MB",
        "< 1,500, flat",
        flat,
    )
