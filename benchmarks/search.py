"""Force calls until a search first reaches the global minimum, from an empty store.

The mean is all calls, those of failed runs too, over the successes. The defaults were chosen on other seeds.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import Result, reference_data
from benchmarks.rivals import basin_hopping, cma_es
from storehouse import Store
from storehouse.evolver.adaptive import OPERATORS

FIRST_SEED = 100
GOLD = -130.540017  # Au38 under gupta
TARGETS = {"LJ31": 20_000, "LJ38": 8_000, "LJ55": 3_500, "LJ75": 100_000}
SYSTEMS = [*TARGETS, "LJ37", "LJ64", "Au38"]  # LJ37's minimum has no symmetry, and LJ64's one mirror


def global_minima() -> dict[str, float]:
    table = np.loadtxt(reference_data() / "clusters" / "lj_minima.csv", delimiter=",", skiprows=1)
    return {f"LJ{size:.0f}": energy for size, energy in table.tolist()} | {"Au38": GOLD}


def evolved(path: Path, name: str, goal: float, seed: int, cap: int, **options: object) -> tuple[int, bool]:
    model = "lj" if name.startswith("LJ") else "gupta"
    result = Store(path, progress=False).evolve(name, model, seed=seed, stop_at=goal, max_force_calls=cap, **options)
    path.unlink()
    return result.force_calls, result.reached


def methods(scratch: Path) -> dict[str, tuple[Callable[..., tuple[int, bool]], int, int]]:
    """Each with its seeds and its cap on the force calls of one run."""
    ours = partial(evolved, scratch / "search.db")
    without = [name for name, operator in OPERATORS.items() if not operator.levels]
    return {
        "Default": (ours, 20, 300_000),
        "Default without the denoiser": (partial(ours, operators=without), 20, 300_000),
        "Denoiser alone": (partial(ours, operators=["diffusion", "denoised-parent"]), 10, 8_000),
        "Noise on good parents": (partial(ours, operators=["noise"]), 10, 100_000),
        "Random restarts": (partial(ours, operators=["random"]), 5, 100_000),
        "SciPy's basin hopping": (basin_hopping, 3, 100_000),
        "CMA-ES": (cma_es, 2, 50_000),
        "Paper preset": (partial(ours, preset="paper"), 2, 150_000),
    }


def run(scratch: Path) -> Iterator[Result]:
    goals, means, floors = global_minima(), {}, {}
    for method, (search, seeds, cap) in methods(scratch).items():
        if method not in os.environ.get("STOREHOUSE_SEARCH_METHODS", method).split(","):
            continue
        for name in SYSTEMS:
            calls, successes = np.sum([search(name, goals[name], FIRST_SEED + n, cap) for n in range(seeds)], axis=0)
            mean = calls / max(successes, 1)
            means[method, name] = mean if successes else None
            floors[method, name] = mean
            text = f"{'' if successes else '> '}{mean:,.0f} ({successes} of {seeds} within {cap:,})"
            target = TARGETS.get(name) if method == "Default" else None
            yield Result(f"{method}, {name}", text, *([f"≤ {target:,}", mean <= target] if target else []))
    for ours, control, most in (
        ("Denoiser alone", "Noise on good parents", 0.5),
        ("Default", "Default without the denoiser", 1),
    ):
        if not {(ours, SYSTEMS[0]), (control, SYSTEMS[0])} <= means.keys():
            continue
        # A control that never succeeded took at least what it spent. Without a success of ours there is no ratio.
        ratios = {name: means[ours, name] / floors[control, name] for name in SYSTEMS if means[ours, name]}
        text = ", ".join(f"{name} {'' if means[control, name] else '< '}{ratio:.2f}" for name, ratio in ratios.items())
        met = len(ratios) == len(SYSTEMS) and max(ratios.values()) < most
        yield Result(f"{ours} over: {control}", text, f"< {most} on all {len(SYSTEMS)}", met)
