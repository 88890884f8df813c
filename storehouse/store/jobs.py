"""The rows that say who ran what, and whether it is still alive."""

import json
import os
import socket
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import Connection, Row, delete, select, update
from sqlalchemy.exc import IntegrityError

from storehouse.errors import StoreError, hide_passwords
from storehouse.store import postgres, tables
from storehouse.store.rows import find_or_insert
from storehouse.version import VERSION

LEASE = timedelta(minutes=5)  # without a heartbeat, after which a job counts as dead and its claims lapse

_jobs, _claims = tables.jobs, tables.claims


def now(connection: Connection) -> datetime:
    """By the server's clock where there is one, since those of the workers may disagree."""
    is_local = connection.dialect.name == "sqlite"
    return datetime.now(UTC).replace(tzinfo=None) if is_local else postgres.clock(connection)


def start_job(connection: Connection, kind: str, parameters: dict[str, Any], seed: int | None, device: str) -> int:
    bury_the_dead(connection)
    started = now(connection)
    row = {
        "key": uuid.uuid4().hex,
        "kind": kind,
        "state": "running",
        "parameters": _without_passwords(json.loads(json.dumps(parameters))),
        "seed": seed,
        "code_version": VERSION,
        "device": device,
        "host": socket.gethostname(),
        "process_id": os.getpid(),
        "process_space": _process_space(),
        "process_start": _process_start(psutil.Process()),
        "started_at": started,
        "seen_at": started,
    }
    return find_or_insert(connection, _jobs, [row])[0]


def guard_of(connection: Connection, job_id: int) -> Callable[[Connection], None]:
    """Stops a job once the ids that it holds may mean other rows."""
    own = select(_jobs.c.key).where(_jobs.c.id == job_id)
    key = connection.scalar(own)
    removals = select(_jobs.c.id).where(_jobs.c.id > job_id, _jobs.c.kind == "remove", _jobs.c.merged_by.is_(None))

    def guard(connection: Connection) -> None:
        if connection.scalar(own) != key:
            raise StoreError(f"The store was replaced while job {job_id} ran, so it stopped. Run the command again.")
        if removal := connection.scalar(removals.limit(1)):
            raise StoreError(
                f"Job {job_id} was taken for dead, and job {removal} removed rows that it may be using, so it "
                "stopped. Run the command again."
            )

    return guard


def _without_passwords(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_passwords(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_passwords, value))
    return hide_passwords(value) if isinstance(value, str) else value


def _process_space() -> str:
    """Containers on one machine may share its name, yet not see each other's processes."""
    try:
        return str(Path("/proc/self/ns/pid").readlink())
    except OSError:
        return ""


def _process_start(process: psutil.Process) -> float:
    """Seconds after booting, which setting the clock does not change."""
    return float(process.create_time() - psutil.boot_time())


def _is_hidden(process_id: int) -> bool:
    """Many clusters hide other users' processes. Signal 0 is not sent, but is refused if one is there."""
    try:
        if os.name == "posix":
            os.kill(process_id, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def has_died(job: Row[Any], at: datetime) -> bool:
    """Only this machine's processes can be seen. Others are dead once their heartbeat has stopped."""
    if (job.host, job.process_space) == (socket.gethostname(), _process_space()):
        try:
            process = psutil.Process(job.process_id)
            # One that began at another time has only inherited the number.
            if process.status() == psutil.STATUS_ZOMBIE or abs(_process_start(process) - job.process_start) > 2:
                return True
        except psutil.NoSuchProcess:
            if not _is_hidden(job.process_id):
                return True
        except psutil.AccessDenied:
            pass
    return bool(job.seen_at + LEASE < at)


def running_jobs(connection: Connection) -> tuple[list[Row[Any]], list[Row[Any]]]:
    """The jobs that have not ended: those that are alive, and those that have died."""
    at, rows = now(connection), connection.execute(select(_jobs).where(_jobs.c.state == "running")).all()
    dead = [job for job in rows if has_died(job, at)]
    return [job for job in rows if job not in dead], dead


def bury_the_dead(connection: Connection) -> None:
    """Mark dead jobs as killed, and free every claim that has lapsed."""
    for job in running_jobs(connection)[1]:
        end_job(connection, job.id, "killed", None)
    connection.execute(delete(_claims).where(_claims.c.expires_at < now(connection)))


def beat(connection: Connection, job_id: int) -> None:
    """Renew a job and its claims. One that was taken for dead is running again."""
    at = now(connection)
    own = update(_jobs).where(_jobs.c.id == job_id, _jobs.c.state.in_(["running", "killed"]))
    connection.execute(own.values(seen_at=at, state="running", ended_at=None))
    connection.execute(update(_claims).where(_claims.c.job_id == job_id).values(expires_at=at + LEASE))


def set_job_model(connection: Connection, job_id: int, model_key: str) -> None:
    connection.execute(update(_jobs).where(_jobs.c.id == job_id).values(model_key=model_key))


def end_job(connection: Connection, job_id: int, state: str, summary: str | None) -> None:
    connection.execute(delete(_claims).where(_claims.c.job_id == job_id))
    ending = {"state": state, "summary": summary and hide_passwords(summary), "ended_at": now(connection)}
    connection.execute(update(_jobs).where(_jobs.c.id == job_id).values(ending))


def forget_job(connection: Connection, job_id: int) -> bool:
    """Remove a job that no row names. Returns whether there was none."""
    try:
        with connection.begin_nested():
            connection.execute(delete(_jobs).where(_jobs.c.id == job_id))
    except IntegrityError:
        return False
    return True
