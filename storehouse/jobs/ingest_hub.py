"""Ingest Catalysis-Hub publications: their structures, rebuilt starts and reactions."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from sqlalchemy import Connection

from storehouse.errors import InputError
from storehouse.geometry.structures import Structure
from storehouse.hashing import content_key
from storehouse.jobs.equations import lone_adsorbate
from storehouse.jobs.intake import Arrival, lay_out, store_arrivals
from storehouse.jobs.runner import Job, running
from storehouse.progress import progress_bar
from storehouse.records import Frame, Model, Report, Skip
from storehouse.sources.catbench import catbench_source, publication_in_name, read_catbench
from storehouse.sources.cathub import read_cathub
from storehouse.sources.download import bulk_copy_url, download
from storehouse.sources.hub import CLEAN_SLAB, HubFile, Method, Reaction, Term
from storehouse.store.database import Database
from storehouse.store.models import add_model
from storehouse.store.rows import Values, chunked
from storehouse.store.sources import add_publication, add_reactions, add_source, publication_of
from storehouse.surfaces.placement import rebuild_start
from storehouse.surfaces.sites import occupied_sites
from storehouse.surfaces.slabs import best_alignment, slab_sheet
from storehouse.vocabulary import DEFAULT_PUBLICATION


def ingest_catalysis_hub(
    database: Database,
    paths: Sequence[str | os.PathLike[str]],
    publication: str | None,
    url: str | None,
    progress: bool,
) -> Report:
    files = [Path(path).expanduser() for path in paths]
    address = None
    if not files:
        publication = publication or DEFAULT_PUBLICATION
        address = bulk_copy_url(publication, url)
        files = [download(address, progress)]
    parameters = {"inputs": [address] if address else list(map(str, files)), "publication": publication}
    with running(database, "ingest catalysis-hub", parameters, progress) as job:
        for path in files:
            try:
                hub = _read(database, path, publication)
            except InputError as error:
                job.report.fail(Skip("", str(error)))
                if address:
                    path.unlink()
                continue
            hub.source = replace(hub.source, location=address or hub.source.location)
            _Loader(job, hub).load()
    return job.report


def _read(database: Database, path: Path, publication: str | None) -> HubFile:
    if ".json" not in [suffix.lower() for suffix in path.suffixes]:
        return read_cathub(path)
    source = catbench_source(path)
    with database.reading() as connection:
        known = publication_of(connection, source)
    if known and publication and known != publication:
        raise InputError(f"{path} is already stored as {known}, so it was not added again as {publication}")
    return read_catbench(path, source, known or publication or publication_in_name(path))


@dataclass(frozen=True)
class _Use:
    """A system under one method, as the first reaction that links it uses it."""

    system: str
    method: Method
    term: Term
    clean_slab: str | None = None
    facet: str | None = None


class _Loader:
    def __init__(self, job: Job, hub: HubFile) -> None:
        self.job, self.hub = job, hub
        self.uses = _uses(hub)
        self.stored: dict[tuple[str | None, Method], Arrival] = {}
        with job.database.writing() as connection:
            self.publications = {p.name: add_publication(connection, p, job.id) for p in hub.publications}
            self.source_id = add_source(connection, hub.source, job.id, self.publications[hub.publications[0].name])
            self.methods = {
                method: add_model(connection, Model("method", asdict(method)), method.name, job.id)
                for method in dict.fromkeys([r.method for r in hub.reactions] + [use.method for use in self.uses])
            }

    def load(self) -> None:
        job, reactions = self.job, self.hub.reactions
        for skip in self.hub.skipped:
            job.report.fail(skip)
        with progress_bar(
            f"Ingesting {self.hub.publications[0].name}", len(self.uses), " structures", job.progress
        ) as bar:
            for uses in chunked(self.uses):
                arrivals = [self._arrival(use) for use in uses]
                with job.database.writing() as connection:
                    store_arrivals(connection, job, [arrival.start for arrival in arrivals if arrival.start])
                    store_arrivals(connection, job, arrivals)
                self.stored |= {(use.system, use.method): arrival for use, arrival in zip(uses, arrivals, strict=True)}
                bar.update(len(uses))
        for chunk in chunked(reactions):
            with job.database.writing() as connection:
                self._store_reactions(connection, chunk)
        if unchecked := sum(not self.hub.recomputes(reaction) for reaction in reactions):
            job.report.notes["published energies do not follow from their linked structures (see `recomputes`)"] += (
                unchecked
            )

    def _arrival(self, use: _Use) -> Arrival:
        frame, clean = self.hub.systems[use.system], self.hub.systems.get(use.clean_slab or "")
        species = Counter[str]() if use.term.name == CLEAN_SLAB else None
        start = None
        if use.term.species:
            species = _adsorbed(frame.structure, clean.structure, use.term.species) if clean else None
            rebuilt = _rebuilt(frame.structure, clean.structure, species) if clean and species else _NO_CLEAN_SLAB
            if isinstance(rebuilt, str):
                self.job.report.notes[f"adsorbate structures got no start: {rebuilt}"] += 1
            else:
                first = Frame(rebuilt, constraints=frame.constraints, arrays=frame.arrays, index=frame.index)
                start = Arrival(first, "initial", self.source_id, origin="rebuilt", species=species, facet=use.facet)
        method, on_path = self.methods[use.method], use.term.is_on_path
        return Arrival(
            frame,
            "relaxed",
            self.source_id,
            method,
            start=start,
            species=species,
            facet=use.facet,
            is_on_path=on_path,
        )

    def _store_reactions(self, connection: Connection, reactions: Sequence[Reaction]) -> None:
        added = add_reactions(connection, [self._reaction_rows(reaction) for reaction in reactions])
        self.job.report.added["reactions"] += added
        self.job.report.known["reactions"] += len(reactions) - added

    def _reaction_rows(self, reaction: Reaction) -> tuple[Values, list[Values]]:
        method = self.methods[reaction.method]
        linked = [self.stored.get((term.system, reaction.method)) for term in reaction.terms]
        product = self.stored.get((reaction.product, reaction.method))
        clean = self.stored.get((reaction.system_named(CLEAN_SLAB), reaction.method))
        adsorbate = lone_adsorbate(reaction.equation)
        published = {
            name: getattr(reaction, name)
            for name in ("surface", "facet", "equation", "site", "energy", "activation_energy")
        }
        row = published | {
            "key": content_key(
                method.key, reaction.label, published, sorted(arrival.key for arrival in linked if arrival)
            ),
            "publication_id": self.publications[reaction.method.publication],
            "model_id": method.id,
            "alloy": clean.frame.structure.reduced_formula if clean and adsorbate else None,
            "adsorbate": adsorbate if clean else None,
            "recomputes": self.hub.recomputes(reaction),
            "product_id": product.id if product else None,
            "source_id": self.source_id,
            "job_id": self.job.id,
        }
        terms = [
            {
                "name": term.name,
                "coefficient": term.coefficient,
                "correction": term.correction,
                "structure_id": arrival and arrival.id,
            }
            for term, arrival in zip(reaction.terms, linked, strict=True)
        ]
        return row, terms


_NO_CLEAN_SLAB = "no linked clean slab has their slab's atoms"


def _uses(hub: HubFile) -> list[_Use]:
    """Every system, clean slabs first so that each slab is known by its clean geometry."""
    uses: dict[tuple[str, Method], _Use] = {}
    for reaction in hub.reactions:
        indices = re.match(r"\d{3,4}(?!\d)", reaction.facet or "")
        for term in reaction.terms:
            if term.system in hub.systems:
                use = _Use(
                    term.system,
                    reaction.method,
                    term,
                    reaction.system_named(CLEAN_SLAB),
                    indices and indices[0],
                )
                uses.setdefault((use.system, use.method), use)
    # A system that no reaction links has no stated method. It shares the file's if there is just one.
    methods = {reaction.method for reaction in hub.reactions}
    method = methods.pop() if len(methods) == 1 else Method(hub.publications[0].name)
    linked = {system for system, _ in uses}
    unlinked = [_Use(system, method, Term("", 0, system)) for system in hub.systems if system not in linked]
    return sorted([*uses.values(), *unlinked], key=lambda use: use.term.name != CLEAN_SLAB)


def _adsorbed(structure: Structure, clean: Structure, species: Counter[str]) -> Counter[str] | None:
    """What `structure` has beyond its clean slab, if that is a whole number of `species`."""
    extra = structure.composition
    extra.subtract(clean.composition)
    copies = extra.total() // species.total()
    return +extra if copies > 0 and extra == Counter({symbol: copies * n for symbol, n in species.items()}) else None


def _rebuilt(relaxed: Structure, clean: Structure, species: Counter[str]) -> Structure | str:
    """The start, or why there is none."""
    both, layouts = lay_out([relaxed, clean], [species, Counter()])
    if not layouts.is_slab.all():
        return "they are not slabs with vacuum"
    alignment = best_alignment(slab_sheet(both, layouts, 1), slab_sheet(both, layouts, 0))
    if alignment is None:
        return "their slab is not arranged like the linked clean slab"
    occupancy = occupied_sites(both, layouts)[0]
    if occupancy is None:
        return "the adsorbate is too far from the slab to have a site"
    return rebuild_start(relaxed, layouts.take(both, np.array([0])), occupancy, alignment.misfit)
