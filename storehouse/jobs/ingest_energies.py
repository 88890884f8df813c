"""Ingest a table of adsorption energies that come without structures."""

import os
import re
from functools import lru_cache
from pathlib import Path

from storehouse.errors import InputError
from storehouse.geometry.structures import reduced_formula
from storehouse.hashing import content_key
from storehouse.jobs.equations import lone_adsorbate, standard_equation
from storehouse.jobs.ingest import add_method
from storehouse.jobs.runner import running
from storehouse.records import Report, Skip
from storehouse.sources.energy_tables import TableRow, read_energy_table
from storehouse.sources.packing import File
from storehouse.store.database import Database
from storehouse.store.models import checked_name
from storehouse.store.rows import Values, chunked
from storehouse.store.sources import add_reactions, add_source
from storehouse.surfaces.bulks import Alloy, parse_formula
from storehouse.surfaces.cutting import cubic_family, facet_name, parse_facet
from storehouse.surfaces.molecules import standard_name

LARGEST_ENERGY = 30  # eV


def ingest_energies(
    database: Database, table: str | os.PathLike[str], method: str, facet: str, sheet: str | None, progress: bool
) -> Report:
    path, method = Path(table).expanduser(), checked_name(method)
    file, facet = File.at(path), facet_name(parse_facet(facet))
    source, entries = file.source("table"), list(read_energy_table(file, sheet))
    if not entries:
        raise InputError(f"{path} has a header but no rows.")
    with running(database, "ingest energies", {"table": str(path), "method": method, "facet": facet}, progress) as job:
        reactions = []
        for entry in entries:
            try:
                if isinstance(entry, Skip):
                    job.report.fail(entry)
                else:
                    reactions.append(_reaction(entry, facet))
            except InputError as error:
                job.report.fail(Skip(entry.where, str(error)))
        for chunk in chunked(reactions):
            with database.writing() as connection:
                model = add_method(connection, job, method)
                origin = {
                    "model_id": model.id,
                    "source_id": add_source(connection, source, job.id),
                    "job_id": job.id,
                }
                added = add_reactions(
                    connection, [(row | origin | {"key": content_key(model.key, row)}, []) for row in chunk]
                )
            job.report.added["energies"] += added
            job.report.known["energies"] += len(chunk) - added
        if apart := sum(row["adsorbate"] is None for row in reactions):
            job.report.notes["are not one adsorbate against the hub's gases, such as 2H*, and are kept apart"] = apart
        if unlabelled := sum("|" not in (row["site"] or "|") for row in reactions):
            job.report.notes[
                "have a site that is no hub label, such as hollow|A_A_B|FCC, and train as if it were unknown"
            ] = unlabelled
    return job.report


@lru_cache(maxsize=8192)
def _alloy(slab: str) -> str:
    if re.search(r"[1-7][0-3][0-3]\)?\s*$", slab):
        raise InputError(f"the slab {slab!r} seems to end in a facet; put that in a column `facet`")
    return reduced_formula(parse_formula(slab))


@lru_cache(maxsize=8192)
def _facet(alloy: str, facet: str) -> str:
    """Ordered fcc alloys use cubic families. The hub calls L10's close-packed face 101."""
    miller, ordered = parse_facet(facet), Alloy.of(parse_formula(alloy))
    if ordered is None:
        return facet_name(miller)
    return "111" if (ordered.prototype, miller) == ("L10", (1, 0, 1)) else facet_name(cubic_family(miller)[0])


def _reaction(row: TableRow, facet: str) -> Values:
    if abs(row.energy) > LARGEST_ENERGY:
        raise InputError(f"its energy is beyond ±{LARGEST_ENERGY} eV; is it a total energy, or in other units?")
    adsorbate = standard_name(row.adsorbate)
    equation = row.equation.replace("→", "->") if row.equation else standard_equation(adsorbate)
    lone = lone_adsorbate(equation)
    if lone not in (None, adsorbate):
        raise InputError(f"its adsorbate is {adsorbate}, but its equation makes {lone}")
    return {
        "surface": _alloy(row.slab),
        "alloy": _alloy(row.slab) if lone else None,
        "adsorbate": lone,
        "facet": _facet(_alloy(row.slab), row.facet or facet),
        "equation": equation,
        "site": row.site,
        "energy": row.energy,
        "recomputes": False,
    }
