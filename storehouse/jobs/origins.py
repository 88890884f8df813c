"""Find the stored structure that a DFT run began from, and put the run's steps into that structure's terms."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from storehouse.energy.references import GASES
from storehouse.errors import InputError
from storehouse.geometry.structures import Structure
from storehouse.geometry.twins import SAME_PLACE, has_same_cell, moves_to, signature, twin_order
from storehouse.jobs.intake import Arrival
from storehouse.jobs.references import adsorbed_atoms, clean_start, gas_start
from storehouse.jobs.runner import Job
from storehouse.records import Frame
from storehouse.sources.labels import Label
from storehouse.sources.recipes import periodic
from storehouse.sources.runs import Run
from storehouse.sources.texts import decode, encode
from storehouse.store.codec import decode_structure
from storehouse.store.runs import possible_starts
from storehouse.store.structures import known_ids, load_frames, load_rows

FARTHEST_RESTART = 3.0  # Å that an atom may have moved before a restart: beyond the next site
_SAME_SIGNATURE = 1e-3  # what `SAME_PLACE` can change it by, in the smallest cell
_PER_ATOM = ("magmoms", "charges", "energies", "stresses")


class Origin(NamedTuple):
    start: Arrival
    first: Frame | None = None  # if its first step is the energy of that very geometry
    last: Frame | None = None
    is_single_point: bool = False
    distance: float = 0.0  # Å, the farthest that an atom began from it


@dataclass
class _Candidate:
    start: Arrival  # what the result descends from
    frame: Frame  # what the run was given


class Origins:
    """For use within one transaction. `own` is what each run would add first if it stood alone."""

    def __init__(self, connection: Connection, job: Job, runs: Sequence[Run], own: Sequence[Arrival | None]) -> None:
        self.connection, self.job = connection, job
        self.ids = known_ids(connection, [label.name for run in runs for label in run.labels])
        known = known_ids(connection, [arrival.key for arrival in own if arrival])
        # What stood alone once stays so, or a second ingest would attach it to itself.
        self.alone = {run for run, arrival in zip(runs, own, strict=True) if arrival and arrival.key in known}
        self.formulas = {run.first.structure.formula for run in runs if run.first and run not in self.alone}
        self.stored: dict[str, tuple[list[int], np.ndarray]] | None = None

    def of(self, run: Run, source_id: int) -> Origin | None:
        """The structure that it starts at exactly or, failing that, the nearest that its labels name."""
        assert run.ending
        if run.ending.state == "other":
            return None
        named = [each for label in dict.fromkeys(run.labels) if (each := self._labelled(label, source_id))]
        if run.first is None:
            return Origin(named[0].start) if named else None
        fitting = filter(None, (_fitted(run, each, FARTHEST_RESTART) for each in named))
        origin = min(fitting, key=lambda each: each.distance, default=None)
        if origin is None or origin.distance > SAME_PLACE:
            twins = [] if run in self.alone or run.ending.state == "single point" else self._alike(run.first.structure)
            exact = filter(None, (_fitted(run, self._stored(twin), SAME_PLACE) for twin in twins))
            origin = None if run in self.alone else next(exact, origin)
        if run.labels and not origin:
            why = "have other atoms, cell or fixed atoms than" if named else "are from another store than"
            self.job.report.notes[f"runs {why} the structure that was exported, and have starts of their own"] += 1
        elif origin and origin.last and origin.start.id:
            self.job.report.notes["runs are attached to the stored structures that they began from"] += 1
        return origin

    def _labelled(self, label: Label, source_id: int) -> _Candidate | None:
        if label.role == "gas":
            return _new(Arrival(gas_start(label.name), "initial", source_id)) if label.name in GASES else None
        if label.name not in self.ids:
            return None
        stored = self._stored(self.ids[label.name])
        if label.role == "structure":
            return stored
        frame = clean_start(stored.start.frame, stored.start.species or Counter())
        return _new(Arrival(frame, "initial", source_id, species=Counter(), clean_slab_id=stored.start.id))

    def _stored(self, structure_id: int) -> _Candidate:
        (row,) = load_rows(self.connection, [structure_id])
        (root,) = load_rows(self.connection, [row.start_id]) if row.start_id else (row,)
        frames = {each.labels["id"]: each.frame for each in load_frames(self.connection, [row.id, root.id])}
        # Bonds are compared with the first ancestor's, since a generated structure may be what is wrong.
        start = Arrival(frames[root.id], row.stage, row.source_id, origin=root.origin, id=row.id)
        start.key, start.species = row.key, adsorbed_atoms(row) if row.adsorbate else None
        return _Candidate(start, frames[row.id])

    def _alike(self, structure: Structure) -> list[int]:
        if self.stored is None:
            by_formula = defaultdict(list)
            for row in possible_starts(self.connection, self.formulas):
                by_formula[row.formula].append(row)
            self.stored = {
                formula: ([row.id for row in rows], np.array([signature(decode_structure(row)) for row in rows]))
                for formula, rows in by_formula.items()
            }
        ids, signatures = self.stored.get(structure.formula, ([], np.empty((0, 3))))
        return [ids[i] for i in np.flatnonzero(np.abs(signatures - signature(structure)).max(axis=1) < _SAME_SIGNATURE)]


def _new(start: Arrival) -> _Candidate:
    return _Candidate(start, start.frame)


def _fitted(run: Run, candidate: _Candidate, reach: float) -> Origin | None:
    assert run.first and run.ending
    stored, first, last = candidate.frame.structure, run.first.structure, (run.last or run.first).structure
    try:
        given = stored if has_same_cell(first, stored) else periodic(stored)
    except InputError:
        return None
    twins = twin_order(first, given)
    if twins is None or twins[1] > reach or not has_same_cell(last, given):
        return None
    order, farthest = twins
    states_fixed = first.fixed.any() and not run.guesses_fixed
    drift = np.linalg.norm(moves_to(last, given, order)[stored.fixed], axis=1).max(initial=0)
    if drift > SAME_PLACE or (states_fixed and not np.array_equal(first.fixed[order], stored.fixed)):
        return None

    def in_stored_terms(step: Frame) -> Frame:
        """In its order and cell, and with its fixed atoms to the last bit."""
        moved = stored.positions + moves_to(step.structure, given, order)
        results = {key: value[order] if key in _PER_ATOM else value for key, value in decode(step.results).items()}
        return replace(
            step,
            structure=stored.moved_to(np.where(stored.fixed[:, None], stored.positions, moved)),
            constraints=candidate.frame.constraints,
            arrays=candidate.frame.arrays,
            forces=None if step.forces is None else step.forces[order],
            results=encode(results),
        )

    if run.last is None:
        return Origin(candidate.start, distance=farthest)
    has_own_energy = farthest <= SAME_PLACE and candidate.start.stage != "relaxed"
    return Origin(
        candidate.start,
        in_stored_terms(run.first) if has_own_energy else None,
        in_stored_terms(run.last),
        run.ending.state == "single point",
        farthest,
    )
