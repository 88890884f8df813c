"""Get structures out, as `ase.Atoms` or as files."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
from ase import Atoms

from storehouse.errors import InputError
from storehouse.files import replacing
from storehouse.jobs.lists import check_stage
from storehouse.progress import progress_bar
from storehouse.records import Report
from storehouse.sources import structure_tables
from storehouse.sources.atoms import to_atoms
from storehouse.sources.writing import Losses, holds_one_structure, output_format, write_structures
from storehouse.store.database import Database
from storehouse.store.query import matching_ids, run_query
from storehouse.store.rows import chunked
from storehouse.store.structures import load_frames, structure_ids


def select_ids(database: Database, stage: str | None, where: str | None) -> list[int]:
    check_stage(stage)
    with database.reading() as connection:
        ids = structure_ids(connection, stage)
    return ids if where is None else sorted(matching_ids(database, where).intersection(ids))


def ids_to_export(database: Database, stage: str | None, where: str | None) -> list[int]:
    """Refuses to export nothing."""
    if ids := select_ids(database, stage, where):
        return ids
    raise InputError("No structure matches, so nothing was written. `storehouse status` shows what the store holds.")


def iterate_atoms(database: Database, ids: Sequence[int]) -> Iterator[Atoms]:
    for chunk in chunked(ids):
        with database.reading() as connection:
            frames = load_frames(connection, chunk)
        for stored in frames:
            yield to_atoms(stored.frame, stored.labels, stored.source_info)


def _described(database: Database, ids: Sequence[int]) -> pa.Table:
    """Their rows of the view `structures`. The `info` of a table is the one that an export carries."""
    sql = "SELECT * EXCLUDE (info) FROM structures WHERE structure_id IN (SELECT unnest($ids)) ORDER BY structure_id"
    return run_query(database, sql, {"ids": list(ids)})


def export(
    database: Database,
    out: str | os.PathLike[str],
    stage: str | None,
    where: str | None,
    file_format: str | None,
    force: bool,
    progress: bool,
) -> Report:
    path, ids = Path(out).expanduser(), ids_to_export(database, stage, where)
    file_format = output_format(path, file_format)
    if "{id}" in str(path):
        files = {Path(str(path).replace("{id}", str(structure_id))): 1 for structure_id in ids}
    elif len(ids) > 1 and holds_one_structure(file_format):
        raise InputError(
            f"A {file_format} file holds one structure, and {len(ids):,} match. For a file each, "
            f"put {{id}} in the name: {path.parent / '{id}' / path.name}"
        )
    else:
        files = {path: len(ids)}
    for file in files:
        database.check_output(file, force)

    losses = Losses(file_format)
    with progress_bar("Exporting", len(ids), " structures", progress, iterable=iterate_atoms(database, ids)) as bar:
        if file_format in structure_tables.FORMATS:
            described, images, done = _described(database, ids), iter(bar), 0
            for file, count in files.items():
                with replacing(file) as partial:
                    structure_tables.write_table(partial, described.slice(done, count), images, file_format)
                done += count
        else:
            images = map(losses.note, bar)
            for file, count in files.items():
                write_structures(file, islice(images, count), file_format)
    report = Report(added=Counter({f"structures to {path}": len(ids)}))
    for part, count in losses.counts.items():
        report.notes[f"lost or changed their {part}, which {file_format} cannot hold; .parquet can"] = count
    return report
