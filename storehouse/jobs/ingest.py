"""Ingest structures, alone or as start and relaxed pairs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection

from storehouse.errors import InputError
from storehouse.geometry.structures import Structure
from storehouse.geometry.twins import SAME_CELL
from storehouse.jobs.ingest_lattices import open_lattice_table
from storehouse.jobs.intake import Arrival, store_arrivals
from storehouse.jobs.lists import check_ingested_stage
from storehouse.jobs.runner import Job, running
from storehouse.progress import progress_bar
from storehouse.records import Frame, Model, Report, Skip, Source
from storehouse.sources.atoms import to_atoms, to_frame
from storehouse.sources.given import Structures, input_name
from storehouse.sources.reading import open_structures
from storehouse.sources.texts import decode
from storehouse.store.codec import structure_key
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, add_model, checked_name, find_model
from storehouse.store.rows import CHUNK, chunked
from storehouse.store.sources import add_source
from storehouse.store.structures import existing_ids, load_frames
from storehouse.surfaces.cutting import facet_name, parse_facet

ROUNDING = 1e-8  # of the numbers in an extxyz file


def ingest_structures(
    database: Database,
    inputs: Sequence[Structures],
    stage: str,
    method: str | None,
    file_format: str | None,
    progress: bool,
) -> Report:
    check_ingested_stage(stage)
    method = None if method is None else checked_name(method)
    parameters = {"inputs": [input_name(given) for given in inputs], "stage": stage, "method": method}
    with (
        running(database, "ingest structures", parameters, progress) as job,
        progress_bar("Ingesting", None, " structures", progress) as bar,
    ):
        for given in inputs:
            for source, frames in readable_chunks(job, given, stage, file_format):
                with database.writing() as connection:
                    if fresh := _not_exported_from_here(connection, job, frames, stage, method):
                        _store_frames(connection, job, source, fresh, stage, method)
                bar.update(len(frames))
    return job.report


def _store_frames(
    connection: Connection, job: Job, source: Source, frames: Sequence[Frame], stage: str, method: str | None
) -> None:
    source_id, model = add_source(connection, source, job.id), method_of_frames(connection, job, source, frames, method)
    arrivals = [Arrival(f, stage, source_id, model if method or f.energy is not None else None) for f in frames]
    store_arrivals(connection, job, arrivals)


def readable_chunks(
    job: Job, given: Structures, stage: str, file_format: str | None
) -> Iterator[tuple[Source, list[Frame]]]:
    """The good frames of one input, up to any fault in the file. The rest goes into the report."""
    frames: list[Frame] = []
    try:
        opened = open_lattice_table(given) or open_structures(given, stage, file_format)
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
    approximate: bool,
    facet: str | None,
    file_format: str | None,
    progress: bool,
) -> Report:
    method, facet = checked_name(method), facet and facet_name(parse_facet(facet))
    first, second = open_structures(initial, "initial", file_format), open_structures(relaxed, "relaxed", file_format)
    # Both are counted before anything is stored: one missing frame would shift every later pair.
    starts, ends = first.indices, second.indices
    if len(starts) != len(ends):
        raise InputError(
            f"Frames are paired by order, but {input_name(initial)} has {len(starts):,} and {input_name(relaxed)} has "
            f"{len(ends):,}. Nothing was stored."
        )
    if first.source.key == second.source.key and starts == ends:
        raise InputError(f"{input_name(initial)} and {input_name(relaxed)} are the same frames. Nothing was stored.")
    parameters = {
        "initial": input_name(initial),
        "relaxed": input_name(relaxed),
        "method": method,
        "approximate": approximate,
        "facet": facet,
    }
    with (
        running(database, "ingest pairs", parameters, progress) as job,
        progress_bar("Ingesting", len(starts), " pairs", progress) as bar,
    ):
        for chunk in chunked(_matching_pairs(job, input_name(relaxed), first.frames, second.frames)):
            with database.writing() as connection:
                model = add_method(connection, job, method, approximate)
                start_source, end_source = (add_source(connection, each.source, job.id) for each in (first, second))
                parents = [Arrival(start, "initial", start_source, model, facet=facet) for start, _ in chunk]
                store_arrivals(connection, job, parents)
                children = [
                    Arrival(end, "relaxed", end_source, model, start=parent)
                    for parent, (_, end) in zip(parents, chunk, strict=True)
                ]
                store_arrivals(connection, job, children)
            bar.update(len(chunk))
    return job.report


def _matching_pairs(
    job: Job, name: str, starts: Iterable[Frame | Skip], ends: Iterable[Frame | Skip]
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


def method_of_frames(
    connection: Connection, job: Job, source: Source, frames: Sequence[Frame], named: str | None
) -> StoredModel | None:
    if named:
        return add_method(connection, job, named)
    return unnamed_method(connection, job, source) if any(frame.energy is not None for frame in frames) else None


def unnamed_method(connection: Connection, job: Job, source: Source, calculator: str = "") -> StoredModel:
    """Energies of unknown origin get a method per input, so that they never meet another input's.

    Rows are keyed without that method, so a frame that is also in another input is stored once.
    """
    return add_method(connection, job, f"{calculator or 'unnamed'}-{source.key[:8]}")._replace(key="unnamed")


def _not_exported_from_here(
    connection: Connection, job: Job, frames: list[Frame], stage: str, method: str | None
) -> list[Frame]:
    """An export adds its start's `info` to a structure and rounds it, and that must not make it a new one."""
    ids = existing_ids(connection, [frame.exported_as for frame in frames if frame.exported_as], stage)
    stored = {each.labels["id"]: each for each in load_frames(connection, ids)}
    fresh = []
    for frame in frames:
        own = stored.get(frame.exported_as)
        is_same_method = own and (method in (None, own.labels.get("model")) or own.frame.energy is None)
        if own and is_same_method and _is_copy(frame, to_frame(to_atoms(own.frame, None, own.source_info))):
            job.report.count(f"{stage} structures", is_new=False)
        else:
            fresh.append(frame)
    return fresh


def _is_copy(frame: Frame, original: Frame) -> bool:
    def content(each: Frame) -> dict[str, Any]:
        described = {
            f"{part} {key}": value for part in ("info", "arrays") for key, value in decode(getattr(each, part)).items()
        }
        return vars(each.structure) | described | {"energy": each.energy, "constraints": each.constraints}

    def is_same(first: np.ndarray, second: np.ndarray) -> bool:
        if first.shape == second.shape and first.dtype.kind == second.dtype.kind == "f":
            return np.allclose(first, second, 0, ROUNDING)
        return np.array_equal(first, second)

    first, second = content(frame), content(original)
    try:
        return first.keys() == second.keys() and all(
            is_same(np.asarray(first[k]), np.asarray(second[k])) for k in first
        )
    except ValueError:  # ragged lists, which only exact formats can hold
        return (frame.info, frame.energy) == (original.info, original.energy) and (
            structure_key(frame.structure) == structure_key(original.structure)
        )


def add_method(connection: Connection, job: Job, name: str, approximate: bool = False) -> StoredModel:
    """Naming the method of a hub publication adds to that method."""
    known = find_model(connection, name)
    new = Model("method", {"name": name} | ({"approximate": True} if approximate else {}))
    if known and approximate and not known.settings.get("approximate"):
        raise InputError(f"{name!r} is already stored as DFT. Give the potential a name of its own.")
    return add_model(connection, known if known and known.kind == "method" else new, name, job.id)
