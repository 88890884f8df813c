"""What the benchmarks share: the reference pairs, timed commands and the form of a result."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import ase.io
import numpy as np
from ase import Atoms

from storehouse import Store
from storehouse.geometry.lattice import dmae
from storehouse.jobs.curation import is_drawn
from storehouse.models.files import read_model
from storehouse.sources.atoms import to_frame

# The shipped bridge before its last stage, in which it also trains on the validation pairs.
HELD_OUT_BRIDGE = Path(__file__).with_name("held_out_bridge.safetensors")


class Result(NamedTuple):
    what: str
    value: str
    target: str = ""
    met: bool | None = None


def reference_data() -> Path:
    folder = os.environ.get("STOREHOUSE_REFERENCE_DATA")
    if not folder:
        sys.exit("The benchmarks need the real DFT data: set STOREHOUSE_REFERENCE_DATA.")
    return Path(folder)


def mamun(part: str) -> list[Path]:
    return [reference_data() / "mamun" / f"{part}_{stage}.extxyz" for stage in ("initial", "relaxed")]


def held_out_pairs() -> tuple[list[Atoms], list[Atoms]]:
    """Every adsorbate pair that `HELD_OUT_BRIDGE` held out, before any cleaning."""
    share = (read_model(HELD_OUT_BRIDGE).training or {})["split"]["share"]
    pairs = zip(*(ase.io.read(path, ":") for path in mamun("adsorbates")), strict=True)
    held = [(start, end) for start, end in pairs if is_drawn(to_frame(start).structure, share)]
    return [start for start, _ in held], [end for _, end in held]


def errors(images: list[Atoms], ends: list[Atoms]) -> np.ndarray:
    return np.array([dmae(to_frame(a).structure, to_frame(b).structure) for a, b in zip(images, ends, strict=True)])


def store_of(path: Path, starts: list[Atoms]) -> Store:
    store = Store(path, progress=False)
    store.ingest_structures(starts, stage="initial")
    return store


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    value = work()
    return time.perf_counter() - began, value


# A child's peak memory starts at that of its parent, so a small process in between does the measuring.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def timed_command(*arguments: object) -> tuple[float, float]:
    """Seconds from process start to exit, and peak memory in MB."""
    command = [
        sys.executable,
        "-c",
        _MEASURE,
        Path(sys.executable).with_name("storehouse"),
        *map(str, arguments),
    ]
    began = time.perf_counter()
    peak = subprocess.run(command, check=True, capture_output=True).stdout
    return time.perf_counter() - began, int(peak) / (2**20 if sys.platform == "darwin" else 2**10)
