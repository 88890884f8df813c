"""The total energies of clean slabs and gases under one model: looked up or, under a potential, relaxed once."""

from collections import Counter
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Row

from storehouse.devices import Passes
from storehouse.energy.descent import Rule
from storehouse.energy.interface import EnergyModel
from storehouse.energy.relax import relax
from storehouse.errors import InputError
from storehouse.geometry.checks import Verdict, check_structures
from storehouse.geometry.layout import find_layout
from storehouse.geometry.structures import Batch
from storehouse.hashing import content_key
from storehouse.jobs.intake import lay_out
from storehouse.jobs.references import gas_molecule
from storehouse.jobs.runner import Failure, Job, isolating_failures
from storehouse.records import Course, Frame
from storehouse.sources.atoms import to_frame
from storehouse.store import energies
from storehouse.store.codec import decode_structure
from storehouse.store.energies import Total
from storehouse.store.models import StoredModel
from storehouse.store.structures import NewStructure, add_relaxations, add_structures, add_total_energies, load_rows
from storehouse.store.work import Task

REFERENCE_RULE = Rule(fmax=0.02)
_PASSES_PER_COMMIT = 8


class Reference(NamedTuple):
    what: str
    start: NewStructure
    equal: dict[str, Any]  # the columns by which an ingested one is found


@dataclass
class References:
    """A DFT method has no `potential`."""

    job: Job
    task: Task
    model: StoredModel
    name: str
    potential: EnergyModel | None
    # Batches that are in flight together share references, which the first to ask relaxes. Gases stay for good.
    _asked: dict[str, Future[Total | Failure]] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    def want_gas(self, gas: str, wanted: dict[str, Reference]) -> str:
        """Note it in `wanted`, and return its key there."""
        if (key := content_key(self.task.key, gas)) not in wanted:
            start = to_frame(gas_molecule(gas, vacuum=8.0)).structure
            new = NewStructure(key, Frame(start), "relaxed", "computed", "molecule")
            wanted[key] = Reference(f"{gas} gas", new, {"formula": start.formula})
        return key

    def want_clean_slab(self, row: Row[Any], adsorbate: Counter[str], wanted: dict[str, Reference]) -> str:
        own = decode_structure(row)
        if (key := content_key(self.task.key, row.slab_key, own.setting)) not in wanted:
            with self.job.database.reading() as connection:
                start = decode_structure(load_rows(connection, [row.start_id])[0]) if row.start_id else own
            slab = start.subset(~lay_out([start], [adsorbate])[1].adsorbate)
            new = NewStructure(key, Frame(slab), "relaxed", "computed", "slab", slab_id=row.slab_id)
            what = "its clean slab, with the same fixed atoms and vacuum,"
            wanted[key] = Reference(what, new, {"slab_id": row.slab_id})
        return key

    def totals(self, wanted: dict[str, Reference]) -> dict[str, Total | Failure]:
        with self._lock:
            own = {key: Future[Total | Failure]() for key in wanted if key not in self._asked}
            self._asked |= own
            futures = {key: self._asked[key] for key in wanted}
        try:
            for key, found in self._find([wanted[key] for key in own]).items():
                own[key].set_result(found)
        except BaseException as error:
            for future in own.values():
                future.set_exception(error)
            raise
        finally:
            with self._lock:
                for key, future in own.items():
                    if wanted[key].start.kind == "slab" or future.exception():
                        del self._asked[key]
        return {key: future.result() for key, future in futures.items()}

    def _find(self, wanted: Collection[Reference]) -> dict[str, Total | Failure]:
        keys = [each.start.key for each in wanted]
        with self.job.database.reading() as connection:
            if not self.potential:
                return {each.start.key: self._look_up(connection, each) for each in wanted}
            found: dict[str, Total | Failure] = dict(energies.totals_by_key(connection, self.model, keys))
        found |= self._relax_all(self.potential, [each.start for each in wanted if each.start.key not in found])
        with self.job.database.reading() as connection:
            for what, start, _ in wanted:
                if failed := ", ".join(energies.failed_checks(connection, start.key)):
                    found[start.key] = Failure(f"{what} is no reference under {self.name}: it was flagged as {failed}")
        return found

    def _look_up(self, connection: Connection, reference: Reference) -> Total | Failure:
        what, start, equal = reference
        for row in energies.relaxed_totals(connection, self.model, kind=start.kind, **equal):
            if start.kind == "molecule" or decode_structure(row).setting == start.frame.structure.setting:
                return Total(row.id, row.energy)
        return Failure(f"{what} has no energy under {self.name}; ingest it with that --method, then --retry-failed")

    def _relax_all(self, potential: EnergyModel, starts: Sequence[NewStructure]) -> dict[str, Total | Failure]:
        """Enough at a time to keep a GPU or the workers busy. A calculator, which may take hours, gets one."""
        passes = _PASSES_PER_COMMIT + (self.job.workers.count() if self.job.workers else 0)
        groups = Passes(passes * potential.passes.size if potential.is_batched else 1)
        outcomes = []
        for group in groups.split(np.array([len(start.frame.structure) for start in starts])):
            outcomes += isolating_failures(lambda some: self._relax(potential, some), [starts[i] for i in group])
        return {start.key: outcome for start, outcome in zip(starts, outcomes, strict=True)}

    def _relax(self, potential: EnergyModel, news: Sequence[NewStructure]) -> list[Total]:
        starts = Batch.of([new.frame.structure for new in news])
        result = relax(potential, starts, REFERENCE_RULE)
        if not np.isfinite(result.energies).all():
            raise InputError(f"{self.name} gave an energy that is not finite")
        ends = starts.moved_to(result.positions)
        checks = check_structures(ends, find_layout(ends, np.zeros(len(ends.numbers), dtype=bool)), starts)
        courses = [result.course(index, REFERENCE_RULE) for index in range(len(news))]
        for index, new in enumerate(news):
            new.verdicts = checks[index] + unconverged(courses[index])
            new.frame = Frame(ends[index], energy=float(result.energies[index]), forces=result.forces[ends.span(index)])
            new.model_id, new.task_id = self.model.id, self.task.id
        with self.job.database.writing() as connection:
            ids = add_structures(connection, news, self.job.id)
            add_relaxations(connection, dict(zip(ids, courses, strict=True)))
            frames = [(each, new.key, new.frame) for each, new in zip(ids, news, strict=True)]
            add_total_energies(connection, frames, self.model, self.job.id)
            totals = energies.totals_by_key(connection, self.model, [new.key for new in news])
        self.job.report.added["references"] += len(news)
        return [totals[new.key] for new in news]


def unconverged(course: Course) -> list[Verdict]:
    return [] if course.converged else [Verdict("unrelaxed", f"it did not reach {course.rule}")]
