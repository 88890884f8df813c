"""Find or insert a minimum: a window on energy and on the atoms' distances from the centre, then a superposition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from storehouse.errors import InputError
from storehouse.evolver.search import Outcome, below_floor
from storehouse.geometry.clusters import Survey, System, isolated, survey
from storehouse.geometry.structures import Structure
from storehouse.geometry.superposition import ALIKE, SAME, SAME_ENERGY, Outline, misfit, outline_of, shortlist
from storehouse.hashing import content_key
from storehouse.jobs.runner import Job
from storehouse.records import Course, Frame
from storehouse.store import minima
from storehouse.store.codec import decode_structure, structure_key
from storehouse.store.models import StoredModel
from storehouse.store.structures import NewStructure, add_relaxations, add_structures, add_total_energies, add_verdicts
from storehouse.store.work import Task

MOST_COMPARED = 64  # the nearest by their radii


@dataclass(frozen=True, eq=False)
class Find:
    """A cluster on its way into the store."""

    new: NewStructure
    cluster: Structure  # in one piece, without a cell
    survey: Survey
    relaxation: Course | None = None
    came_from: str | None = None  # the key of its parent's minimum

    @classmethod
    def relaxed(
        cls, outcome: Outcome, rule: str, model: StoredModel, task: Task, came_from: str | None = None
    ) -> "Find":
        frame = Frame(outcome.structure, energy=outcome.energy, forces=outcome.forces)
        key = structure_key(outcome.structure, task.key, came_from)
        new = NewStructure(key, frame, "relaxed", "computed", "cluster", verdicts=outcome.verdicts)
        new.model_id, new.task_id = model.id, task.id
        course = Course(outcome.converged, outcome.force_calls, rule)
        return cls(new, outcome.structure, outcome.survey, course, came_from)


def apply_floor(job: Job, system: System, model: StoredModel, floor: float | None) -> None:
    """A hole in a model shows only after a run has fallen into it, so the floor also bears on what is stored."""
    if floor is None:
        return
    if not np.isfinite(floor):
        raise InputError("--energy-floor takes a finite energy.")
    verdict = below_floor(floor)
    with job.database.writing() as connection:
        ids = minima.unflagged_below(connection, system.name, model, floor)
        add_verdicts(connection, [(each, verdict) for each in ids], job.id)
    job.report.flagged.update([verdict.check] * len(ids))


class Place(NamedTuple):
    structure_key: str
    minimum_key: str | None  # none for a flagged structure


class MinimumFinder:
    """One system's stored minima. It keeps up with what other jobs add."""

    def __init__(self, system: System, job: Job) -> None:
        self.system, self.job = system, job
        self._last_id = 0
        self._places: list[Place] = []
        self._points: list[np.ndarray] = []
        self._rows_of: dict[str | None, list[int]] = {}  # by minimum
        self._table = np.empty((64, 2 + len(system)))  # model, energy and radii

    def store(
        self, connection: Connection, finds: Sequence[Find], model: StoredModel | None, keep_repeats: bool
    ) -> list[Place]:
        """Without `keep_repeats`, a structure that the model has reached before gets the earlier one's place."""
        self._catch_up(connection)
        places, kept = [], []
        for find in finds:
            places.append(self._place(find, keep_repeats))
            if places[-1].structure_key == find.new.key:
                kept.append((find, places[-1].minimum_key))
        ids = add_structures(connection, [find.new for find, _ in kept], self.job.id)
        members, frames, courses = [], [], {}
        for structure_id, (find, minimum_key) in zip(ids, kept, strict=True):
            if minimum_key:
                members.append(minima.Member(structure_id, minimum_key, find.survey.shape))
            if find.new.frame.energy is not None:
                frames.append((structure_id, find.new.key, find.new.frame))
            if find.relaxation:
                courses[structure_id] = find.relaxation
            self.job.report.flagged.update(verdict.check for verdict in find.new.verdicts)
        minima.add_members(connection, self.system.name, members, self.job.id)
        add_relaxations(connection, courses)
        if model:
            add_total_energies(connection, frames, model, self.job.id)
        self._last_id = max([self._last_id, *ids])
        return places

    def minimum_of(self, connection: Connection, find: Find) -> str | None:
        """The key of the minimum that it would join or begin. Nothing is stored."""
        self._catch_up(connection)
        return self._place(find, keep_repeats=True).minimum_key

    def _catch_up(self, connection: Connection) -> None:
        for row in minima.members_after(connection, self.system.name, self._last_id):
            cluster = isolated(decode_structure(row))
            outline = outline_of(self.system, cluster, survey(cluster.positions, self.system.radii(cluster.numbers)))
            energy = np.nan if row.energy is None else row.energy
            self._remember(Place(row.key, row.minimum_key), outline, row.model_id or 0, energy)
            self._last_id = row.id

    def _place(self, find: Find, keep_repeats: bool) -> Place:
        new = find.new
        if new.verdicts:
            return Place(new.key, None)
        outline, model = outline_of(self.system, find.cluster, find.survey), new.model_id or 0
        energy = np.nan if new.frame.energy is None else new.frame.energy
        models, energies = self._table[: len(self._places), :2].T
        twin = self._nearest(outline, np.flatnonzero((models == model) & ~(abs(energies - energy) > SAME_ENERGY)), SAME)
        if not twin and new.origin == "ingested":
            # A file may hold one geometry with several energies.
            twin = self._nearest(outline, np.flatnonzero(models == model), SAME / 4)
        if twin and not keep_repeats:
            return twin
        if not twin and find.came_from:
            twin = self._nearest(outline, np.array(self._rows_of[find.came_from]), ALIKE, model)
        twin = twin or self._nearest(outline, np.flatnonzero(models != model), ALIKE, model or -1)
        self.job.report.added["minima"] += twin is None
        place = Place(new.key, twin.minimum_key if twin else content_key("minimum", new.key))
        self._remember(place, outline, model, energy)
        return place

    def _nearest(self, outline: Outline, rows: np.ndarray, tolerance: float, unclaimed_by: int = -1) -> Place | None:
        """Two structures that one model tells apart are never the same minimum, hence `unclaimed_by`."""
        if not len(rows):
            return None
        radii = self._table[:, 2:]
        rows = shortlist(outline.radii, radii, rows, tolerance * outline.bond)
        if len(rows) > 1:
            rows = rows[np.argsort(((radii[rows] - outline.radii) ** 2).sum(axis=1))[:MOST_COMPARED]]
        best = None
        for row in rows.tolist():
            place = self._places[row]
            if all(self._table[other, 0] != unclaimed_by for other in self._rows_of[place.minimum_key]):
                found = misfit(outline, self._points[row], tolerance)
                if found < SAME / 4:
                    return place
                if found < np.inf:
                    best, tolerance = place, found
        return best

    def _remember(self, place: Place, outline: Outline, model: int, energy: float) -> None:
        row = len(self._places)
        if row == len(self._table):
            self._table = np.concatenate([self._table, self._table])
        self._table[row, :2], self._table[row, 2:] = (model, energy), outline.radii
        self._places.append(place)
        self._points.append(outline.points)
        self._rows_of.setdefault(place.minimum_key, []).append(row)
