"""python -m benchmarks [NAME...]. The exit status is 1 if a target is missed."""

import importlib
import os
import sys
import tempfile
from pathlib import Path

# Before NumPy and PyTorch load, here and in every child process.
os.environ.update(
    dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
)

missed = False
print("| Measure | Result | Target |\n|---|---|---|")
for name in sys.argv[1:] or (
    "accuracy",
    "transfer",
    "generation",
    "training",
    "screening",
    "ingestion",
    "search",
    "clusters",
    "gold",
    "outliers",
    "refinement",
    "commands",
    "workers",
    "storage",
    "kills",
):
    with tempfile.TemporaryDirectory() as scratch:
        for result in importlib.import_module(f"benchmarks.{name}").run(Path(scratch)):
            verdict = "" if result.met is None else (": met" if result.met else ": **missed**")
            print(f"| {result.what} | {result.value} | {result.target}{verdict} |", flush=True)
            missed |= result.met is not None and not result.met
sys.exit(int(missed))
