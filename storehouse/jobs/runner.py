"""The one runner: record a job, claim what is pending, compute in batches, commit each batch."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, Select

from storehouse.errors import InputError, StoreError
from storehouse.progress import progress_bar
from storehouse.records import Model, Report, Skip
from storehouse.store import jobs, work
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, add_model
from storehouse.store.structures import load_rows

Result = TypeVar("Result")
FIRST_BATCH, LARGEST_BATCH = 16, 1024
BATCH_SECONDS = 5.0  # about the most that a kill can lose


@dataclass(frozen=True)
class Job:
    id: int
    database: Database
    report: Report
    progress: bool


@dataclass(frozen=True)
class Failure:
    reason: str


@contextmanager
def running(
    database: Database,
    kind: str,
    parameters: dict[str, Any],
    progress: bool,
    seed: int | None = None,
    device: str = "cpu",
) -> Iterator[Job]:
    """A job's row, ended however the block ends. A job that changed nothing leaves no row."""
    with database.writing() as connection:
        job_id = jobs.start_job(connection, kind, parameters, seed, device)
    report = Report(job_id)

    def end(state: str, summary: str) -> None:
        with database.writing() as connection:
            jobs.end_job(connection, job_id, state, summary)
            if not report.added.total() and jobs.forget_job(connection, job_id):
                report.job_id = None

    try:
        yield Job(job_id, database, report, progress)
    except BaseException as error:
        # If the store itself is the trouble, the next job marks this one as killed.
        with suppress(StoreError):
            end(
                "interrupted" if isinstance(error, KeyboardInterrupt) else "failed",
                f"{report}\n{error}".strip(),
            )
        raise
    end("finished", str(report))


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
    compute: Callable[[Sequence[Row[Any]]], Sequence[Result | Failure]],
    append: Callable[[Connection, Sequence[Result]], None],
    description: str,
) -> None:
    """`compute` gives one outcome per row and runs outside any transaction; `append` stores the results."""
    with job.database.reading() as connection:
        pending = work.count(connection, inputs)
    size, after = FIRST_BATCH, 0
    with progress_bar(description, pending, " structures", job.progress) as bar:
        while pending:
            with job.database.writing() as connection:
                rows = load_rows(connection, work.claim(connection, task, inputs, job.id, after, size))
            if not rows:
                break
            began = time.monotonic()
            outcomes = _isolating_failures(compute, rows)
            size = max(1, min(LARGEST_BATCH, int(len(rows) * BATCH_SECONDS / (time.monotonic() - began + 1e-3))))

            failed = {
                row.id: each.reason for row, each in zip(rows, outcomes, strict=True) if isinstance(each, Failure)
            }
            with job.database.writing() as connection:
                append(connection, [each for each in outcomes if not isinstance(each, Failure)])
                work.add_failures(connection, task, failed, job.id)
                work.release(connection, job.id)
            for structure_id, reason in failed.items():
                job.report.fail(Skip(f"structure {structure_id}", reason))
            after = rows[-1].id
            bar.update(len(rows))
    with job.database.reading() as connection:
        if pending and (left := work.count(connection, inputs)):
            minutes = work.LEASE.seconds // 60
            job.report.notes[f"left to another job, whose claim lapses within {minutes} minutes if it has died"] += left


def _isolating_failures(
    compute: Callable[[Sequence[Row[Any]]], Sequence[Result | Failure]], rows: Sequence[Row[Any]]
) -> list[Result | Failure]:
    """Halve a batch that raises until the culprit stands alone."""
    try:
        return list(compute(rows))
    except StoreError:
        raise
    except Exception as error:
        if len(rows) > 1:
            half = len(rows) // 2
            return _isolating_failures(compute, rows[:half]) + _isolating_failures(compute, rows[half:])
        if _is_machine_fault(error):
            raise MemoryError(f"structure {rows[0].id} is still pending: {error}") from error
        return [Failure(str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")]


def _is_machine_fault(error: Exception) -> bool:
    """Lack of memory says nothing about the input. PyTorch reports it as a RuntimeError."""
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory"))
