"""Choose the pairs that a bridge learns from and is validated on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Row

from storehouse.geometry.lattice import displacements
from storehouse.geometry.structures import Batch, Structure
from storehouse.hashing import content_key
from storehouse.store.codec import decode_structure, decode_vectors, encode_geometry
from storehouse.store.database import Database
from storehouse.store.models import list_pairs, load_final_forces
from storehouse.store.query import matching_ids
from storehouse.store.rows import chunked
from storehouse.store.structures import load_rows

BARELY_MOVED = 0.05  # Å
MOVED_TOO_FAR = 3.0  # Å, beyond the next site
FIXED_DRIFT = 0.01  # Å
UNRELAXED = 0.3  # eV/Å on a free atom


@dataclass
class Pair:
    id: int  # of the relaxed structure
    key: str
    alloy: str
    adsorbate: str | None
    start: Structure
    end: Structure
    largest_move: float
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
    return [pair for chunk in chunked(listed) for pair in _cleaned(database, chunk)]


def _cleaned(database: Database, rows: list[Row[Any]]) -> list[Pair]:
    with database.reading() as connection:
        starts = Batch.of(
            [decode_structure(row) for row in load_rows(connection, [row.parent_id for row in rows])]
        )
        ends = Batch.of([decode_structure(row) for row in load_rows(connection, [row.id for row in rows])])
        forces = load_final_forces(connection, [row.id for row in rows])
    moved = np.linalg.norm(displacements(starts, ends.positions), axis=1)
    largest, drift, can_move = starts.max(moved), starts.max(moved * starts.fixed), starts.max(~starts.fixed)

    pairs = []
    for index, row in enumerate(rows):
        pair = Pair(row.id, row.key, row.alloy, row.adsorbate, starts[index], ends[index], largest[index])
        residual = (
            decode_vectors(forces[row.id])[~(pair.start.fixed | pair.end.fixed)]
            if row.id in forces
            else np.zeros((0, 3))
        )
        if row.failed_check:
            pair.leave_out(f"flagged as {row.failed_check}")
        elif not can_move[index]:
            pair.leave_out("every atom is fixed")
        elif drift[index] > FIXED_DRIFT:
            pair.leave_out("fixed atoms moved")
        elif largest[index] > MOVED_TOO_FAR:
            pair.leave_out(f"an atom moved over {MOVED_TOO_FAR:g} Å")
        elif np.linalg.norm(residual, axis=1).max(initial=0) > UNRELAXED:
            pair.leave_out(f"a force above {UNRELAXED} eV/Å remains")
        pairs.append(pair)
    return pairs


def lot(unit: Structure | str) -> float:
    """A number in [0, 1) from a start's geometry or an alloy's name.

    It is the same in every store and for every seed, so a fine-tune never trains on what its parent
    was validated on, and validation sets stay comparable as data is added.
    """
    parts = [unit] if isinstance(unit, str) else encode_geometry(unit).values()
    return int(content_key("split", *parts)[:8], 16) / 2**32


def hold_out(pairs: list[Pair], share: float, split_by: str, known_elements: set[str]) -> set[str]:
    """Set `share` of the pairs aside for validation. Returns the elements that the model will know."""
    usable = [pair for pair in pairs if pair.role == "training"]
    drawn = {pair.id for pair in usable if lot(pair.alloy if split_by == "alloy" else pair.start) < share}
    elements = known_elements.union(*(pair.start.composition for pair in usable if pair.id not in drawn))
    for pair in usable:
        if pair.id not in drawn:
            continue
        if not pair.start.composition.keys() <= elements:
            elements.update(
                pair.start.composition
            )  # the only example of an element is worth more in training
        elif pair.is_restart:
            pair.leave_out("a restart, which says nothing about accuracy")
        else:
            pair.role = "validation"
    return elements
