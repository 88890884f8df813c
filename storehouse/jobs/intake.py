"""What every ingest shares: describe new structures, find their slabs and sites, and store them once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from sqlalchemy import Connection

from storehouse.geometry.checks import Verdict, check_structures
from storehouse.geometry.layout import Layout, find_layout
from storehouse.geometry.matching import slab_sheets
from storehouse.geometry.structures import Batch, Structure, count_elements
from storehouse.jobs.runner import Job
from storehouse.jobs.slab_finder import find_or_add_slabs
from storehouse.records import Frame, SlabFacts
from storehouse.store import slabs
from storehouse.store.codec import structure_key
from storehouse.store.models import StoredModel
from storehouse.store.structures import NewStructure, add_structures, add_total_energies, known_ids, load_rows
from storehouse.surfaces.adsorbates import name_adsorbates, piece_count
from storehouse.surfaces.sites import assign_sites
from storehouse.surfaces.slabs import highest_atoms

UNRELAXED = 0.3  # eV/Å on a free atom
_KIND_BY_DIMENSIONS = ("molecule", "wire", "slab", "bulk")


@dataclass(eq=False)
class Arrival:
    """A structure on its way in. `id` is set once it is stored."""

    frame: Frame
    stage: str
    source_id: int
    method: StoredModel | None = None  # what gave its energy and, if it is relaxed, its geometry
    origin: str = "ingested"
    start: "Arrival | None" = None  # stored before this one
    species: Counter[str] | None = None  # the adsorbate's atoms, where the source settles them
    facet: str | None = None
    is_on_path: bool = False
    clean_slab_id: int | None = None  # the stored structure that it was built on
    fault: Verdict | None = None  # what its run says is wrong with it
    id: int | None = None
    described: NewStructure | None = None  # set if it was new
    adsorbed: np.ndarray | None = None  # likewise: the mask of its adsorbate

    def __post_init__(self) -> None:
        frame, start_key = self.frame, self.start.key if self.start else None
        result_of = (self.method.key, frame.energy) if self.method and self.stage == "relaxed" else None
        identity = (
            self.stage,
            self.origin,
            start_key,
            result_of,
            frame.constraints,
            frame.info,
            frame.arrays,
            *([self.fault.check] if self.fault else []),
        )
        self.key: str = structure_key(frame.structure, *identity)


def store_arrivals(connection: Connection, job: Job, arrivals: Sequence[Arrival]) -> None:
    ids = known_ids(connection, [arrival.key for arrival in arrivals])
    fresh: dict[str, Arrival] = {}
    for arrival in arrivals:
        is_new = arrival.key not in ids and fresh.setdefault(arrival.key, arrival) is arrival
        job.report.count("rebuilt starts" if arrival.origin == "rebuilt" else f"{arrival.stage} structures", is_new)
    if fresh:
        described = _describe(connection, job, list(fresh.values()))
        ids |= zip(fresh, add_structures(connection, described, job.id), strict=True)
        job.report.flagged.update(verdict.check for new in described for verdict in new.verdicts)

    for arrival in arrivals:
        arrival.id = ids[arrival.key]
    for method in dict.fromkeys(arrival.method for arrival in arrivals if arrival.method):
        frames = [(ids[a.key], a.key, a.frame) for a in arrivals if a.method == method and a.frame.energy is not None]
        job.report.added["energies"] += add_total_energies(connection, frames, method, job.id)


def lay_out(structures: Sequence[Structure], species: Sequence[Counter[str] | None]) -> tuple[Batch, Layout]:
    """Where the source names the adsorbate's atoms, they are the topmost of those elements."""
    batch = Batch.of(structures)
    layout = find_layout(batch)
    adsorbate, offsets = layout.adsorbate.copy(), np.cumsum([0, *batch.sum(layout.adsorbate * 1)]).tolist()
    found = batch.numbers[adsorbate].astype("u1").tobytes()
    for index in np.flatnonzero(layout.is_slab).tolist():
        atoms = species[index]
        if atoms is not None and not _are(found[offsets[index] : offsets[index + 1]], tuple(atoms.items())):
            span = batch.span(index)
            adsorbate[span] = highest_atoms(batch[index], layout.height[span], atoms)
    return batch, layout if np.array_equal(adsorbate, layout.adsorbate) else find_layout(batch, adsorbate)


@lru_cache(maxsize=1024)
def _are(numbers: bytes, species: tuple[tuple[str, int], ...]) -> bool:
    return count_elements(numbers) == {symbol: count for symbol, count in species if count}


def _describe(connection: Connection, job: Job, arrivals: Sequence[Arrival]) -> list[NewStructure]:
    # A relaxed structure is read through its start, so that the two agree on adsorbate and slab.
    firsts = [arrival.start or arrival for arrival in arrivals]
    masks = [first.adsorbed for first in firsts if first.adsorbed is not None]
    structures, has_starts = [first.frame.structure for first in firsts], any(each.start for each in arrivals)
    if has_starts and len(masks) == len(firsts):
        starts, adsorbed = Batch.of(structures), np.concatenate(masks)
    else:
        starts, layout = lay_out(structures, [first.species for first in firsts])
        adsorbed = layout.adsorbate
    ends = Batch.of([arrival.frame.structure for arrival in arrivals]) if has_starts else starts
    layout = find_layout(ends, adsorbed) if has_starts else layout
    verdicts = check_structures(ends, layout, starts) if any(each.stage == "relaxed" for each in arrivals) else []
    read_from = {each.start.id if each.start and not each.start.described else each.clean_slab_id for each in arrivals}
    rows: dict[int | None, Any] = {row.id: row for row in load_rows(connection, list(filter(None, read_from)))}
    on_slabs = [index for index in np.flatnonzero(layout.is_slab).tolist() if not arrivals[index].start]
    slab_ids = {index: rows[known].slab_id for index in on_slabs if (known := arrivals[index].clean_slab_id)}
    own = [index for index in on_slabs if not slab_ids.get(index)]
    wanted = zip(slab_sheets(ends, layout, own), (SlabFacts(arrivals[index].facet) for index in own), strict=True)
    slab_ids |= dict(zip(own, find_or_add_slabs(connection, job, list(wanted)), strict=True))

    described, names = [], name_adsorbates(ends, layout, on_slabs)
    for index, (arrival, dimensions) in enumerate(zip(arrivals, layout.dimensions.tolist(), strict=True)):
        kind, arrival.adsorbed = _KIND_BY_DIMENSIONS[dimensions], adsorbed[ends.span(index)]
        new = NewStructure(arrival.key, arrival.frame, arrival.stage, arrival.origin, kind, source_id=arrival.source_id)
        if arrival.start:
            parent = arrival.start.described or rows[arrival.start.id]
            new.parent_id, new.slab_id = arrival.start.id, parent.slab_id
            new.kind, new.adsorbate = parent.kind, parent.adsorbate
        elif index in slab_ids:
            new.slab_id = slab_ids[index]
            if index in names:
                new.kind, new.adsorbate = "adsorbate", names[index]
        if arrival.stage == "relaxed":
            new.model_id = arrival.method.id if arrival.method else None
            if arrival.is_on_path:
                new.kind = "path"
            else:
                found = verdicts[index] + _in_pieces(arrival, new.adsorbate, verdicts[index]) if new.slab_id else []
                new.verdicts = found + _unrelaxed(arrival, new.kind, arrival.adsorbed)
        arrival.described = new
        described.append(new)

    placed = zip(described, assign_sites(ends, layout), strict=True)
    slabs.link_sites(connection, [(new, site) for new, site in placed if new.kind == "adsorbate"], job.id)
    return described


def _in_pieces(arrival: Arrival, adsorbate: str | None, verdicts: list[Verdict]) -> list[Verdict]:
    """Without a true start to compare with, an adsorbate in several pieces counts as dissociated."""
    has_true_start = arrival.start is not None and arrival.start.origin != "rebuilt"
    pieces = piece_count(adsorbate or "")
    if has_true_start or pieces == 1 or any(verdict.check == "dissociated" for verdict in verdicts):
        return []
    return [Verdict("dissociated", f"the adsorbate is in {pieces} pieces")]


def _unrelaxed(arrival: Arrival, kind: str, adsorbate: np.ndarray) -> list[Verdict]:
    """DFT reports large forces on fixed atoms, so where a file names none, only the adsorbate is judged."""
    frame = arrival.frame
    if arrival.fault:
        return [arrival.fault]
    if frame.forces is None or kind not in ("adsorbate", "slab"):
        return []
    from storehouse.sources.atoms import largest_free_force  # with ASE's constraints, which take long to import

    fixed = frame.structure.fixed | (arrival.start or arrival).frame.structure.fixed
    judged = replace(frame.structure, fixed=fixed if fixed.any() or frame.constraints else ~adsorbate)
    largest = largest_free_force(replace(frame, structure=judged))
    return [Verdict("unrelaxed", f"a force of {largest:.2f} eV/Å remains")] if largest > UNRELAXED else []
