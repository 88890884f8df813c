"""What a merge changed in rows that were here before it. Its job keeps their old values, for `remove` to put back."""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, Row, Table, bindparam, exists, func, select, update

from storehouse.store import tables
from storehouse.store.cluster_tables import evolution_states, evolutions, individuals
from storehouse.store.rows import Values, chunked

_FACTS = {
    tables.slabs: ("facet", "termination", "is_standard"),
    tables.reactions: ("hub_id", "hub_facet", "site", "facet"),
}


class Amendments:
    def __init__(self, connection: Connection, packed: bytes | None = None) -> None:
        self.connection = connection
        self._old: dict[str, dict[str, Values]] = defaultdict(dict)  # by table and key
        self._old.update(json.loads(zlib.decompress(packed)) if packed else {})

    def packed(self) -> bytes | None:
        return zlib.compress(json.dumps(self._old).encode()) if any(self._old.values()) else None

    def count(self, table: Table) -> int:
        return len(self._old[table.name])

    @contextmanager
    def watching(self, table: Table, keys: Collection[str]) -> Iterator[None]:
        before = self._facts(table, keys)
        yield
        for key, facts in self._facts(table, before).items():
            if facts != before[key]:
                self._old[table.name].setdefault(key, before[key])

    def _facts(self, table: Table, keys: Collection[str]) -> dict[str, Values]:
        statement = select(table.c.key, *table.c[_FACTS[table]])
        return {
            key: dict(zip(_FACTS[table], values, strict=True))
            for chunk in chunked(keys)
            for key, *values in self.connection.execute(statement.where(table.c.key.in_(chunk)))
        }

    def keep_state(self, state: Row[Any], length: int) -> None:
        """That of an evolution with `length` individuals, which is about to be extended."""
        key = self.connection.execute(
            select(evolutions.c.key).where(evolutions.c.id == state.evolution_id)
        ).scalar_one()
        encoded = base64.b64encode(state.state).decode()
        self._old[evolutions.name][key] = {"force_calls": state.force_calls, "state": encoded, "length": length}

    def rewind_evolutions(self, brought: Collection[int]) -> list[int]:
        """Those that only these jobs have extended since. Returns their ids."""
        rewound = []
        for key, old in self._old[evolutions.name].items():
            own = self.connection.scalar(select(evolutions.c.id).where(evolutions.c.key == key))
            others = (individuals.c.evolution_id == own) & individuals.c.job_id.not_in(brought)
            if own and self.connection.scalar(select(func.count()).where(others)) == old["length"]:
                state = update(evolution_states).where(evolution_states.c.evolution_id == own)
                self.connection.execute(
                    state.values(force_calls=old["force_calls"], state=base64.b64decode(old["state"]))
                )
                rewound.append(own)
        return rewound

    def restore_facts(self, merge_id: int) -> dict[str, int]:
        """Returns how many rows of each table. A slab keeps the facet that a later job's structures go by."""
        structures, restored = tables.structures, {}
        is_relied_on = exists().where(structures.c.slab_id == tables.slabs.c.id, structures.c.job_id > merge_id)
        for table in _FACTS:
            statement = update(table).where(table.c.key == bindparam("own_key"))
            if rows := [old | {"own_key": key} for key, old in self._old[table.name].items()]:
                statement = statement.where(~is_relied_on) if table is tables.slabs else statement
                restored[table.name] = self.connection.execute(statement, rows).rowcount
        return restored
