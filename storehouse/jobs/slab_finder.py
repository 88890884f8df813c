"""Find or insert a slab: a window on formula and area, then a geometric test."""

from dataclasses import dataclass

from sqlalchemy import Connection

from storehouse.geometry.matching import Sheet
from storehouse.jobs.runner import Job
from storehouse.records import SlabFacts
from storehouse.store import slabs
from storehouse.surfaces.lattices import lattice_of_slab
from storehouse.surfaces.slabs import is_same_slab, recognise_facet, top_layer


@dataclass
class _KnownSlab:
    id: int
    area: float
    is_named: bool
    sheet: Sheet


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
            self.known[formula] = [
                _KnownSlab(row.id, row.area, bool(row.facet and row.termination), Sheet(*slabs.slab_arrays(row)))
                for row in slabs.slabs_with_formula(self.connection, formula)
            ]
        for known in self.known[formula]:
            if abs(known.area - area) < 0.01 * area and is_same_slab(sheet, known.sheet):
                if facts.facet and not known.is_named:
                    slabs.fill_in(self.connection, known.id, facts)
                    known.is_named = True
                return known.id
        if not facts.termination:
            facts = _read_off(sheet, facts)
        slab_id = slabs.add_slab(self.connection, slab, area, facts, self.job.id)
        self.known[formula].append(_KnownSlab(slab_id, area, bool(facts.termination), sheet))
        self.job.report.added["slabs"] += 1
        return slab_id


def _read_off(sheet: Sheet, facts: SlabFacts) -> SlabFacts:
    if ordered := lattice_of_slab(sheet):
        alloy, lattice = ordered
        return SlabFacts("111", alloy.name, alloy.name, alloy.prototype, *lattice)
    if recognise_facet(sheet):
        return SlabFacts("111", top_layer(sheet).reduced_formula)
    return facts
