"""Adsorption energies as differences of total energies, all under one model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import numpy as np
from sqlalchemy import Row

from storehouse.energy.descent import Rule
from storehouse.energy.interface import EnergyModel
from storehouse.energy.references import gas_terms
from storehouse.energy.relax import relax
from storehouse.errors import InputError
from storehouse.geometry.checks import Verdict, check_structures
from storehouse.geometry.layout import find_layout
from storehouse.geometry.structures import Batch
from storehouse.hashing import content_key
from storehouse.jobs.intake import lay_out
from storehouse.jobs.references import adsorbed_atoms, gas_molecule
from storehouse.jobs.runner import Failure, Job
from storehouse.records import Course, Frame
from storehouse.sources.atoms import to_frame
from storehouse.store import energies
from storehouse.store.codec import decode_batch, decode_structure
from storehouse.store.energies import Adsorption, Total
from storehouse.store.models import StoredModel
from storehouse.store.structures import (
    NewStructure,
    add_relaxations,
    add_structures,
    add_total_energies,
    load_rows,
)
from storehouse.store.work import Task

REFERENCE_RULE = Rule(fmax=0.02)


@dataclass
class TotalScorer:
    """A DFT method has no `potential`: its totals and references can only be looked up."""

    job: Job
    task: Task
    model: StoredModel
    name: str
    potential: EnergyModel | None
    _gases: dict[str, Total | str] = field(default_factory=dict)
    # Batches that are in flight together share references, which one of them relaxes.
    _turns: list[Lock] = field(default_factory=lambda: [Lock() for _ in range(256)])

    def compute(self, rows: Sequence[Row[Any]]) -> list[Adsorption | Failure]:
        if self.potential and self.potential.kind == "adsorption":
            frames = self._evaluate(self.potential, rows)
            return [Adsorption(row.id, row.key, frame.energy or 0.0) for row, frame in zip(rows, frames, strict=True)]
        totals, slabs = self._totals(rows), dict[str, Total]()
        outcomes: list[Adsorption | Failure] = []
        for row in rows:
            try:
                adsorbate = adsorbed_atoms(row)
                terms = [(-count, self._gas(gas)) for gas, count in gas_terms(adsorbate).items()]
                terms = [(1.0, totals[row.key]), (-1.0, self._clean_slab(row, adsorbate, slabs)), *terms]
                outcomes.append(
                    Adsorption(row.id, row.key, sum(count * term.energy for count, term in terms), terms=terms)
                )
            except InputError as error:
                outcomes.append(Failure(str(error)))
        return outcomes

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

    def _gas(self, gas: str) -> Total:
        if gas not in self._gases:
            start = to_frame(gas_molecule(gas, vacuum=8.0)).structure
            new = NewStructure(content_key(self.task.key, gas), Frame(start), "relaxed", "computed", "molecule")
            try:
                self._gases[gas] = self._reference(f"{gas} gas", new, formula=start.formula)
            except InputError as error:
                self._gases[gas] = str(error)  # or every structure would look for it again
        if isinstance(total := self._gases[gas], str):
            raise InputError(total)
        return total

    def _clean_slab(self, row: Row[Any], adsorbate: Counter[str], known: dict[str, Total]) -> Total:
        own = decode_structure(row)
        key = content_key(self.task.key, row.slab_key, own.setting)
        if key not in known:
            with self.job.database.reading() as connection:
                start = decode_structure(load_rows(connection, [row.start_id])[0]) if row.start_id else own
            slab = start.subset(~lay_out([start], [adsorbate])[1].adsorbate)
            new = NewStructure(key, Frame(slab), "relaxed", "computed", "slab", slab_id=row.slab_id)
            known[key] = self._reference(
                "its clean slab, with the same fixed atoms and vacuum,", new, slab_id=row.slab_id
            )
        return known[key]

    def _reference(self, what: str, start: NewStructure, **equal: Any) -> Total:
        """Look a reference up or, under a potential, relax it once."""
        with self.job.database.reading() as connection:
            if not self.potential:
                for row in energies.relaxed_totals(connection, self.model, kind=start.kind, **equal):
                    if start.kind == "molecule" or decode_structure(row).setting == start.frame.structure.setting:
                        return Total(row.id, row.energy)
                raise InputError(
                    f"{what} has no energy under {self.name}; ingest it with that --method, then --retry-failed"
                )
        with self._turns[hash(start.key) % len(self._turns)]:
            with self.job.database.reading() as connection:
                total = energies.totals_by_key(connection, self.model, [start.key]).get(start.key)
            total = total or self._relax(self.potential, start)
        with self.job.database.reading() as connection:
            if failed := energies.failed_checks(connection, start.key):
                raise InputError(f"{what} is no reference under {self.name}: it was flagged as {', '.join(failed)}")
        return total

    def _relax(self, potential: EnergyModel, new: NewStructure) -> Total:
        starts = Batch.of([new.frame.structure])
        result = relax(potential, starts, REFERENCE_RULE)
        if not np.isfinite(result.energies[0]):
            raise InputError(f"{self.name} gave an energy that is not finite")
        ends, course = starts.moved_to(result.positions), result.course(0, REFERENCE_RULE)
        verdicts = check_structures(ends, find_layout(ends, np.zeros(len(ends.numbers), dtype=bool)), starts)[0]
        new.verdicts = verdicts + unconverged(course)
        new.frame = Frame(ends[0], energy=float(result.energies[0]), forces=result.forces)
        new.model_id, new.task_id = self.model.id, self.task.id
        with self.job.database.writing() as connection:
            (structure_id,) = add_structures(connection, [new], self.job.id)
            add_relaxations(connection, {structure_id: course})
            add_total_energies(connection, [(structure_id, new.key, new.frame)], self.model, self.job.id)
            total = energies.totals_by_key(connection, self.model, [new.key])[new.key]
        self.job.report.added["references"] += 1
        return total


def unconverged(course: Course) -> list[Verdict]:
    return [] if course.converged else [Verdict("unrelaxed", f"it did not reach {course.rule}")]
