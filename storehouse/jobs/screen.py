"""Enumerate, generate, score and rank."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from ase import Atoms

from storehouse.jobs.enumerate import enumerate_starts
from storehouse.jobs.generate import generate
from storehouse.jobs.score import choose_energy_model, score
from storehouse.jobs.surfaces import SurfaceRequest
from storehouse.records import Report
from storehouse.store.database import Database
from storehouse.store.models import name_of_key
from storehouse.store.query import run_query
from storehouse.vocabulary import SHIPPED

NOT_ASSESSED = "Stability and surface segregation were not assessed."
_ORR = """
SELECT alloy, facet, termination, limiting_potential, uncertainty, limiting_step, d_oh, d_o, extrapolated, dft_d_o
FROM orr_candidates WHERE model = $model AND list_contains($slabs, slab_id) ORDER BY limiting_potential DESC, slab_id"""
_HER = """
SELECT alloy, facet, termination, site, free_energy, uncertainty, extrapolated, energy, dft_energy
FROM her_candidates WHERE model = $model AND list_contains($slabs, slab_id) ORDER BY abs(free_energy), slab_id"""
_SCORED = "SELECT count(DISTINCT slab_id) FROM best_sites WHERE model = $model AND list_contains($slabs, slab_id)"
_BINDING = """
SELECT alloy, facet, termination, adsorbate, site, energy, uncertainty, extrapolated, dft_energy
FROM best_sites WHERE model = $model AND list_contains($slabs, slab_id) AND list_contains($adsorbates, adsorbate)
ORDER BY adsorbate, energy"""


@dataclass(frozen=True)
class Screen:
    title: str
    candidates: pa.Table  # the best first
    remarks: list[str]
    reports: list[Report]


def screen(
    database: Database,
    request: SurfaceRequest,
    adsorbates: Sequence[str | Atoms],
    model: str,
    device: str,
    progress: bool,
) -> Screen:
    chosen, potential = choose_energy_model(database, model, device, gives_adsorption=False)
    enumerated = enumerate_starts(database, request, adsorbates, progress)
    reports, is_orr = [enumerated.report], {"O", "OH"} <= set(enumerated.adsorbates)
    if is_orr:
        platinum = SurfaceRequest(alloys=["Pt"], shape=request.shape)
        reference = enumerate_starts(database, platinum, ["O", "OH"], progress)
        reports.append(reference.report)
        enumerated.slab_ids.extend(reference.slab_ids)
    reports.append(generate(database, SHIPPED, 0.0, 1, 0, device, False, progress))
    reports.append(score(database, chosen, potential, False, progress))

    with database.reading() as connection:
        name = name_of_key(connection, chosen.model.key)
    values = {"model": name, "slabs": enumerated.slab_ids}
    remarks = [NOT_ASSESSED]
    if is_orr:
        title, table = "Oxygen reduction, by limiting potential (V)", run_query(database, _ORR, values)
        own = "" if chosen.model.kind == "method" else " Pt(111)'s own OH and O are predictions too."
        remarks.insert(0, f"d_oh and d_o are in eV against Pt(111) under {name}.{own}")
    elif enumerated.adsorbates == ["H"]:
        title, table = (
            "Hydrogen evolution, by free energy of H (eV) nearest zero",
            run_query(database, _HER, values),
        )
    else:
        title, table = (
            "Lowest adsorption energies (eV)",
            run_query(database, _BINDING, values | {"adsorbates": enumerated.adsorbates}),
        )
    if chosen.model.kind == "sites":
        remarks.append("The uncertainty is one standard deviation, and includes that of any reference.")
    elif potential:
        remarks.append("Energies are single points on generated structures; flagged ones are left out.")
    if missing := len(set(enumerated.slab_ids)) - run_query(database, _SCORED, values)[0][0].as_py():
        remarks.append(
            f"Slabs without a usable energy: {missing:,}. See the views `failures` and `generated_structures`."
        )
    return Screen(f"{title}, under {name}", table, remarks, reports)
