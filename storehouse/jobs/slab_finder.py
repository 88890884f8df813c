"""Find or insert a slab: a window on formula and area, then a geometric test."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from storehouse.geometry.matching import Sheet
from storehouse.jobs.runner import Job
from storehouse.records import SlabFacts
from storehouse.store import slabs
from storehouse.surfaces.lattices import lattice_of_slab, plain_slab_facts
from storehouse.surfaces.slabs import is_same_slab, layer_sizes, recognise_facet, top_layer


@dataclass(eq=False)
class _KnownSlab:
    sheet: Sheet
    area: float
    id: int = 0  # until it is stored


def find_or_add_slabs(connection: Connection, job: Job, wanted: Sequence[tuple[Sheet, SlabFacts]]) -> list[int]:
    """The id of each slab. Its facts hold what the caller knows; the rest is read off the geometry."""
    formulas = [sheet.as_structure().formula for sheet, _ in wanted]
    known = _known_slabs(connection, formulas)
    found, new, told = [], {}, []
    for (sheet, facts), formula in zip(wanted, formulas, strict=True):
        area = sheet.area
        slab = _twin(sheet, area, known[formula])
        if slab is None:
            known[formula].append(slab := _KnownSlab(sheet, area))
            new[slab] = (sheet.as_structure(), area, facts if facts.prototype else _read_off(sheet, facts))
        elif facts.facet:
            told.append((slab, facts))
        found.append(slab)

    for slab, slab_id in zip(new, slabs.add_slabs(connection, list(new.values()), job.id), strict=True):
        slab.id = slab_id
        job.report.added["slabs"] += 1
    for slab, facts in dict.fromkeys(told):
        slabs.fill_in(connection, slab.id, facts)
    return [slab.id for slab in found]


def stored_twins(connection: Connection, sheets: Sequence[Sheet]) -> list[int | None]:
    """The id of each slab, if it is stored."""
    formulas = [sheet.as_structure().formula for sheet in sheets]
    known = _known_slabs(connection, formulas)
    twins = (_twin(sheet, sheet.area, known[formula]) for sheet, formula in zip(sheets, formulas, strict=True))
    return [twin.id if twin else None for twin in twins]


def _known_slabs(connection: Connection, formulas: Sequence[str]) -> dict[str, list[_KnownSlab]]:
    known = defaultdict(list)
    for row in slabs.slabs_with_formulas(connection, set(formulas)):
        known[row.formula].append(_KnownSlab(Sheet(*slabs.slab_arrays(row)), row.area, row.id))
    return known


def _twin(sheet: Sheet, area: float, known: Sequence[_KnownSlab]) -> _KnownSlab | None:
    alike = (other for other in known if abs(other.area - area) < 0.01 * area)
    return next((other for other in alike if is_same_slab(sheet, other.sheet)), None)


def _read_off(sheet: Sheet, facts: SlabFacts) -> SlabFacts:
    if ordered := lattice_of_slab(sheet):
        return plain_slab_facts(*ordered, len(sheet.numbers))._replace(is_standard=facts.is_standard)
    if not recognise_facet(sheet):
        return facts
    sizes, top = layer_sizes(sheet), top_layer(sheet).reduced_formula
    facts = facts._replace(facet="111", termination=facts.termination or top)
    return facts._replace(layers=len(sizes), layer_size=sizes[0]) if len(set(sizes)) == 1 else facts
