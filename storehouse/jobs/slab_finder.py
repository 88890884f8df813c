"""Find or insert a slab: a window on formula and area, then a geometric test."""

from dataclasses import dataclass, field

from sqlalchemy import Connection

from storehouse.geometry.matching import Sheet
from storehouse.jobs.runner import Job
from storehouse.records import SlabFacts
from storehouse.store import slabs
from storehouse.surfaces.lattices import lattice_of_slab, plain_slab_facts
from storehouse.surfaces.slabs import is_same_slab, layer_sizes, recognise_facet, top_layer


@dataclass
class _KnownSlab:
    id: int
    area: float
    sheet: Sheet
    told: set[SlabFacts] = field(default_factory=set)


class SlabFinder:
    """For use within one transaction."""

    def __init__(self, connection: Connection, job: Job) -> None:
        self.connection, self.job = connection, job
        self.known: dict[str, list[_KnownSlab]] = {}

    def find_or_add(self, sheet: Sheet, facts: SlabFacts) -> int:
        """`facts` holds what the caller knows. The rest is read off the geometry."""
        slab, area = sheet.as_structure(), sheet.area
        formula = slab.formula
        if formula not in self.known:
            rows = slabs.slabs_with_formula(self.connection, formula)
            self.known[formula] = [_KnownSlab(row.id, row.area, Sheet(*slabs.slab_arrays(row))) for row in rows]
        for known in self.known[formula]:
            if abs(known.area - area) < 0.01 * area and is_same_slab(sheet, known.sheet):
                if facts.facet and facts not in known.told:
                    slabs.fill_in(self.connection, known.id, facts)
                    known.told.add(facts)
                return known.id
        slab_id = slabs.add_slab(
            self.connection, slab, area, facts if facts.prototype else _read_off(sheet, facts), self.job.id
        )
        self.known[formula].append(_KnownSlab(slab_id, area, sheet, {facts}))
        self.job.report.added["slabs"] += 1
        return slab_id


def _read_off(sheet: Sheet, facts: SlabFacts) -> SlabFacts:
    if ordered := lattice_of_slab(sheet):
        return plain_slab_facts(*ordered, len(sheet.numbers))._replace(is_standard=facts.is_standard)
    if not recognise_facet(sheet):
        return facts
    sizes, top = layer_sizes(sheet), top_layer(sheet).reduced_formula
    facts = facts._replace(facet="111", termination=facts.termination or top)
    return facts._replace(layers=len(sizes), layer_size=sizes[0]) if len(set(sizes)) == 1 else facts
