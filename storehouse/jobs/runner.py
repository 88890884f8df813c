"""The one runner: record a job, claim what is pending, compute in batches, commit each batch."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select

from storehouse.energy.interface import EnergyModel
from storehouse.errors import InputError, StoreError, WorkerError, is_device_fault, is_out_of_memory
from storehouse.jobs.workers import Workers
from storehouse.progress import progress_bar
from storehouse.records import MOST_NAMED, Model, Report, Skip
from storehouse.store import jobs, work
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, add_model
from storehouse.store.structures import load_rows
from storehouse.wording import counted

Item = TypeVar("Item")
Result = TypeVar("Result")
Rows = Sequence[Row[Any]]
FIRST_BATCH, LARGEST_BATCH = 16, 1024
BATCH_SECONDS = 5.0  # about the most that a kill can lose
SPAN = 8192  # ids that one claim looks through, so that its cost does not grow with the store
BEATS_PER_LEASE = 10
MOST_IN_FLIGHT = 256  # batches
MOST_TOO_LARGE = 100  # in a row; by then it is the machine that lacks memory


@dataclass(frozen=True)
class Job:
    id: int
    database: Database
    report: Report
    progress: bool
    workers: Workers | None = None
    too_large: list[Skip] = field(default_factory=list)


@dataclass(frozen=True)
class Failure:
    reason: str
    lacks_memory: bool = False  # so the structure stays pending


@contextmanager
def running(
    database: Database,
    kind: str,
    parameters: dict[str, Any],
    progress: bool,
    seed: int | None = None,
    device: str = "cpu",
    workers: Workers | None = None,
) -> Iterator[Job]:
    """A job's row, ended however the block ends. A job that changed nothing leaves no row."""
    with database.writing() as connection:
        job_id = jobs.start_job(connection, kind, parameters, seed, device)
        guard = jobs.guard_of(connection, job_id)
    report = Report(job_id)

    def end(state: str, summary: str) -> None:
        with database.guarded(guard), database.writing() as connection:
            jobs.end_job(connection, job_id, state, summary)
            if not report.added.total() and jobs.forget_job(connection, job_id):
                report.job_id = None

    try:
        with database.guarded(guard), _heartbeat(database, job_id), database.patiently():
            yield (job := Job(job_id, database, report, progress, workers))
            if job.too_large:
                raise _out_of_memory(job)
    except BaseException as error:
        # If the store itself is the trouble, the next job marks this one as killed.
        with suppress(StoreError):
            end("interrupted" if isinstance(error, KeyboardInterrupt) else "failed", f"{report}\n{error}".strip())
        raise
    with database.patiently():
        end("finished", str(report))


def _out_of_memory(job: Job) -> MemoryError:
    named = "; ".join(skip.where for skip in job.too_large[:MOST_NAMED])
    what = counted(len(job.too_large), "structures stay pending")
    return MemoryError(f"{what} ({named}): {job.too_large[0].reason}\n{job.report}")


@contextmanager
def _heartbeat(database: Database, job_id: int) -> Iterator[None]:
    """From a thread, because one batch can outlast the lease."""
    stopped = threading.Event()

    def keep_beating() -> None:
        while not stopped.wait(jobs.LEASE.total_seconds() / BEATS_PER_LEASE):
            with suppress(StoreError), database.writing() as connection:  # the next beat may get through
                jobs.beat(connection, job_id)

    thread = threading.Thread(target=copy_context().run, args=[keep_beating], name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def begin_task(
    job: Job, kind: str, model: Model, name: str, settings: dict[str, Any], retry_failed: bool
) -> tuple[StoredModel, work.Task]:
    with job.database.writing() as connection:
        stored = add_model(connection, model, name, job.id)
        jobs.set_job_model(connection, job.id, stored.key)
        task = work.add_task(connection, kind, stored, settings, job.id)
        if retry_failed:
            work.clear_failures(connection, task)
        if earlier := work.count_failures(connection, task):
            job.report.notes["failed earlier and were passed over; --retry-failed tries them again"] += earlier
    return stored, task


def run_pending(
    job: Job,
    task: work.Task,
    inputs: Select[Any],
    compute: Callable[[Rows], Sequence[Result | Failure]],
    append: Callable[[Connection, Sequence[Result]], None],
    description: str,
    potential: EnergyModel | None = None,
) -> None:
    """`compute` gives one outcome per row and runs outside any transaction; `append` stores the results.

    A `potential` may take hours for a structure, so its first batch is one.
    """
    queue, size = Queue(job, task, inputs), 1 if potential else FIRST_BATCH

    def work_on(rows: Rows) -> tuple[Rows, list[Result | Failure]]:
        nonlocal size
        began = time.monotonic()
        outcomes = isolating_failures(compute, rows)
        growth = BATCH_SECONDS / (time.monotonic() - began + 1e-3)
        if potential and potential.device != "cpu":  # a GPU takes as long for one structure as for a full pass
            growth = max(growth, potential.passes.size / sum(len(row.numbers) for row in rows))
        size = max(1, min(LARGEST_BATCH, int(len(rows) * growth)))
        return rows, outcomes

    batches = iter(lambda: queue.claim(size), [])
    with progress_bar(description, queue.size, " structures", job.progress) as bar:
        for rows, outcomes in _at_once(work_on, batches, job.workers) if job.workers else map(work_on, batches):
            queue.commit(rows, outcomes, append)
            bar.update(len(rows))
    queue.note_what_is_left()


def _at_once(work_on: Callable[[Rows], Result], batches: Iterator[Rows], workers: Workers) -> Iterator[Result]:
    """Results as they come. One batch more than there are workers keeps them busy while this process commits."""
    threads, flying = ThreadPoolExecutor(MOST_IN_FLIGHT), set[Future[Result]]()
    try:
        while True:
            room = min(max(workers.count(), 1) + 1, MOST_IN_FLIGHT) - len(flying)
            # The context holds the job's patience and its guard.
            flying.update(threads.submit(copy_context().run, work_on, rows) for rows in islice(batches, max(room, 0)))
            if not flying:
                return
            done, flying = wait(flying, BATCH_SECONDS, FIRST_COMPLETED)
            yield from (future.result() for future in sorted(done, key=lambda each: each.exception() is not None))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


class Queue:
    """One job's pass over a task's pending inputs. Any number of batches may be claimed and not yet committed."""

    def __init__(self, job: Job, task: work.Task, inputs: Select[Any]) -> None:
        self.job, self.task, self.inputs = job, task, inputs
        with job.database.reading() as connection:
            self.size, first, self._last = work.extent(connection, inputs)
        self._after = first - 1 if self.size else 0
        self._too_large_in_a_row = 0
        self._passed_over: set[int] = set()  # what others held, and may yet abandon

    def claim(self, size: int) -> list[Row[Any]]:
        """Up to `size` rows, or none once nothing is left that this job could take."""
        while self._after < self._last:
            with self.job.database.reading() as connection:
                end = work.span_end(connection, self._after, SPAN) or self._last
            rows = self._claim(work.between(self._after, end), size)
            self._after = rows[-1].id if len(rows) == size else end
            if rows:
                return rows
        rows = self._claim(work.among(sorted(self._passed_over)), size) if self._passed_over else []
        self._passed_over.difference_update(row.id for row in rows)
        return rows

    def _claim(self, condition: ColumnElement[bool], size: int) -> list[Row[Any]]:
        with self.job.database.writing() as connection:
            jobs.beat(connection, self.job.id)
            jobs.bury_the_dead(connection)
            ids = work.claim(connection, self.task, self.inputs.where(condition), self.job.id, size)
            self._passed_over.update(work.claimed_by_others(connection, self.task, self.job.id))
            if len(self._passed_over) > SPAN:
                self._passed_over = work.pending_among(connection, self.inputs, self._passed_over)
            return load_rows(connection, ids)

    def commit(
        self,
        rows: Rows,
        outcomes: Sequence[Result | Failure],
        append: Callable[[Connection, Sequence[Result]], None],
    ) -> None:
        """Store a batch and release its claims, leaving out the rows that another job has taken over."""
        job = self.job
        with job.database.writing() as connection:
            held = work.release(connection, self.task, self.inputs, [row.id for row in rows], job.id)
            own = {row.id: outcome for row, outcome in zip(rows, outcomes, strict=True) if row.id in held}
            undone = {structure_id: each for structure_id, each in own.items() if isinstance(each, Failure)}
            failed = {structure_id: each.reason for structure_id, each in undone.items() if not each.lacks_memory}
            append(connection, [each for each in own.values() if not isinstance(each, Failure)])
            work.add_failures(connection, self.task, failed, job.id)
        for structure_id, each in undone.items():
            note = job.too_large.append if each.lacks_memory else job.report.fail
            note(Skip(f"structure {structure_id}", each.reason))
        self._too_large_in_a_row = self._too_large_in_a_row + len(own) if len(undone) - len(failed) == len(own) else 0
        if self._too_large_in_a_row >= MOST_TOO_LARGE:
            raise _out_of_memory(job)
        if lost := len(rows) - len(own):
            job.report.notes["were taken over by another job while this one could not renew its claim"] += lost

    def note_what_is_left(self) -> None:
        if not self._passed_over:
            return
        with self.job.database.reading() as connection:
            left = len(work.pending_among(connection, self.inputs, self._passed_over))
        if left:
            note = f"left to another job, whose claim lapses within {jobs.LEASE.seconds // 60} minutes if it has died"
            self.job.report.notes[note] += left


def isolating_failures(
    compute: Callable[[Sequence[Item]], Sequence[Result | Failure]], items: Sequence[Item]
) -> list[Result | Failure]:
    """Halve a batch that raises until the culprit stands alone. Trouble with the machine is no input's failure."""
    try:
        return list(compute(items))
    except (StoreError, WorkerError):
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        if is_device_fault(error):
            raise WorkerError(f"The GPU failed, and the work stays pending. {cause}") from error
        if len(items) == 1:
            return [Failure(cause, is_out_of_memory(error))]
    # Only here, past the handler, has the error let go of the batch's memory.
    half = len(items) // 2
    return isolating_failures(compute, items[:half]) + isolating_failures(compute, items[half:])
