"""Choose the pairs that a bridge learns from and is validated on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Row

from storehouse.geometry.lattice import displacements
from storehouse.geometry.structures import Structure
from storehouse.hashing import content_key
from storehouse.store.codec import decode_batch, decode_structure, encode_geometry
from storehouse.store.database import Database
from storehouse.store.models import list_pairs
from storehouse.store.query import matching_ids
from storehouse.store.rows import chunked
from storehouse.store.structures import load_rows
from storehouse.store.trust import trusted_results

BARELY_MOVED = 0.05  # Å
MOVED_TOO_FAR = 3.0  # Å, beyond the next site
FIXED_DRIFT = 0.01  # Å


@dataclass
class Pair:
    id: int  # of the relaxed structure
    key: str
    alloy: str
    facet: str | None
    adsorbate: str | None
    start: Structure
    end: Structure
    largest_move: float
    is_dft: bool
    method: str | None
    role: str = "training"
    reason: str | None = None

    @property
    def is_restart(self) -> bool:
        return self.adsorbate is not None and self.largest_move < BARELY_MOVED

    def leave_out(self, reason: str) -> None:
        self.role, self.reason = "left out", reason


def load_pairs(database: Database, where: str | None) -> list[Pair]:
    """The store's pairs in an order that follows from their content, with the bad ones left out."""
    with database.reading() as connection:
        listed = list_pairs(connection)
    if where is not None:
        wanted = matching_ids(database, where)
        listed = [row for row in listed if row.id in wanted]
    pairs = [pair for chunk in chunked(listed) for pair in _cleaned(database, chunk)]
    settled = {fingerprint(pair.start) for pair in pairs if pair.is_dft and pair.role == "training"}
    for pair in pairs:
        if not pair.is_dft and fingerprint(pair.start) in settled:
            pair.leave_out("DFT relaxed the same start")
    return pairs


def _cleaned(database: Database, rows: list[Row[Any]]) -> list[Pair]:
    with database.reading() as connection:
        starts = decode_batch(load_rows(connection, [row.start_id for row in rows]))
        ends = decode_batch(load_rows(connection, [row.id for row in rows]))
    moved = np.linalg.norm(displacements(starts, ends.positions), axis=1)
    largest, drift, can_move = starts.max(moved), starts.max(moved * starts.fixed), starts.max(~starts.fixed)

    pairs = []
    for index, row in enumerate(rows):
        pair = Pair(
            row.id,
            row.key,
            row.alloy,
            row.facet,
            row.adsorbate,
            starts[index],
            ends[index],
            largest[index],
            row.origin == "ingested" and not (row.settings or {}).get("approximate"),
            row.method,
        )
        if row.failed_check:
            pair.leave_out(f"flagged as {row.failed_check}")
        elif not can_move[index]:
            pair.leave_out("every atom is fixed")
        elif drift[index] > FIXED_DRIFT:
            pair.leave_out("fixed atoms moved")
        elif largest[index] > MOVED_TOO_FAR:
            pair.leave_out(f"an atom moved over {MOVED_TOO_FAR:g} Å")
        pairs.append(pair)
    return pairs


def rehearsals(database: Database, parent_key: str, pairs: list[Pair], count: int) -> list[tuple[Structure, Structure]]:
    """Starts with the parent's own trusted answers. Without them, learning from its few mistakes undoes the rest."""
    with database.reading() as connection:
        found = trusted_results(connection, parent_key, count + len(pairs))
        starts, ends = (
            map(decode_structure, load_rows(connection, [getattr(row, name) for row in found]))
            for name in ("start_id", "id")
        )
    settled = {fingerprint(pair.start) for pair in pairs}
    return [(start, end) for start, end in zip(starts, ends, strict=True) if fingerprint(start) not in settled][:count]


def fingerprint(unit: Structure | str) -> int:
    """32 bits from a start's geometry or an alloy's name."""
    parts = [unit] if isinstance(unit, str) else encode_geometry(unit).values()
    return int(content_key("split", *parts)[:8], 16)


def is_drawn(unit: Structure | str, share: float, fold: int = 0) -> bool:
    """The draw is the same in every store and for every seed, so validation sets stay comparable."""
    return fold * share <= fingerprint(unit) / 2**32 < (fold + 1) * share


def hold_out(
    pairs: list[Pair], share: float, fold: int, split_by: str, known_elements: set[str], seen: set[int]
) -> set[str]:
    """Set `share` of the pairs aside for validation, but no start that a parent model has `seen`.

    Returns the elements that the model will know.
    """
    usable = [pair for pair in pairs if pair.role == "training"]
    drawn = {
        pair.id
        for pair in usable
        if is_drawn(pair.alloy if split_by == "alloy" else pair.start, share, fold)
        and fingerprint(pair.start) not in seen
    }
    elements = known_elements.union(*(pair.start.composition for pair in usable if pair.id not in drawn))
    for pair in usable:
        if pair.id not in drawn:
            continue
        if not pair.start.composition.keys() <= elements:
            elements.update(pair.start.composition)  # the only example of an element is worth more in training
        elif pair.is_restart:
            pair.leave_out("a restart, which says nothing about accuracy")
        else:
            pair.role = "validation"
    return elements
