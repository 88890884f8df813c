"""Many structures at once, as flat arrays, without an object for each."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Connection, Table, select

from storehouse.geometry.structures import Batch
from storehouse.hashing import content_keys
from storehouse.store import tables
from storehouse.store.codec import as_json
from storehouse.store.database import Database
from storehouse.store.models import StoredModel
from storehouse.store.rows import append_columns, chunked, fetch_plain, ids_after, last_id
from storehouse.store.stamps import appending_in_bulk
from storehouse.store.work import among, between, span_end

PER_READ = 20_000  # rows
LABELS = ("kind", "formula", "adsorbate", "slab_id", "site_id")

_structures, _energies = tables.structures, tables.energies
_BLOBS = {"numbers": "u1", "positions": "<f8", "fixed": "?", "cell": "<f8"}
_AXES = np.array([1, 2, 4], np.uint8)
_SPELLED_PBC = [b"%d" % bits for bits in range(8)]


def read_arrays(
    database: Database, stage: str | None, ids: Sequence[int] | None, model_id: int | None
) -> dict[str, np.ndarray]:
    """In the order of their ids. With a model, also its first total energy of each, or NaN."""
    wanted = {name: _structures.c[name] for name in (*_BLOBS, "id", "atom_count", "pbc")}
    if model_id:
        own = select(_energies.c.energy).where(_energies.c.structure_id == _structures.c.id)
        own = own.where(_energies.c.model_id == model_id, _energies.c.kind == "total")
        wanted["energy"] = own.order_by(_energies.c.id).limit(1).scalar_subquery()  # type: ignore[assignment]
    statement = select(*wanted.values()).order_by(_structures.c.id)
    statement = statement.where(_structures.c.stage == stage) if stage else statement
    kinds = _BLOBS | {"id": "i8", "atom_count": "i8", "pbc": "u1", "energy": "f8"}
    buffers = {name: bytearray() for name in wanted}
    for part in _parts(database, ids):
        with database.reading() as connection:
            rows = fetch_plain(connection, statement.where(part))
        for name, values in zip(wanted, zip(*rows, strict=True), strict=False):
            buffers[name] += b"".join(values) if name in _BLOBS else np.array(values, kinds[name]).tobytes()
    flat = {name: np.frombuffer(buffer, kinds[name]) for name, buffer in buffers.items()}
    return {
        "ids": flat["id"],
        "offsets": np.concatenate([[0], np.cumsum(flat["atom_count"])]),
        "numbers": flat["numbers"],
        "positions": flat["positions"].reshape(-1, 3),
        "fixed": flat["fixed"],
        "cells": flat["cell"].reshape(-1, 3, 3),
        "pbc": flat["pbc"][:, None] & _AXES > 0,
    } | ({"energies": flat["energy"]} if model_id else {})


def _parts(database: Database, ids: Sequence[int] | None) -> Iterator[ColumnElement[bool]]:
    if ids is not None:
        yield from map(among, chunked(ids, PER_READ))
        return
    after = 0
    while True:
        with database.reading() as connection:
            end = span_end(connection, after, PER_READ)
        if end is None:
            return
        yield between(after, end)
        after = end


def read_labels(connection: Connection, ids: Iterable[int]) -> dict[int, tuple[Any, ...]]:
    """By id, each structure's atomic numbers and then its `LABELS`."""
    statement = select(*_structures.c["id", "numbers", *LABELS])
    chunks = (fetch_plain(connection, statement.where(among(chunk))) for chunk in chunked(ids, PER_READ))
    return {row[0]: row[1:] for rows in chunks for row in rows}


def _split(values: np.ndarray, kind: str, offsets: np.ndarray) -> list[Any]:
    """The bytes of each structure's part of an array. sqlite3 binds a bytearray much more quickly than bytes."""
    values = np.ascontiguousarray(values, kind)
    whole = bytearray(values.data)
    return [whole[start:end] for start, end in pairwise((offsets * (len(whole) // len(values))).tolist())]


@contextmanager
def writing_labelled(database: Database) -> Iterator[Connection]:
    """The quickest transaction for `write_labelled`. The caller vouches for the ids that it gives."""
    with (
        database.writing(checks_links=False) as connection,
        appending_in_bulk(connection, _structures),
        appending_in_bulk(connection, _energies),
    ):
        yield connection


def write_labelled(
    connection: Connection,
    batch: Batch,
    labels: Sequence[Sequence[Any]],
    energies: np.ndarray | None,
    model: StoredModel | None,
    first_index: int,
    **same: Any,
) -> tuple[int, int]:
    """Store ingested structures whose `LABELS` are known, with the keys that any other ingest would give them.

    `same` holds their stage, source_id and job_id. Returns how many structures and energies were new.
    """
    count, is_relaxed = len(batch), same["stage"] == "relaxed"
    pbc = (batch.pbc @ _AXES).tolist()
    blobs = {
        "numbers": _split(batch.numbers, "u1", batch.offsets),
        "positions": _split(batch.positions, "<f8", batch.offsets),
        "cell": _split(batch.cells, "<f8", np.arange(count + 1)),
        "fixed": _split(batch.fixed, "?", batch.offsets),
    }
    values = [None] * count if energies is None else energies.tolist()
    spelled = [b"null" if value is None or value != value else b"%r" % value for value in values]
    identity = as_json(
        [same["stage"], "ingested", None, [model.key, "?"] if model and is_relaxed else None, *[None] * 3]
    )
    head, mark, tail = identity.partition(b'"?"')
    identities = [head + energy + tail for energy in spelled] if mark else [identity] * count
    keys = content_keys(*blobs.values(), list(map(_SPELLED_PBC.__getitem__, pbc)), identities)

    columns: dict[str, Any] = blobs | dict(zip(LABELS, labels, strict=True))
    columns |= {"key": keys, "pbc": pbc, "atom_count": batch.sizes.tolist()}
    columns["source_index"] = range(first_index, first_index + count)
    if is_relaxed:
        columns["fixed_count"] = batch.sum(batch.fixed.astype(np.int64)).tolist()
        columns["box_length"] = np.linalg.norm(batch.cells, axis=2).max(axis=1).round().astype(np.int64).tolist()
        columns["model_id"] = [model and model.id] * count
    last, ids = _append(connection, _structures, columns, origin="ingested", **same)
    added = len(ids)
    if model is None or energies is None:
        return added, 0
    if added < count:
        ids = list(map(ids_after(connection, _structures, last, keys).__getitem__, keys))
    given, middle = np.flatnonzero(~np.isnan(energies)).tolist(), f" {model.key} total ".encode()
    columns = {
        "key": content_keys([keys[i].encode() + middle + spelled[i] for i in given]),
        "structure_id": [ids[i] for i in given],
        "energy": energies[given].tolist(),
    }
    return added, len(
        _append(connection, _energies, columns, model_id=model.id, kind="total", job_id=same["job_id"])[1]
    )


def _append(connection: Connection, table: Table, columns: dict[str, Any], **same: Any) -> tuple[int, Sequence[int]]:
    """The last id before, and those of the new rows."""
    last = last_id(connection, table)
    append_columns(connection, table, columns, are_valid=True, **same)
    count = len(columns["key"])
    if connection.dialect.name == "sqlite" and last_id(connection, table) == last + count:  # it leaves no gaps
        return last, range(last + 1, last + count + 1)
    new = fetch_plain(connection, select(table.c.id).where(table.c.id > last).order_by(table.c.id))
    return last, [own for (own,) in new]
