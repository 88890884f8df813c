"""Training samples per second: the default beside the paper preset, on the same pairs."""

import time
from collections.abc import Iterator
from pathlib import Path

import ase.io

from benchmarks.common import Result, mamun
from storehouse.models.loading import new_bridge
from storehouse.models.pairs import Pairs
from storehouse.models.settings import PRESETS
from storehouse.models.training import Trainer
from storehouse.sources.atoms import to_frame

SECONDS = 15


def samples_per_second(pairs: Pairs, preset: str) -> float:
    architecture, recipe = PRESETS[preset]
    trainer = Trainer(new_bridge(architecture, seed=0), pairs, recipe, seed=0)
    trainer.step()
    began = time.perf_counter()
    while (elapsed := time.perf_counter() - began) < SECONDS:
        trainer.step()
    return (trainer.steps_done - 1) * trainer.epoch_size / trainer.steps_per_epoch / elapsed


def run(scratch: Path) -> Iterator[Result]:
    pairs = Pairs(*([to_frame(atoms).structure for atoms in ase.io.read(path, ":")] for path in mamun("adsorbates")))
    default, paper = (samples_per_second(pairs, preset) for preset in ("default", "paper"))
    value = f"{default / paper:.1f} times ({default:.0f} and {paper:.1f} samples/s)"
    yield Result("Training against the paper preset", value, "≥ 15", default / paper >= 15)
