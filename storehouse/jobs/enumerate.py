"""Enumerate slabs, their distinct sites, and a start for each adsorbate on each."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ase import Atoms
from sqlalchemy import Connection

from storehouse.errors import InputError
from storehouse.jobs.lists import as_list
from storehouse.jobs.runner import Job, running
from storehouse.jobs.slab_finder import SlabFinder
from storehouse.jobs.surfaces import Surface, SurfaceRequest, build_surfaces
from storehouse.progress import progress_bar
from storehouse.records import Report, Site, Skip
from storehouse.sources.atoms import with_atoms
from storehouse.sources.reading import read_one
from storehouse.store.codec import structure_key
from storehouse.store.database import Database
from storehouse.store.rows import chunked
from storehouse.store.slabs import link_sites
from storehouse.store.structures import NewStructure, add_structures, known_ids
from storehouse.surfaces.molecules import Molecule
from storehouse.surfaces.placement import fits_in_cell, place

SLABS_PER_BATCH = 50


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
    finder, slab_ids = SlabFinder(connection, job), []
    starts: dict[str, tuple[NewStructure, Site]] = {}
    for surface in surfaces:
        if isinstance(surface, Skip):
            job.report.fail(surface)
            continue
        slab_ids.append(finder.find_or_add(surface.sheet, surface.facts))
        for molecule in molecules:
            if not fits_in_cell(molecule, surface.sheet):
                job.report.fail(
                    Skip(
                        surface.facts.alloy or "the slab",
                        f"{molecule.name} would touch its own images; use a larger --size",
                    )
                )
                continue
            starts |= {new.key: (new, site) for new, site in _starts(surface, slab_ids[-1], molecule)}

    known = known_ids(connection, list(starts))
    fresh = [start for key, start in starts.items() if key not in known]
    link_sites(connection, fresh, job.id)
    add_structures(connection, [new for new, _ in fresh], job.id)
    job.report.added["starts"] += len(fresh)
    job.report.known["starts"] += len(known)
    return slab_ids


def _starts(surface: Surface, slab_id: int, molecule: Molecule) -> Iterator[tuple[NewStructure, Site]]:
    slab, normal = surface.frame.structure, surface.sheet.frame[2]
    molecule = molecule.standing_on(normal)
    for site, named in zip(surface.sites, surface.names, strict=True):
        positions = place(slab, site.atoms, slab.positions[site.atoms[0]] + site.vectors, normal, molecule)
        frame = with_atoms(surface.frame, molecule.numbers, positions.round(8) + 0.0)
        key = structure_key(frame.structure, "enumerated", frame.constraints, frame.info, frame.arrays)
        yield NewStructure(key, frame, "initial", "enumerated", "adsorbate", molecule.name, slab_id), named
