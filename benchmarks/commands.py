"""Each command and its Python twin, on a small input and a large one, and how cost grows with atoms."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from ase import Atoms

from benchmarks.common import Result, reference_data, store_of, timed, timed_command
from storehouse import Store
from tests.helpers import slab

SMALL, LARGE = "Pd", "Pd,Ir,Rh,Cu,Ag,Au,Zn,Sn,Mo,Ru,Co,Re"
SLABS = ((2, 2, 3), (3, 3, 4), (5, 5, 4), (7, 7, 4))
CLUSTERS = (13, 55, 150)
CALLS = 2000
Step = tuple[list[object], Callable[[Store], object]]


def seconds(work: Callable[[], object]) -> float:
    return timed(work)[0]


def steps(elements: str, folder: Path, top: int) -> list[Step]:
    """In the order of a study, so that each has the rows of those before it."""
    starts, ends, cluster = folder / "starts.extxyz", folder / "ends.extxyz", f"Cu{top + 11}"
    pairs, data, is_large = "stage = 'relaxed'", reference_data(), elements == LARGE
    gold = data / "clusters" / ("Au_qcd.extxyz" if is_large else "Au38_gupta.xyz")
    runs = data / ("alloys" if is_large else "user_files/vasp")
    lines = (data / "mamun" / "site_energies.csv").read_text().splitlines(keepends=True)
    (table := folder / "energies.csv").write_text("".join(lines if is_large else lines[::100]))

    def export(out: Path, stage: str) -> Step:
        return ["export", out, "--stage", stage, "--force"], lambda s: s.export(out, stage=stage, force=True)

    return [
        (["enumerate", "--elements", elements], lambda s: s.enumerate(elements=elements)),
        (["generate", "--pending"], Store.generate),
        (["classify", "--pending"], Store.classify),
        (["score", "--pending"], Store.score),
        (["query", "orr_candidates"], lambda s: s.query("orr_candidates")),
        (
            ["refine", "--top", top, "--model", "chgnet", "--max-steps", 3],
            lambda s: s.refine("chgnet", top=top, max_steps=3),
        ),
        export(starts, "initial"),
        (
            ["ingest", "structures", starts, "--stage", "relaxed"],
            lambda s: s.ingest_structures(starts, stage="relaxed"),
        ),
        export(ends, "generated"),
        (["ingest", "pairs", starts, ends, "--method", "x"], lambda s: s.ingest_pairs(starts, ends, method="x")),
        (["train", "bridge", "--epochs", 1, "--where", pairs], lambda s: s.train_bridge(epochs=1, where=pairs)),
        (["evolve", cluster, "--model", "gupta"], lambda s: s.evolve(cluster, "gupta")),
        (["rerank", cluster, "--model", "emt"], lambda s: s.rerank(cluster, "emt")),
        (["ingest", "clusters", gold], lambda s: s.ingest_clusters(gold)),
        (["ingest", "runs", runs], lambda s: s.ingest_runs(runs)),
        (["ingest", "energies", table, "--method", "y"], lambda s: s.ingest_energies(table, method="y")),
        (["train", "energy", "--method", "y", "--epochs", 1], lambda s: s.train_energy(method="y", epochs=1)),
        (
            ["export", folder / "command", "--for", "vasp", "--where", "flagged"],
            lambda s: s.export_runs(folder / "twin", "vasp", where="flagged"),
        ),
        (["models"], Store.models),
        (["status"], Store.status),
        (["why", 1], lambda s: s.why(1)),
        (["report", folder / "a.html", "--force"], lambda s: s.report(folder / "a.html", force=True)),
        (["check"], Store.check),
        (["backup", folder / "b.db", "--force"], lambda s: s.backup(folder / "b.db", force=True)),
        (["remove", "--job", 2, "--yes"], lambda s: s.remove(2, confirm=True)),
        (["merge", folder / "b.db"], lambda s: s.merge(folder / "b.db")),
    ]


def study(elements: str, folder: Path, top: int) -> dict[str, str]:
    folder.mkdir()
    twin, times = Store(folder / "twin.db", progress=False), {}
    for arguments, method in steps(elements, folder, top):
        if arguments[0] == "merge":  # into empty stores
            twin, _ = Store(folder / "merged.db", progress=False), (folder / "command.db").unlink()
        in_python = seconds(lambda: method(twin))  # noqa: B023
        whole, _ = timed_command(*arguments, "--db", folder / "command.db")
        name = " ".join(map(str, arguments[: 1 + (arguments[0] in ("ingest", "train"))]))
        name += " --for" * ("--for" in arguments)
        times[name] = f"{whole:.1f} and {in_python:.2f} s"
    return times


def jostled(size: tuple[int, int, int], count: int) -> list[Atoms]:
    """With the same share of free atoms at every size."""
    plain, rng = slab("O", size=size), np.random.default_rng(0)
    plain.constraints[0].index = np.arange(2 * (len(plain) - 1) // 3)
    starts = [plain.copy() for _ in range(count)]
    for atoms in starts:
        atoms.set_positions(atoms.positions + rng.normal(0, 0.01, (len(atoms), 3)))
    return starts


def run(scratch: Path) -> Iterator[Result]:
    warm = Store(scratch / "warm.db", progress=False)
    for _, method in steps(SMALL, scratch, 2)[:-2]:  # imports, and Numba's cache
        method(warm)
    small, large = study(SMALL, scratch / "small", 2), study(LARGE, scratch / "large", 10)
    for name in small:
        yield Result(f"`{name}`, command and method", f"small: {small[name]}; large: {large[name]}")

    costs: dict[str, dict[int, float]] = {"ingest": {}, "generate": {}, "classify": {}}
    for size in SLABS:
        starts = jostled(size, 20_000 // int(np.prod(size)))
        path, atoms = scratch / f"{len(starts)}.db", len(starts[0])
        store = Store(path, progress=False)
        for job, work in zip(costs, (lambda: store_of(path, starts), store.generate, store.classify), strict=True):  # noqa: B023
            costs[job][atoms] = seconds(work) / len(starts) / atoms
    for job, cost in costs.items():
        text, (first, *rest) = ", ".join(f"{each * 1e6:.0f}" for each in cost.values()), cost.values()
        what = f"`{job}` per atom, on slabs of {', '.join(map(str, cost))} atoms"
        yield Result(what, f"{text} µs", "no rise over 1.5 times", max(rest) < 1.5 * first)
    each = [seconds(lambda n=n: warm.evolve(f"Ag{n}", "gupta", max_force_calls=CALLS, fresh=True)) for n in CLUSTERS]
    text = ", ".join(f"{value / CALLS * 1e3:.2f}" for value in each)
    yield Result(f"`evolve` with gupta per force call, on {', '.join(map(str, CLUSTERS))} atoms", f"{text} ms")
