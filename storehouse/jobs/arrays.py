"""Structures in and out in bulk, as a dictionary of flat NumPy arrays."""

import hashlib
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from ase.data import chemical_symbols
from sqlalchemy import Connection

from storehouse.errors import InputError
from storehouse.geometry.structures import Batch
from storehouse.jobs.bulk_work import collecting_rarely
from storehouse.jobs.lists import check_ingested_stage, check_stage
from storehouse.jobs.runner import Job, running
from storehouse.records import Frame, Report, Source
from storehouse.sources import limits
from storehouse.store import arrays
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, checked_name, find_stored_model
from storehouse.store.rows import CHUNK
from storehouse.store.sources import add_source

# Each commit rewrites much of the keys' index, so labelled rows go in few transactions, of a few seconds each.
PER_TRANSACTION, PER_PART = 250_000, 2_000


def read_arrays(database: Database, stage: str | None, where: str | None, model: str | None) -> dict[str, np.ndarray]:
    check_stage(stage)
    model_id, ids = None, None
    if model is not None:
        with database.reading() as connection:
            if not (found := find_stored_model(connection, model)):
                raise InputError(f"There is no model named {model!r}. `storehouse models` lists them.")
        model_id = found.id
    if where is not None:
        from storehouse.store.query import matching_ids

        ids = sorted(matching_ids(database, where))
    with collecting_rarely():
        return arrays.read_arrays(database, stage, ids, model_id)


def write_arrays(
    database: Database, given: Mapping[str, Any], stage: str, method: str | None, like: Any, progress: bool
) -> Report:
    from storehouse.jobs.ingest import add_method  # with ASE's readers, which reading arrays does not need

    check_ingested_stage(stage)
    batch = _checked_batch(given)
    energies = _array(given, "energies", "fiu", (len(batch),)).astype(float) if "energies" in given else None
    if energies is not None and (method is None or np.isinf(energies).any()):
        raise InputError("Energies need the `method` that gave them, and are finite, or NaN where there is none.")
    method = None if method is None else checked_name(method)
    digest = hashlib.sha256(np.ascontiguousarray(batch.positions).data)
    digest.update(b"" if energies is None else energies.tobytes())
    source = Source(digest.hexdigest()[:32], "arrays", "arrays")

    parameters = {"stage": stage, "method": method, "like": like is not None}
    with running(database, "ingest arrays", parameters, progress) as job, collecting_rarely():
        # Nothing can be removed while a job runs, so the rows that these labels name need no looking up again.
        labels = None if like is None else _labels_of(database, batch, like)
        step = CHUNK if labels is None else PER_TRANSACTION
        for start in range(0, len(batch), step):
            with database.writing() if labels is None else arrays.writing_labelled(database) as connection:
                model = add_method(connection, job, method) if method else None
                same = {"stage": stage, "source_id": add_source(connection, source, job.id), "job_id": job.id}
                for first in range(start, min(start + step, len(batch)), PER_PART):
                    part = slice(first, min(first + PER_PART, start + step, len(batch)))
                    _store(connection, job, batch, part, labels, energies, model, same)
    return job.report


def _store(
    connection: Connection,
    job: Job,
    batch: Batch,
    part: slice,
    labels: Sequence[tuple[Any, ...]] | None,
    energies: np.ndarray | None,
    model: StoredModel | None,
    same: dict[str, Any],
) -> None:
    offsets = batch.offsets[part.start : part.stop + 1]
    atoms, own = slice(offsets[0], offsets[-1]), None if energies is None else energies[part]
    # Adding zero turns -0.0 into 0.0, so that equal coordinates have equal bytes.
    positions, cells = batch.positions[atoms] + 0.0, batch.cells[part] + 0.0
    batch = Batch(batch.numbers[atoms], positions, batch.fixed[atoms], cells, batch.pbc[part], offsets - offsets[0])
    if labels is None:
        from storehouse.jobs.intake import Arrival, store_arrivals

        values = [None] * len(batch) if own is None else [None if np.isnan(e) else e for e in own.tolist()]
        frames = (Frame(batch[i], energy=energy, index=part.start + i) for i, energy in enumerate(values))
        store_arrivals(connection, job, [Arrival(f, same["stage"], same["source_id"], model) for f in frames])
        return
    columns = list(zip(*labels[part], strict=True))[1:]
    added, new_energies = arrays.write_labelled(connection, batch, columns, own, model, part.start, **same)
    job.report.added.update({f"{same['stage']} structures": added, "energies": new_energies})
    job.report.known[f"{same['stage']} structures"] += len(batch) - added


def _labels_of(database: Database, batch: Batch, like: Any) -> list[tuple[Any, ...]]:
    ids = _array({"like": like}, "like", "iu", (len(batch),)).tolist()
    with database.reading() as connection:
        stored = arrays.read_labels(connection, sorted(set(ids)))
    if missing := set(ids) - stored.keys():
        raise InputError(f"`like` names structure {min(missing)}, which is not stored. Nothing was stored.")
    labels = list(map(stored.__getitem__, ids))
    wanted = list(map(itemgetter(0), labels))
    if b"".join(wanted) != batch.numbers.tobytes() or list(map(len, wanted)) != batch.sizes.tolist():
        index = next(i for i, numbers in enumerate(wanted) if numbers != batch[i].number_bytes)
        raise InputError(f"Entry {index} does not have the atoms of structure {ids[index]}. Nothing was stored.")
    return labels


def _array(given: Mapping[str, Any], name: str, kinds: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Without `shape`, of any one dimension."""
    try:
        values = np.asarray(given[name])
    except (KeyError, ValueError):
        raise InputError(f"The array {name!r} is missing or ragged.") from None
    if values.dtype.kind not in kinds or values.shape != (shape or (values.size,)):
        what = {"iu": "integers", "fiu": "numbers", "b": "booleans"}[kinds]
        raise InputError(f"{name!r} takes {what} of shape {shape or '(n,)'}, not {values.dtype} of {values.shape}.")
    return values


def _checked_batch(given: Mapping[str, Any]) -> Batch:
    if unknown := set(given) - {"ids", "offsets", "numbers", "positions", "fixed", "cells", "pbc", "energies"}:
        raise InputError(f"The array {min(unknown)!r} would not be stored. Use `ingest_structures` for it.")
    numbers, offsets = _array(given, "numbers", "iu"), _array(given, "offsets", "iu").astype(np.int64)
    atoms, count = len(numbers), len(offsets) - 1
    if count < 1 or offsets[0] != 0 or offsets[-1] != atoms or (np.diff(offsets) < 1).any():
        raise InputError(f"'offsets' must rise from 0 to the number of atoms, {atoms:,}.")
    batch = Batch(
        numbers,
        _array(given, "positions", "fiu", (atoms, 3)).astype(float, copy=False),
        _array(given, "fixed", "b", (atoms,)) if "fixed" in given else np.zeros(atoms, bool),
        _array(given, "cells", "fiu", (count, 3, 3)).astype(float, copy=False),
        _array(given, "pbc", "b", (count, 3)),
        offsets,
    )
    for index in _suspects(batch).tolist():
        try:
            limits.checked_structure(*(getattr(batch[index], name) for name in ("numbers", "positions", "cell", "pbc")))
        except InputError as error:
            raise InputError(f"Entry {index}: {error}. Nothing was stored.") from None
    return Batch(numbers.astype("u1", copy=False), batch.positions, batch.fixed, batch.cells, batch.pbc, offsets)


def _suspects(batch: Batch) -> np.ndarray:
    """A quick screen that passes only what `checked_structure` would."""
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->i", batch.positions, batch.positions)
        is_sound = (batch.numbers > 0) & (batch.numbers < len(chemical_symbols)) & (squares < limits.FARTHEST**2)
        a, b, c = batch.cells.transpose(1, 0, 2)
        size = np.einsum("ijk,ijk->i", batch.cells, batch.cells)
        # The volume over half the summed squares is a lower bound of the smallest singular value.
        is_thick = 2 * abs(np.einsum("ij,ij->i", a, np.cross(b, c))) > limits.FLAT_CELL * size
    fits = (size < limits.FARTHEST**2) & (is_thick | ~batch.pbc.any(axis=1)) & (batch.sizes <= limits.MOST_ATOMS)
    return np.flatnonzero(batch.max(~is_sound) | ~fits)
