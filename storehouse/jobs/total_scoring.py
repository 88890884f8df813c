"""Adsorption energies as differences of total energies, all under one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Row

from storehouse.energy.interface import EnergyModel
from storehouse.energy.references import gas_terms
from storehouse.errors import InputError
from storehouse.jobs.reference_energies import Reference, References
from storehouse.jobs.references import adsorbed_atoms
from storehouse.jobs.runner import Failure, Job
from storehouse.records import Frame
from storehouse.store import energies
from storehouse.store.codec import decode_batch
from storehouse.store.energies import Adsorption, Total
from storehouse.store.models import StoredModel
from storehouse.store.structures import (
    add_total_energies,
)
from storehouse.store.work import Task


@dataclass
class TotalScorer:
    """A DFT method has no `potential`: its totals and references can only be looked up."""

    job: Job
    task: Task
    model: StoredModel
    name: str
    potential: EnergyModel | None

    def __post_init__(self) -> None:
        self._references = References(self.job, self.task, self.model, self.name, self.potential)

    def compute(self, rows: Sequence[Row[Any]]) -> list[Adsorption | Failure]:
        if self.potential and self.potential.kind == "adsorption":
            frames = self._evaluate(self.potential, rows)
            return [Adsorption(row.id, row.key, frame.energy or 0.0) for row, frame in zip(rows, frames, strict=True)]
        totals, wanted = self._totals(rows), dict[str, Reference]()
        needs = [self._needs(row, wanted) for row in rows]
        found = self._references.totals(wanted)

        def outcome(row: Row[Any], counts: dict[str, float]) -> Adsorption | Failure:
            terms = [(1.0, totals[row.key])]
            for key, count in counts.items():
                if isinstance(reference := found[key], Failure):
                    return reference
                terms.append((-count, reference))
            return Adsorption(row.id, row.key, sum(count * term.energy for count, term in terms), terms=terms)

        return [own if isinstance(own, Failure) else outcome(row, own) for row, own in zip(rows, needs, strict=True)]

    def _needs(self, row: Row[Any], wanted: dict[str, Reference]) -> dict[str, float] | Failure:
        """How many of each reference to subtract."""
        try:
            adsorbate = adsorbed_atoms(row)
            gases = {self._references.want_gas(gas, wanted): count for gas, count in gas_terms(adsorbate).items()}
            return gases | {self._references.want_clean_slab(row, adsorbate, wanted): 1.0}
        except InputError as error:
            return Failure(str(error))

    def _evaluate(self, potential: EnergyModel, rows: Sequence[Row[Any]]) -> list[Frame]:
        batch = decode_batch(rows)
        values, forces = potential.evaluate(batch)
        if not np.isfinite(values).all():
            raise InputError(f"{self.name} gave an energy that is not finite")
        return [Frame(batch[i], energy=float(values[i]), forces=forces[batch.span(i)]) for i in range(len(batch))]

    def _totals(self, rows: Sequence[Row[Any]]) -> dict[str, Total]:
        with self.job.database.reading() as connection:
            totals = energies.totals_by_key(connection, self.model, [row.key for row in rows])
        missing = [row for row in rows if row.key not in totals]
        if not missing:
            return totals
        if not self.potential:
            raise InputError(f"it has no total energy under {self.name}")
        frames = [
            (row.id, row.key, frame)
            for row, frame in zip(missing, self._evaluate(self.potential, missing), strict=True)
        ]
        with self.job.database.writing() as connection:
            add_total_energies(connection, frames, self.model, self.job.id)
            return totals | energies.totals_by_key(connection, self.model, [row.key for row in missing])
