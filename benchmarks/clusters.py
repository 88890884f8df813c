"""A search's speed, and how much of the low-lying ensemble one run holds."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock

import numpy as np
from ase import Atoms
from ase.calculators.lj import LennardJones
from ase.optimize import FIRE

from benchmarks.common import Result, timed_command
from benchmarks.search import FIRST_SEED, global_minima
from storehouse import Store
from storehouse.energy.descent import Rule
from storehouse.energy.loading import load_energy_model
from storehouse.energy.relax import relax
from storehouse.evolver.adaptive import OPERATORS
from storehouse.evolver.moves import random_seed
from storehouse.evolver.pool import Pool
from storehouse.evolver.search import cluster_rule
from storehouse.geometry.clusters import System
from storehouse.geometry.structures import Batch
from storehouse.jobs import evolve

CALLS = 200_000
WITHOUT_DENOISER = [name for name, operator in OPERATORS.items() if not operator.levels]


def relaxation_seconds() -> list[float]:
    """For a random LJ38: ASE's FIRE; the kernel with plain L-BFGS on one core and two; and as `evolve` runs it."""
    system, model, rng = System.named("LJ38"), load_energy_model("lj"), np.random.default_rng(FIRST_SEED)
    batch = Batch.of([system.at(random_seed(system.radii(), rng)) for _ in range(500)])
    began = time.perf_counter()
    for index in range(8):
        FIRE(Atoms("Ar38", batch[index].positions, calculator=LennardJones(rc=100)), logfile=None).run(1e-3, 5000)
    seconds = [(time.perf_counter() - began) / 8]
    for rule, threads in ((Rule(1e-3, 5000), 1), (Rule(1e-3, 5000), 2), (cluster_rule(system, model), 1)):
        relax(model, batch.take(np.arange(2)), rule)
        began = time.perf_counter()
        with mock.patch("numba.config.NUMBA_NUM_THREADS", threads):
            assert relax(model, batch, rule).converged.all()
        seconds.append((time.perf_counter() - began) / len(batch))
    return seconds


def timed_search(store: Store, name: str, model: str, calls: int, **options: object) -> tuple[int, float]:
    """Relaxations, and the share of the time that went into identifying and storing them."""
    storing = []

    def timed(owner: type, name: str) -> AbstractContextManager[object]:
        method = getattr(owner, name)

        def timing(*arguments: object) -> object:
            began, result = time.perf_counter(), method(*arguments)
            storing.append(time.perf_counter() - began)
            return result

        return mock.patch.object(owner, name, timing)

    began = time.perf_counter()
    with timed(evolve._Run, "_commit"), timed(Pool, "offer"):
        result = store.evolve(name, model, max_force_calls=calls, fresh=True, **options)
    return result.report.added["individuals"], sum(storing) / (time.perf_counter() - began)


def run(scratch: Path) -> Iterator[Result]:
    fire, *kernel = relaxation_seconds()
    for how, seconds in zip(("plain L-BFGS", "on two cores", "preconditioned"), kernel, strict=True):
        text = f"{fire / seconds:,.0f} times ({seconds * 1e3:.2f} and {fire * 1e3:,.0f} ms)"
        yield Result(f"Relaxing LJ38 against ASE's FIRE, {how}", text, "≥ 2,000", fire / seconds >= 2000)

    goals, names, path = global_minima(), [f"LJ{size}" for size in range(5, 41)], scratch / "sizes.db"
    seconds = sum(
        timed_command("evolve", name, "--seed", FIRST_SEED, "--stop-at", goals[name], "--fresh", "--db", path)[0]
        for name in names
    )
    runs = Store(path).query("evolution_summary").to_pylist()
    found = sum(abs(run["best_energy"] - goals[run["system"]]) < 1e-4 for run in runs)
    text = f"{found} of 36 in {seconds:.0f} s, or {seconds / fire:.0f} such FIRE relaxations"
    text += f"; {sum(run['force_calls'] for run in runs):,} force calls"
    yield Result("LJ5 to LJ40 with one seed, a command each", text, "36; < 300", found == 36 and seconds < 300 * fire)

    for name, model in (("LJ38", "lj"), ("Au31", "gupta")):
        store = Store(scratch / f"{name}.db", progress=False)
        timings = {"default": timed_search(store, name, model, CALLS, seed=FIRST_SEED)}
        timings["without the denoiser"] = timed_search(store, name, model, 3 * CALLS, operators=WITHOUT_DENOISER)
        store.evolve(name, model, seed=FIRST_SEED + 1, max_force_calls=CALLS // 2, fresh=True)
        store.evolve(name, model, max_force_calls=CALLS, operators=["noise", "surface"], fresh=True)
        held = store.query(
            "SELECT count(*) AS held FROM ranked_minima WHERE rank <= 30 "
            "AND minimum_id IN (SELECT minimum_id FROM individuals WHERE evolution_id = 1)"
        )["held"][0].as_py()
        yield Result(f"{name}: of the 30 lowest minima known, one run holds", str(held), "≥ 25", held >= 25)
        for how, (relaxations, share) in timings.items() if name == "LJ38" else ():
            text = f"{share:.0%} of the time, over {relaxations:,} relaxations"
            yield Result(
                f"Identifying and storing LJ38's minima, {how}",
                text,
                "< 50%, over 10,000",
                share < 0.5 and relaxations >= 10_000,
            )
