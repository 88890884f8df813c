"""Ingest structures, alone or as start and relaxed pairs."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
from sqlalchemy import Connection

from storehouse.errors import InputError
from storehouse.geometry.structures import Structure
from storehouse.jobs.intake import Arrival, store_arrivals
from storehouse.jobs.runner import Job, running
from storehouse.progress import progress_bar
from storehouse.records import Frame, Model, Report, Skip, Source
from storehouse.sources.reading import Input, Structures, open_structures
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, add_model, checked_name, find_model
from storehouse.store.rows import CHUNK, chunked
from storehouse.store.sources import add_source

SAME_CELL = 1e-3  # Å


def ingest_structures(
    database: Database,
    inputs: Sequence[Structures],
    stage: str,
    method: str | None,
    file_format: str | None,
    progress: bool,
) -> Report:
    if stage not in ("initial", "relaxed"):
        raise InputError(f"Ingested structures are initial or relaxed, not {stage!r}.")
    method = None if method is None else checked_name(method)
    parameters = {"inputs": [_name(given) for given in inputs], "stage": stage, "method": method}
    with running(database, "ingest structures", parameters, progress) as job:
        if method:
            with database.writing() as connection:
                _method(connection, job, method)
        with progress_bar("Ingesting", None, " structures", progress) as bar:
            for given in inputs:
                for source, frames in _readable_chunks(job, given, file_format):
                    with database.writing() as connection:
                        source_id = add_source(connection, source, job.id)
                        needs_model = method or any(frame.energy is not None for frame in frames)
                        model = _method(connection, job, method or _unnamed(source)) if needs_model else None
                        arrivals = [
                            Arrival(f, stage, source_id, model if method or f.energy is not None else None)
                            for f in frames
                        ]
                        store_arrivals(connection, job, arrivals)
                    bar.update(len(frames))
    return job.report


def _readable_chunks(
    job: Job, given: Structures, file_format: str | None
) -> Iterator[tuple[Source, list[Frame]]]:
    """The good frames of one input, up to any fault in the file. The rest goes into the report."""
    frames: list[Frame] = []
    try:
        opened = open_structures(given, file_format)
        for frame in opened.frames:
            if isinstance(frame, Skip):
                job.report.fail(frame)
                continue
            frames.append(frame)
            if len(frames) == CHUNK:
                yield opened.source, frames
                frames = []
    except InputError as error:
        job.report.fail(Skip("", str(error)))
    if frames:
        yield opened.source, frames


def ingest_pairs(
    database: Database,
    initial: Structures,
    relaxed: Structures,
    method: str,
    file_format: str | None,
    progress: bool,
) -> Report:
    method = checked_name(method)
    first, second = open_structures(initial, file_format), open_structures(relaxed, file_format)
    # Both are read before anything is stored: one missing frame would shift every later pair.
    starts, ends = _read_all(first, progress), _read_all(second, progress)
    if len(starts) != len(ends):
        raise InputError(
            f"Frames are paired by order, but {_name(initial)} has {len(starts):,} and {_name(relaxed)} has "
            f"{len(ends):,}. Nothing was stored."
        )
    if first.source.key == second.source.key:
        raise InputError(f"{_name(initial)} and {_name(relaxed)} have the same content. Nothing was stored.")
    parameters = {"initial": _name(initial), "relaxed": _name(relaxed), "method": method}
    with (
        running(database, "ingest pairs", parameters, progress) as job,
        progress_bar("Ingesting", len(starts), " pairs", progress) as bar,
    ):
        for chunk in chunked(_matching_pairs(job, _name(relaxed), starts, ends)):
            with database.writing() as connection:
                model = _method(connection, job, method)
                start_source, end_source = (
                    add_source(connection, each.source, job.id) for each in (first, second)
                )
                parents = [Arrival(start, "initial", start_source, model) for start, _ in chunk]
                store_arrivals(connection, job, parents)
                children = [
                    Arrival(end, "relaxed", end_source, model, start=parent)
                    for parent, (_, end) in zip(parents, chunk, strict=True)
                ]
                store_arrivals(connection, job, children)
            bar.update(len(chunk))
    return job.report


def _read_all(opened: Input, progress: bool) -> list[Frame | Skip]:
    with progress_bar("Reading", None, " structures", progress, iterable=opened.frames) as frames:
        return list(frames)


def _matching_pairs(
    job: Job, name: str, starts: Sequence[Frame | Skip], ends: Sequence[Frame | Skip]
) -> Iterator[tuple[Frame, Frame]]:
    for start, end in zip(starts, ends, strict=True):
        if isinstance(start, Skip):
            job.report.fail(start)
        elif isinstance(end, Skip):
            job.report.fail(end)
        elif reason := _mismatch(start.structure, end.structure):
            job.report.fail(Skip(f"{name}, frame {end.index}", reason))
        else:
            yield start, end


def _mismatch(start: Structure, end: Structure) -> str | None:
    if start.formula != end.formula:
        return "its atoms differ from those of its start"
    if not np.array_equal(start.numbers, end.numbers):
        return "its atoms are in another order than those of its start"
    if not np.allclose(start.cell, end.cell, rtol=0, atol=SAME_CELL):
        return "its cell differs from that of its start"
    return None


def _name(given: Structures) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else "Atoms"


def _unnamed(source: Source) -> str:
    """Energies of unknown origin get a method per file, so that they never meet another file's."""
    return f"unnamed-{source.key[:8]}"


def _method(connection: Connection, job: Job, name: str) -> StoredModel:
    """Naming the method of a hub publication adds to that method."""
    known = find_model(connection, name)
    return add_model(
        connection,
        known if known and known.kind == "method" else Model("method", {"name": name}),
        name,
        job.id,
    )
