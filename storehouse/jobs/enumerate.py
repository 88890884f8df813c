"""Enumerate slabs, their distinct sites, and a start for each adsorbate on each."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ase import Atoms
from sqlalchemy import Connection

from storehouse.errors import InputError
from storehouse.jobs.bulk_work import collecting_rarely
from storehouse.jobs.lists import as_list
from storehouse.jobs.runner import Job, running
from storehouse.jobs.slab_finder import find_or_add_slabs
from storehouse.jobs.surfaces import Surface, SurfaceRequest, build_surfaces
from storehouse.progress import progress_bar
from storehouse.records import Report, Site, Skip
from storehouse.sources.given import read_one
from storehouse.sources.texts import with_each
from storehouse.store.codec import structure_key
from storehouse.store.database import Database
from storehouse.store.rows import chunked
from storehouse.store.slabs import link_sites
from storehouse.store.structures import NewStructure, add_structures, known_ids
from storehouse.surfaces.molecules import Molecule
from storehouse.surfaces.placement import fits_in_cell, place_on_each

SLABS_PER_BATCH = 500


@dataclass(frozen=True)
class Enumerated:
    report: Report
    slab_ids: list[int]
    adsorbates: list[str]


def enumerate_starts(
    database: Database, request: SurfaceRequest, adsorbates: Sequence[str | Atoms], progress: bool
) -> Enumerated:
    molecules = [_molecule(adsorbate) for adsorbate in as_list(adsorbates)]
    if not molecules:
        raise InputError("Name at least one adsorbate, such as O,OH.")
    names, slab_ids = [molecule.name for molecule in molecules], []
    total, surfaces = build_surfaces(database, request)
    with (
        running(database, "enumerate", request.parameters | {"adsorbates": names}, progress) as job,
        progress_bar("Enumerating", total, " slabs", progress, iterable=surfaces) as bar,
        collecting_rarely(),
    ):
        for chunk in chunked(bar, SLABS_PER_BATCH):
            with database.writing() as connection:
                slab_ids += _store(connection, job, chunk, molecules)
    return Enumerated(job.report, slab_ids, names)


def _molecule(adsorbate: str | Atoms) -> Molecule:
    """A built-in name, `ase.Atoms`, or a file with an optional `@` and the binding atom's element or index."""
    if isinstance(adsorbate, Atoms):
        return Molecule.of(read_one(adsorbate).structure)
    path, binding = re.fullmatch(r"(.*?)(?:@(\w+))?", os.fspath(adsorbate), re.DOTALL).groups()  # type: ignore[union-attr]
    if not Path(path).suffix:
        return Molecule.named(adsorbate)
    return Molecule.of(read_one(path).structure, binding)


def _store(
    connection: Connection, job: Job, surfaces: Sequence[Surface | Skip], molecules: Sequence[Molecule]
) -> list[int]:
    built = [surface for surface in surfaces if isinstance(surface, Surface)]
    for skip in surfaces:
        if isinstance(skip, Skip):
            job.report.fail(skip)
    slab_ids = find_or_add_slabs(connection, job, [(surface.sheet, surface.facts) for surface in built])
    starts: dict[str, tuple[NewStructure, Site]] = {}
    for surface, slab_id in zip(built, slab_ids, strict=True):
        sites = surface.sites.names(surface.frame.structure)
        for molecule in molecules:
            standing = molecule.standing_on(surface.sheet.frame[2])
            if fits_in_cell(standing, surface.sheet):
                for new, site in zip(_starts(surface, slab_id, standing), sites, strict=True):
                    starts[new.key] = new, site
            else:
                reason = f"{molecule.name} would touch its own images; use a larger --size"
                job.report.fail(Skip(surface.facts.alloy or "the slab", reason))

    known = known_ids(connection, list(starts))
    fresh = [start for key, start in starts.items() if key not in known]
    link_sites(connection, fresh, job.id)
    add_structures(connection, [new for new, _ in fresh], job.id)
    job.report.added["starts"] += len(fresh)
    job.report.known["starts"] += len(known)
    return slab_ids


def _starts(surface: Surface, slab_id: int, molecule: Molecule) -> Iterator[NewStructure]:
    slab, sites = surface.frame.structure, surface.sites
    placed = place_on_each(slab, sites.atoms, sites.corners(slab), sites.offsets, surface.sheet.frame[2], molecule)
    for frame in with_each(surface.frame, molecule.numbers, placed.round(8) + 0.0):
        key = structure_key(frame.structure, "enumerated", frame.constraints, frame.info, frame.arrays)
        yield NewStructure(key, frame, "initial", "enumerated", "adsorbate", molecule.name, slab_id)
