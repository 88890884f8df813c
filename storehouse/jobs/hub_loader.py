"""Store what Catalysis-Hub publishes, however it came: structures, rebuilt starts and reactions."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers
from sqlalchemy import Connection

from storehouse.geometry.matching import slab_sheets
from storehouse.geometry.structures import Batch, Structure
from storehouse.geometry.twins import SAME_PLACE
from storehouse.hashing import content_key
from storehouse.jobs.equations import lone_adsorbate
from storehouse.jobs.intake import Arrival, lay_out, store_arrivals
from storehouse.jobs.runner import Job
from storehouse.progress import progress_bar
from storehouse.records import Frame, Model
from storehouse.sources.hub import CLEAN_SLAB, HubFile, Method, Reaction, Term
from storehouse.store.models import StoredModel, add_model
from storehouse.store.rows import Values, chunked
from storehouse.store.sources import add_publication, add_reactions, add_source
from storehouse.surfaces.placement import rebuild_starts
from storehouse.surfaces.sites import locate_adsorbates
from storehouse.surfaces.slabs import best_alignment

PER_TRANSACTION = 8000  # rows' keys fall all over their indexes, so each commit rewrites much of those
PER_BATCH = 500  # few enough for their arrays to stay in the processor's cache
_RELAXED = 0.5  # Å, too little a move for any other alignment of two slabs to be as close


class Stored(NamedTuple):
    id: int | None
    key: str


_NOT_STORED = Stored(None, "")


class _Use(NamedTuple):
    """A system under one method, as the first reaction that links it uses it."""

    system: str
    method: Method
    term: Term
    clean_slab: str | None = None
    facet: str | None = None


def add_hub_method(connection: Connection, job: Job, method: Method) -> StoredModel:
    return add_model(connection, Model("method", method._asdict()), method.name, job.id)


class HubLoader:
    """`stored` names the systems that the caller has stored itself."""

    def __init__(self, job: Job, hub: HubFile, stored: dict[tuple[str | None, Method], Stored] | None = None) -> None:
        self.job, self.hub, self.stored = job, hub, stored or {}
        self.uses = [use for use in _uses(hub) if (use.system, use.method) not in self.stored]
        with job.database.writing() as connection:
            self.publications = {p.name: add_publication(connection, p, job.id) for p in hub.publications}
            self.source_id = add_source(connection, hub.source, job.id, self.publications[hub.publications[0].name])
            self.methods = {
                method: add_hub_method(connection, job, method)
                for method in dict.fromkeys([r.method for r in hub.reactions] + [use.method for use in self.uses])
            }

    def load(self) -> list[str]:
        """Returns the key of each reaction."""
        job, name = self.job, self.hub.publications[0].name
        for skip in self.hub.skipped:
            job.report.fail(skip)
        with progress_bar(f"Ingesting {name}", len(self.uses), " structures", job.progress) as bar:
            # Clean slabs go first, so that each slab is known by its clean geometry.
            clean = [use for use in self.uses if use.term.name == CLEAN_SLAB]
            others = [use for use in self.uses if use.term.name != CLEAN_SLAB]
            for uses in chain(chunked(clean, PER_TRANSACTION), chunked(others, PER_TRANSACTION)):
                batches = [self._arrivals(batch) for batch in chunked(uses, PER_BATCH)]
                with job.database.writing() as connection:
                    for arrivals in batches:
                        store_arrivals(connection, job, [arrival.start for arrival in arrivals if arrival.start])
                        store_arrivals(connection, job, arrivals)
                for use, arrival in zip(uses, chain.from_iterable(batches), strict=True):
                    self.stored[use.system, use.method] = Stored(arrival.id, arrival.key)
                bar.update(len(uses))
        keys = []
        for chunk in chunked(self.hub.reactions, PER_TRANSACTION):
            rows = [self._reaction_rows(reaction) for reaction in chunk]
            with job.database.writing() as connection:
                added = add_reactions(connection, rows)
            job.report.added["reactions"] += added
            job.report.known["reactions"] += len(rows) - added
            keys += [row["key"] for row, _ in rows]
            if unchecked := sum(not row["recomputes"] for row, _ in rows):
                note = "published energies do not follow from their linked structures (see `recomputes`)"
                job.report.notes[note] += unchecked
        return keys

    def _arrivals(self, uses: Sequence[_Use]) -> list[Arrival]:
        systems, species, pairs = self.hub.systems, {}, {}
        for index, use in enumerate(uses):
            own, clean, named = systems[use.system].structure, systems.get(use.clean_slab or ""), use.term.species
            if use.term.name == CLEAN_SLAB:
                species[index] = Counter[str]()
            elif named and clean and (adsorbed := _adsorbed(own, clean.structure, named)):
                species[index], pairs[index] = adsorbed, (own, clean.structure, adsorbed)
        rebuilt = dict(zip(pairs, _rebuilt(list(pairs.values())), strict=True))

        arrivals = []
        for index, use in enumerate(uses):
            frame, start, atoms = systems[use.system], None, species.get(index)
            geometry = rebuilt.get(index, "no linked clean slab has their slab's atoms")
            if isinstance(geometry, Structure):
                first = Frame(geometry, constraints=frame.constraints, arrays=frame.arrays, index=frame.index)
                start = Arrival(first, "initial", self.source_id, origin="rebuilt", species=atoms, facet=use.facet)
                start.clean_slab_id = self.stored.get((use.clean_slab, use.method), _NOT_STORED).id
            elif use.term.species:
                self.job.report.notes[f"adsorbate structures got no start: {geometry}"] += 1
            end = Arrival(frame, "relaxed", self.source_id, self.methods[use.method], start=start, species=atoms)
            end.facet, end.is_on_path = use.facet, use.term.is_on_path
            arrivals.append(end)
        return arrivals

    def _reaction_rows(self, reaction: Reaction) -> tuple[Values, list[Values]]:
        method, stored = self.methods[reaction.method], self.stored
        terms, keys, clean = [], [], None
        for name, coefficient, system, correction in reaction.terms:
            structure_id, key = stored.get((system, reaction.method), _NOT_STORED)
            terms.append(
                {"name": name, "coefficient": coefficient, "correction": correction, "structure_id": structure_id}
            )
            keys.append(key)
            if name == CLEAN_SLAB and clean is None:
                clean = self.hub.systems.get(system or "")
        adsorbate = lone_adsorbate(reaction.equation) if clean else None
        identity = f"{method.key} {reaction.label} {reaction.equation} {reaction.energy} {' '.join(sorted(keys))}"
        return {
            "key": content_key(identity.encode()),
            "surface": reaction.surface,
            "facet": reaction.facet,
            "equation": reaction.equation,
            "site": reaction.site,
            "energy": reaction.energy,
            "activation_energy": reaction.activation_energy,
            "publication_id": self.publications[reaction.method.publication],
            "model_id": method.id,
            "alloy": clean.structure.reduced_formula if clean and adsorbate else None,
            "adsorbate": adsorbate,
            "recomputes": self.hub.recomputes(reaction),
            "product_id": stored.get((reaction.product, reaction.method), _NOT_STORED).id,
            "source_id": self.source_id,
            "job_id": self.job.id,
        }, terms


def _uses(hub: HubFile) -> list[_Use]:
    uses: dict[tuple[str, Method], _Use] = {}
    for reaction in hub.reactions:
        indices = re.match(r"\d{3,4}(?!\d)", reaction.facet or "")
        for term in reaction.terms:
            if term.system in hub.systems and (key := (term.system, reaction.method)) not in uses:
                uses[key] = _Use(*key, term, reaction.system_named(CLEAN_SLAB), indices and indices[0])
    # A system that no reaction links has no stated method. It shares the file's if there is just one.
    methods = {reaction.method for reaction in hub.reactions}
    method = methods.pop() if len(methods) == 1 else Method(hub.publications[0].name)
    linked = {system for system, _ in uses}
    unlinked = [
        _Use(name, hub.methods.get(name, method), Term("", 0, name)) for name in hub.systems if name not in linked
    ]
    return [*uses.values(), *unlinked]


def _adsorbed(structure: Structure, clean: Structure, species: Counter[str]) -> Counter[str] | None:
    """What `structure` has beyond its clean slab, if that is a whole number of `species`."""
    copies = _copies(structure.number_bytes, clean.number_bytes, tuple(species.items()))
    return (
        species if copies == 1 else Counter({symbol: n * copies for symbol, n in species.items()}) if copies else None
    )


@lru_cache(maxsize=4096)
def _copies(numbers: bytes, clean: bytes, species: tuple[tuple[str, int], ...]) -> int:
    one = b"".join(bytes([atomic_numbers[symbol]]) * count for symbol, count in species)
    copies = (len(numbers) - len(clean)) // len(one)
    return copies if copies > 0 and sorted(clean + one * copies) == sorted(numbers) else 0


def _plain_misfits(batch: Batch, on_slab: np.ndarray, cleans: Sequence[Structure]) -> tuple[np.ndarray, np.ndarray]:
    """Which structures lie on their clean slab as they are, and each atom's way to it. These need no search."""
    slabs, clean = np.flatnonzero(on_slab), Batch.of(cleans)
    is_plain = (batch.sum(on_slab * 1) == clean.sizes) & (batch.cells == clean.cells).all(axis=(1, 2))
    own, twins = slabs[is_plain[batch.owners[slabs]]], is_plain[clean.owners]
    misfit, is_other = np.zeros_like(batch.positions), np.zeros(len(on_slab), dtype=bool)
    misfit[own] = clean.positions[twins] - batch.positions[own]
    is_other[own] = clean.numbers[twins] != batch.numbers[own]
    is_other |= np.square(misfit).sum(axis=1) > np.where(batch.fixed, SAME_PLACE, _RELAXED) ** 2
    return is_plain & batch.max(batch.fixed & on_slab) & ~batch.max(is_other), misfit


def _rebuilt(pairs: Sequence[tuple[Structure, Structure, Counter[str]]]) -> list[Structure | str]:
    """For each relaxed structure, its clean slab and its adsorbate's atoms: the start, or why there is none."""
    if not pairs:
        return []
    cleans = list(dict.fromkeys(clean for _, clean, _ in pairs))
    clean_batch, clean_layout = lay_out(cleans, [Counter()] * len(cleans))
    slabs = np.flatnonzero(clean_layout.is_slab).tolist()
    clean_sheets = dict(zip((cleans[i] for i in slabs), slab_sheets(clean_batch, clean_layout, slabs), strict=True))
    batch, layout = lay_out([relaxed for relaxed, _, _ in pairs], [species for _, _, species in pairs])
    usable = [index for index in np.flatnonzero(layout.is_slab).tolist() if pairs[index][1] in clean_sheets]

    faults: list[str | None] = ["they are not slabs with vacuum"] * len(pairs)
    sites, on_slab = locate_adsorbates(batch, layout), ~layout.adsorbate
    is_plain, to_clean = _plain_misfits(batch, on_slab, [clean for _, clean, _ in pairs])
    for index, has_site in zip(usable, sites.is_found[usable].tolist(), strict=True):
        faults[index] = None if has_site else "the adsorbate is too far from the slab to have a site"
    others = np.array(usable, dtype=int)[~is_plain[usable]].tolist()
    for index, sheet in zip(others, slab_sheets(batch, layout, others), strict=True):
        if alignment := best_alignment(clean_sheets[pairs[index][1]], sheet):
            span = batch.span(index)
            to_clean[span][on_slab[span]] = alignment.misfit
        else:
            faults[index] = "their slab is not arranged like the linked clean slab"
    starts = rebuild_starts(batch, layout, sites, to_clean)
    return [fault or start for fault, start in zip(faults, starts, strict=True)]
