"""Read cathub's SQLite files: an ASE database with tables of reactions and publications."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

from storehouse.errors import InputError
from storehouse.records import Publication, Skip
from storehouse.sources.atoms import to_frame
from storehouse.sources.hub import LICENCE, HubFile, Method, Reaction, Term, equation_side, finite
from storehouse.sources.reading import database_rows, file_source, open_read_only, reading, table_names


def read_cathub(path: Path) -> HubFile:
    source = file_source(path, "cathub")
    with reading(path, "a cathub database"):
        tables = _read_tables(path)
        hub = HubFile(source, [_publication(row) for row in tables["publication"]])
        for system, atoms in database_rows(source.location, "db"):
            atoms.info["ase_id"] = system["unique_id"]
            try:
                hub.systems[system["unique_id"]] = to_frame(atoms, system.id)
            except InputError as error:
                hub.skipped.append(Skip(f"{path}, system {system.id}", str(error)))

    links = defaultdict(list)
    for link in tables["reaction_system"]:
        links[link["id"]].append(link)
    for row in tables["reaction"]:
        try:
            hub.reactions.append(_reaction(row, links[row["id"]]))
        except (ValueError, TypeError, AttributeError) as error:
            hub.skipped.append(Skip(f"{path}, reaction {row['id']}", f"it is malformed ({error})"))
    described = {publication.name for publication in hub.publications}
    for name in sorted({reaction.method.publication for reaction in hub.reactions} - described):
        hub.publications.append(Publication(name, f"Catalysis-Hub publication {name}", LICENCE))
    if not hub.publications:
        raise InputError(f"{path} names no publication. Load its structures with `ingest structures`")
    return hub


def _read_tables(path: Path) -> dict[str, list[sqlite3.Row]]:
    names = ("reaction", "reaction_system", "publication")
    with closing(open_read_only(path)) as connection:
        connection.row_factory = sqlite3.Row
        present = table_names(connection)
        if missing := [name for name in (*names, "systems") if name not in present]:
            raise InputError(
                f"{path} is not a cathub database: it has no table {missing[0]}. "
                "For a plain ASE database, use `ingest structures`"
            )
        return {name: connection.execute(f"SELECT * FROM {name} ORDER BY rowid").fetchall() for name in names}


def _given(value: Any) -> Any:
    return None if value in (None, "", "--") else value


def _parsed(text: str | None) -> Any:
    return json.loads(text or "null")


def _publication(row: sqlite3.Row) -> Publication:
    authors = _parsed(row["authors"])
    where = [str(row[column]) for column in ("journal", "volume", "pages", "year") if _given(row[column])]
    parts = ["; ".join(authors) if isinstance(authors, list) else authors, row["title"], ", ".join(where)]
    return Publication(row["pub_id"], ". ".join(filter(None, parts)) + ".", LICENCE, _given(row["doi"]))


def _reaction(row: sqlite3.Row, links: list[sqlite3.Row]) -> Reaction:
    reactants, products = _parsed(row["reactants"]), _parsed(row["products"])
    net = {name: float(products.get(name, 0) - reactants.get(name, 0)) for name in reactants | products}
    # A name that is linked twice takes its coefficient once.
    terms = [
        Term(link["name"], net.pop(link["name"], 0.0), link["ase_id"], link["energy_correction"] or 0.0)
        for link in links
    ]
    terms += [Term(name, coefficient, None) for name, coefficient in net.items()]
    return Reaction(
        label=str(row["id"]),
        method=Method(row["pub_id"] or "unpublished", _given(row["dft_code"]), _given(row["dft_functional"])),
        equation=f"{equation_side(reactants)} -> {equation_side(products)}",
        terms=terms,
        energy=_number(row["reaction_energy"]),
        activation_energy=_number(row["activation_energy"]),
        surface=row["surface_composition"],
        facet=_given(row["facet"]),
        site=_site(_parsed(row["sites"]) or {}, products),
    )


def _number(value: Any) -> float | None:
    return None if value is None else finite(value)


def _site(sites: dict[str, Any], products: dict[str, float]) -> str | None:
    """The sites of the products. The hub's keys come with or without `star`."""
    species = {name.removesuffix("star") for name in products}
    values = [value for name, value in sites.items() if name.removesuffix("star") in species]
    labels = [label for value in values for label in (value if isinstance(value, list) else [value]) if label]
    return ", ".join(map(str, labels)) or None
