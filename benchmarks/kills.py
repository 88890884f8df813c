"""Kill ingest, generate, evolve and a migration at random moments, run them again, and compare with undisturbed runs.

`python -m benchmarks kills` does 50 on each engine.
"""

import multiprocessing
import random
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from sqlalchemy import select

from benchmarks.common import Result
from storehouse import Store
from storehouse.store import tables, versions
from storehouse.store.links import is_keyed, lasting_tables, links_of
from tests.helpers import many_starts
from tests.postgres import Server, programs

KILLS = 50
JOBS = ("ingest", "generate", "evolve", "migration")
# Short batches put many commits within reach of a kill.
_SHORT = {
    "storehouse.jobs.ingest.CHUNK": 20,
    "storehouse.jobs.runner.LARGEST_BATCH": 16,
    "storehouse.jobs.evolve.COMMIT_SECONDS": 0.02,
}
_LATER = """
import sqlalchemy as sa
from alembic import op
revision, down_revision = "9000", "{}"
def upgrade():
    recreate = "always" if op.get_bind().dialect.name == "sqlite" else "never"
    with op.batch_alter_table("structures", recreate=recreate) as batch:
        batch.add_column(sa.Column("later", sa.Text))
    op.execute("UPDATE structures SET formula = formula || ' later'")
    {}
"""

# Forked from a process that has done the imports, so that the kills land in the work.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["benchmarks.kills", "psycopg", "alembic.command", *(f"storehouse.jobs.{name}" for name in JOBS[:3])]
)


def contents(store: Store) -> dict[str, Counter[tuple[Any, ...]]]:
    """Every result, with keys in place of ids, and without the jobs that happened to write it."""
    keys: dict[Any, dict[int | None, str]] = {}
    found = {}
    with store._database().reading() as connection:
        for table in lasting_tables():
            rows, links = connection.execute(select(table)).mappings().all(), links_of(table)
            keys[table] = {row["id"]: row["key"] for row in rows} if is_keyed(table) else {}
            names = [name for name in table.c.keys() if name not in ("id", "job_id")]  # noqa: SIM118
            if table is not tables.jobs:
                found[table.name] = Counter(
                    tuple(keys[links[n]].get(row[n]) if n in links else _hashable(row[n]) for n in names)
                    for row in rows
                )
    return found


def _hashable(value: Any) -> Any:
    return repr(value) if isinstance(value, dict | list) else value


def later_history(folder: Path, ending: str = "") -> Path:
    """A copy of the migrations with one more, which makes every store of today an older one."""
    history = shutil.copytree(versions.MIGRATIONS, folder / "history")
    (history / "versions" / "9000_later.py").write_text(_LATER.format(versions.newest_revision(), ending))
    return history


@contextmanager
def _release(job: str, history: Path) -> Iterator[None]:
    with ExitStack() as changes:
        for name, value in _SHORT.items():
            changes.enter_context(patch(name, value))
        if job == "migration":
            changes.enter_context(patch.object(versions, "MIGRATIONS", history))
        yield


def _work(job: str, location: Any, size: int, history: Path, begun: Any = None) -> None:
    store, starts = Store(location, progress=False), many_starts(size) if job == "ingest" else []
    with _release(job, history):
        if begun:
            begun.send(True)
        if job == "ingest":
            store.ingest_structures(starts, stage="initial")
        elif job == "generate":
            store.generate()
        elif job == "evolve":
            store.evolve("LJ19", max_force_calls=40 * size)
        else:
            store._database()


class Trial(NamedTuple):
    job: str
    was_killed: bool  # it may have finished first
    faults: list[str]


def trials(new_location: Callable[[], Any], scratch: Path, kills: int, size: int, seed: int) -> Iterator[Trial]:
    """Goes on until `kills` processes have died in mid-run."""
    rng, history, starts = random.Random(seed), later_history(scratch), many_starts(size)
    undisturbed: dict[str, tuple[float, Any]] = {}

    def attempt(job: str, moment: float | None) -> tuple[Any, float, bool]:
        location, (heard, begun) = new_location(), PROCESSES.Pipe(duplex=False)
        if job in ("generate", "migration"):
            Store(location, progress=False).ingest_structures(starts, stage="initial")
        process = PROCESSES.Process(target=_work, args=(job, location, size, history, begun))
        process.start()
        begun.close()
        heard.recv()
        began = time.monotonic()
        process.join(moment)
        process.kill()
        process.join()
        if process.exitcode not in (0, -9):
            raise RuntimeError(f"{job} failed by itself")
        return location, time.monotonic() - began, process.exitcode != 0

    def outcome(job: str, location: Any) -> tuple[Any, list[str]]:
        with _release(job, history):
            store = Store(location)
            return contents(store), store.check()["problem"].to_pylist()

    for job in islice(cycle(JOBS), kills):
        if job not in undisturbed:
            location, seconds, _ = attempt(job, None)
            undisturbed[job] = seconds, outcome(job, location)[0]
        (seconds, expected), was_killed = undisturbed[job], False
        while not was_killed:
            location, took, was_killed = attempt(job, rng.uniform(0, seconds))
            _work(job, location, size, history)
            found, problems = outcome(job, location)
            yield Trial(job, was_killed, [name for name in expected if found[name] != expected[name]] + problems)
            seconds = took if not was_killed else seconds


def run(scratch: Path) -> Iterator[Result]:
    files = (scratch / f"{number}.db" for number in count())
    with ExitStack() as stack:
        engines = {"SQLite": files.__next__}
        if programs():
            engines["PostgreSQL"] = stack.enter_context(Server()).new_database
        for name, new_location in engines.items():
            done = list(trials(new_location, scratch / name, KILLS, size=200, seed=0))
            faults = [f"{trial.job}: {', '.join(trial.faults)}" for trial in done if trial.faults]
            yield Result(
                f"{name}: reruns after {sum(trial.was_killed for trial in done)} kills whose rows differ, or that "
                "`check` faults",
                "; ".join([str(len(faults)), *faults]),
                "0",
                not faults,
            )
