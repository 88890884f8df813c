"""The rows that say who ran what, and whether it ended."""

import os
import socket
import uuid
from datetime import UTC, datetime, timedelta
from typing import Any

import psutil
from sqlalchemy import Connection, Row, delete, select, update
from sqlalchemy.exc import IntegrityError

from storehouse.store import tables
from storehouse.store.rows import find_or_insert
from storehouse.version import VERSION

_jobs = tables.jobs


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def start_job(connection: Connection, kind: str, parameters: dict[str, Any], seed: int | None, device: str) -> int:
    for job in connection.execute(select(_jobs).where(_jobs.c.state == "running")).all():
        if has_died(job):
            end_job(connection, job.id, "killed", None)
    row = {
        "key": uuid.uuid4().hex,
        "kind": kind,
        "state": "running",
        "parameters": parameters,
        "seed": seed,
        "code_version": VERSION,
        "device": device,
        "host": socket.gethostname(),
        "process_id": os.getpid(),
        "started_at": now(),
    }
    return find_or_insert(connection, _jobs, [row])[0]


def has_died(job: Row[Any]) -> bool:
    """Only this machine's processes can be seen. The claims of others lapse with time."""
    if job.host != socket.gethostname():
        return False
    try:
        process = psutil.Process(job.process_id)
        born = datetime.fromtimestamp(process.create_time(), UTC).replace(tzinfo=None)
        # A process younger than the job has only inherited its number.
        return process.status() == psutil.STATUS_ZOMBIE or born > job.started_at + timedelta(seconds=5)
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def set_job_model(connection: Connection, job_id: int, model_key: str) -> None:
    connection.execute(update(_jobs).where(_jobs.c.id == job_id).values(model_key=model_key))


def end_job(connection: Connection, job_id: int, state: str, summary: str | None) -> None:
    connection.execute(delete(tables.claims).where(tables.claims.c.job_id == job_id))
    connection.execute(update(_jobs).where(_jobs.c.id == job_id).values(state=state, summary=summary, ended_at=now()))


def forget_job(connection: Connection, job_id: int) -> bool:
    """Remove a job that no row names. Returns whether there was none."""
    try:
        with connection.begin_nested():
            connection.execute(delete(_jobs).where(_jobs.c.id == job_id))
    except IntegrityError:
        return False
    return True
