"""Read cathub's SQLite files: an ASE database with tables of reactions and publications."""

import sqlite3
from collections import defaultdict
from typing import Any

from storehouse.errors import InputError
from storehouse.records import Skip
from storehouse.sources.atoms import to_frame
from storehouse.sources.databases import atoms_of, database_rows, read_only, table_names
from storehouse.sources.hub import HubFile, Term, publication_from, reaction_from
from storehouse.sources.packing import File, reading


def read_cathub(file: File) -> HubFile:
    source = file.source("cathub")
    with reading(file.name, "a cathub database"):
        tables = _read_tables(file)
        hub = HubFile(source, [publication_from(row["pub_id"], row) for row in tables["publication"]])
        for system in database_rows(file, "db"):
            atoms = atoms_of(system)
            atoms.info["ase_id"] = system["unique_id"]
            try:
                hub.systems[system["unique_id"]] = to_frame(atoms, system.id)
            except InputError as error:
                hub.skipped.append(Skip(f"{file.name}, system {system.id}", str(error)))
        links = defaultdict(list)
        for link in tables["reaction_system"]:
            links[link["id"]].append(Term(link["name"], 0.0, link["ase_id"], link["energy_correction"] or 0.0))

    for row in tables["reaction"]:
        try:
            hub.reactions.append(reaction_from(str(row["id"]), row, links[row["id"]]))
        except (ValueError, TypeError, AttributeError, KeyError) as error:
            hub.skipped.append(Skip(f"{file.name}, reaction {row['id']}", f"it is malformed ({error})"))
    described = {publication.name for publication in hub.publications}
    for name in sorted({reaction.method.publication for reaction in hub.reactions} - described):
        hub.publications.append(publication_from(name, {}))
    if not hub.publications:
        raise InputError(f"{file.name} names no publication. Load its structures with `ingest structures`")
    return hub


def _read_tables(file: File) -> dict[str, list[dict[str, Any]]]:
    names, present = ("reaction", "reaction_system", "publication"), table_names(file)
    if missing := [name for name in (*names, "systems") if name not in present]:
        raise InputError(
            f"{file.name} is not a cathub database: it has no table {missing[0]}. "
            "For a plain ASE database, use `ingest runs`"
        )
    with read_only(file) as connection:
        connection.row_factory = sqlite3.Row
        return {name: list(map(dict, connection.execute(f"SELECT * FROM {name} ORDER BY rowid"))) for name in names}
