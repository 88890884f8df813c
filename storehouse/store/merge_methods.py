"""Which DFT methods of two stores are one. A name that two people typed does not say so."""

import re
import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from sqlalchemy import Connection, Table, func, select

from storehouse.errors import InputError
from storehouse.records import Model
from storehouse.store import tables
from storehouse.store.models import checked_name, find_stored_model, model_name
from storehouse.store.rows import CHUNK, Values, ids_by_key
from storehouse.store.runs import details_of
from storehouse.store.work import task_key

_RESULTS = (tables.structures, tables.energies, tables.reactions)


@dataclass(frozen=True)
class _Method:
    connection: Connection
    id: int
    name: str
    model: Model

    @cached_property
    def is_typed(self) -> bool:
        """Others are keyed by their settings or publication, or are named after the hash of their one input."""
        suffix = re.search("-([0-9a-f]{8})$", self.name)
        sources = select(tables.sources.c.id)
        is_of_input = suffix and self.connection.scalar(sources.where(tables.sources.c.key.startswith(suffix[1])))
        return "name" in self.model.settings and not is_of_input

    @cached_property
    def jobs(self) -> set[str]:
        """The keys of those that gave it results."""
        feeding = (select(table.c.job_id).where(table.c.model_id == self.id) for table in _RESULTS)
        keys = select(tables.jobs.c.key)
        return {key for ids in feeding for key in self.connection.scalars(keys.where(tables.jobs.c.id.in_(ids)))}


def _methods(connection: Connection) -> list[_Method]:
    models = tables.models
    statement = select(models.c.id, model_name(models.c.id), models.c.settings).where(models.c.kind == "method")
    rows = connection.execute(statement.order_by(models.c.id)).all()
    return [_Method(connection, own, name, Model("method", settings)) for own, name, settings in rows]


class MethodMatch:
    """Refuses, before anything is copied, unless each of the source's methods is new or known to be one of ours."""

    def __init__(self, source: Connection, target: Connection, same: Collection[str], renamed: Mapping[str, str]):
        self._target, self._theirs, self._ours = target, _methods(source), _methods(target)
        names = [method.name for method in self._theirs]
        if unknown := sorted({*renamed, *(set(same) - set(renamed.values()))} - set(names)):
            raise InputError(f"The other store has no method {unknown[0]!r}. It has: {', '.join(names) or 'none'}.")
        self.moved: dict[int, tuple[str, _Method]] = {}  # by its id in the source: its key there, and its new self
        ours, taken, doubts = {own.model.key: own for own in self._ours}, dict[str, str](), list[str]()
        for method in self._theirs:
            kin = self._kin(method)
            new = method
            if method.name in renamed:
                new = self._renamed(method, checked_name(renamed[method.name]))
            elif len(kin) == 1:
                new = replace(method, name=kin[0].name, model=kin[0].model)
            if (key := new.model.key) != method.model.key:
                self.moved[method.id] = method.model.key, new
            if taken.setdefault(key, method.name) != method.name:
                raise InputError(
                    f"The other store's methods {taken[key]!r} and {method.name!r} would both be {new.name!r} here. "
                    "Nothing was merged. Give each a name of its own with --rename-method."
                )
            if own := ours.get(key):
                is_told = method.name in same or new.name in same
                has_history = own in kin and (len(kin) == 1 or method.name in renamed)
                doubts += self._doubts(method, own, is_told or has_history)
        if doubts:
            raise InputError("\n".join([*doubts, "Nothing was merged."]))

    def _kin(self, method: _Method) -> list[_Method]:
        """Ours that one job fed together with it: in a store that both were copied from, or through a merge."""

        def is_spoken_for(own: _Method) -> bool:
            namesakes = (other for other in self._theirs if other is not method and other.model.key == own.model.key)
            return any(other.jobs & own.jobs for other in namesakes)

        typed = [own for own in self._ours if method.is_typed and own.is_typed]
        return [own for own in typed if own.jobs & method.jobs and not is_spoken_for(own)]

    def _renamed(self, method: _Method, name: str) -> _Method:
        if "publication" in method.model.settings:
            raise InputError(f"{method.name!r} is the method of a publication, and keeps its name.")
        rough = {"approximate": True} if method.model.settings.get("approximate") else {}
        model = Model("method", {"name": name} | rough)
        if (known := find_stored_model(self._target, name)) and known.key != model.key:
            raise InputError(f"The name {name!r} already belongs to another model. Choose a new name.")
        return replace(method, name=name, model=model)

    def _doubts(self, method: _Method, own: _Method, is_vouched_for: bool) -> Iterable[str]:
        here, there = details_of(own.connection, own.id), details_of(method.connection, method.id)
        apart = f"--rename-method {shlex.quote(method.name)} NEW_NAME"
        if differing := sorted(subject for subject in here.keys() & there.keys() if here[subject] != there[subject]):
            subject = "settings" if "settings" in differing else differing[0]
            yield (
                f"The method {own.name!r} has {here[subject]} for {subject} here, but {there[subject]} in the other "
                f"store, so their energies must not meet. To keep them apart, pass {apart}."
            )
        elif own.is_typed and not is_vouched_for:
            silent = [who for who, known in (("this store", here), ("the other", there)) if "settings" not in known]
            if silent and not self._holds_the_other(method, own):
                yield (
                    f"Both stores have a method named {own.name!r}, but the files of {' and '.join(silent)} did not "
                    f"give its DFT settings. If they are the same, pass --same-method {shlex.quote(own.name)}. "
                    f"If not, keep their energies apart with {apart}."
                )

    def _holds_the_other(self, method: _Method, own: _Method) -> bool:
        """If one has all the results of the other, joining them brings no two energies together for the first time."""
        theirs = ours = shared = 0
        for table in _RESULTS:
            ours += own.connection.scalar(select(func.count()).where(table.c.model_id == own.id)) or 0
            statement = select(table.c.key).where(table.c.model_id == method.id).execution_options(yield_per=CHUNK)
            with method.connection.execute(statement) as result:
                for keys in result.scalars().partitions():
                    theirs += len(keys)
                    shared += len(ids_by_key(own.connection, table, self._rekeyed(method.id, keys)))
        return shared in (theirs, ours)

    def _rekeyed(self, method_id: int, keys: Iterable[str]) -> list[str]:
        """A result's key says whose it is. With XOR, one that is renamed back has its first key again."""
        if method_id not in self.moved:
            return list(keys)
        old, new = self.moved[method_id]
        change = int(old, 16) ^ int(new.model.key, 16)
        return [f"{int(key, 16) ^ change:032x}" for key in keys]

    def rename(self, table: Table, rows: list[Values]) -> None:
        """Make rows of the source, whose ids are still their own, those of the methods as they are named here."""
        if not self.moved:
            return
        keys = {old: new.model.key for old, new in self.moved.values()}
        names = {old.name: self.moved[old.id][1].name for old in self._theirs if old.id in self.moved}
        for row in rows:
            method_id = row["id"] if table is tables.models else row.get("model_id", 0)
            if table is tables.jobs:
                row["model_key"] = keys.get(row["model_key"], row["model_key"])
            elif table is tables.models and (predicted := (row["training"] or {}).get("method")) in names:
                row["training"]["method"] = names[predicted]
            elif method_id in self.moved:
                new = self.moved[method_id][1]
                if table is tables.models:
                    row["key"], row["settings"] = new.model.key, new.model.settings
                elif table is tables.model_names:
                    row["name"] = new.name
                elif table is tables.tasks:
                    row["key"] = task_key(row["kind"], new.model.key, row["settings"])
                elif "key" in row:
                    (row["key"],) = self._rekeyed(method_id, [row["key"]])
