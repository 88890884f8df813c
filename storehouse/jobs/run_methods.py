"""Which method a DFT run belongs to."""

from collections.abc import Iterator, Mapping
from itertools import count

from sqlalchemy import Connection

from storehouse.jobs.hub_loader import add_hub_method
from storehouse.jobs.ingest import add_method, unnamed_method
from storehouse.jobs.runner import Job
from storehouse.records import Model
from storehouse.sources.calculations import MESH, DftMethod
from storehouse.sources.hub import Method
from storehouse.sources.runs import Run
from storehouse.store.database import Database
from storehouse.store.models import StoredModel, add_model, find_model, find_stored_model
from storehouse.store.runs import add_details, details_of


def _variants(method: DftMethod) -> Iterator[tuple[str, Model]]:
    settings = {"code": method.code, "functional": method.functional, "cutoff": method.cutoff}
    yield method.name, Model("method", settings)
    for variant in count(2):
        yield f"{method.name} #{variant}", Model("method", settings | {"variant": variant})


def _conflict(known: Mapping[str, str], own: Mapping[str, str]) -> str | None:
    """The first subject in which they differ. Inputs name a POTCAR by just one word of its title."""

    def agrees(stored: str, value: str) -> bool:
        return value == stored or (stored.startswith(("PAW", "US")) and value in stored.split())

    return next((subject for subject, value in own.items() if not agrees(known.get(subject, value), value)), None)


class StoredMethods:
    """Looks up, without writing, the method that a run would join."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.by_name: dict[str, tuple[StoredModel, dict[str, str]] | None] = {}

    def joined_by(self, method: DftMethod) -> StoredModel | None:
        for name, new in _variants(method):
            if name not in self.by_name:
                with self.database.reading() as connection:
                    stored = find_stored_model(connection, name)
                    self.by_name[name] = (stored, details_of(connection, stored.id)) if stored else None
            if not (known := self.by_name[name]):
                break
            if known[0].key == new.key and not _conflict(known[1], method.details):
                return known[0]
        return None


class Methods:
    """Finds or adds each run's method. For use within one transaction."""

    def __init__(self, connection: Connection, job: Job, named: str | None) -> None:
        self.connection, self.job, self.named = connection, job, named
        self.details: dict[int, dict[str, str]] = {}
        self.by_name: dict[str, StoredModel | None] = {}
        self.unnamed: dict[str, StoredModel] = {}
        self.variants: dict[str, list[StoredModel]] = {}

    def of(self, run: Run, published: Method | None) -> StoredModel | None:
        connection, job = self.connection, self.job
        if run.last is None or run.source is None or (run.ending and run.ending.state == "other"):
            return None
        if published:
            return add_hub_method(connection, job, published)
        if self.named:
            if self.named not in self.by_name:
                self.by_name[self.named] = add_method(connection, job, self.named)
            model = self.by_name[self.named]
            if model and run.method and (subject := self.join(model, run.method)):
                job.report.notes[f"runs differ from earlier ones of {self.named} in their {subject}"] += 1
            return model
        if run.method:
            return self._read_off(run.method)
        job.report.notes["runs do not say their DFT settings, so each file is a method of its own; see --method"] += 1
        if (own := f"{run.calculator} {run.source.key}") not in self.unnamed:
            self.unnamed[own] = unnamed_method(connection, job, run.source, run.calculator)
        return self.unnamed[own]

    def _read_off(self, method: DftMethod) -> StoredModel:
        """The first method of these settings that no detail contradicts."""
        subject = None
        for name, new in _variants(method):
            if name not in self.by_name:
                known = find_model(self.connection, name)
                # A name that the user gave to something else stays theirs.
                is_ours = known is None or known.key == new.key
                self.by_name[name] = add_model(self.connection, new, name, self.job.id) if is_ours else None
            if model := self.by_name[name]:
                if not (conflict := self.join(model, method)):
                    break
                subject = subject or conflict
        apart = f", apart from {method.name}, which has another {subject}" if subject else ""
        self.job.report.notes[f"runs are of the method {name!r}{apart}"] += 1
        assert model
        return model

    def stored_variants(self, method: DftMethod) -> list[StoredModel]:
        if method.name not in self.variants:
            found = self.variants[method.name] = []
            for name, new in _variants(method):
                if not (stored := find_stored_model(self.connection, name)):
                    break
                if stored.key == new.key:
                    found.append(stored)
        return self.variants[method.name]

    def has_slab(self, model: StoredModel, method: DftMethod) -> bool:
        """Whether the method has run these metal atoms in this cell, with every detail the same."""
        is_told = any(subject.startswith(MESH) for subject in method.details)
        return is_told and method.details.items() <= self._details(model).items()

    def _details(self, model: StoredModel) -> dict[str, str]:
        if model.id not in self.details:
            self.details[model.id] = details_of(self.connection, model.id)
        return self.details[model.id]

    def join(self, model: StoredModel, method: DftMethod) -> str | None:
        """Adds the run's details to the method's, unless they differ in a subject. Returns that subject."""
        known, own = self._details(model), {"settings": method.name} | method.details
        if (conflict := _conflict(known, own)) is None:
            add_details(self.connection, model.id, {s: v for s, v in own.items() if s not in known}, self.job.id)
            known |= own
        return conflict
