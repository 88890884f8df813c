"""Enumerate, generate, classify, score and rank."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
from ase import Atoms

from storehouse.jobs.catalogue import choose_model
from storehouse.jobs.classify import classify
from storehouse.jobs.enumerate import enumerate_starts
from storehouse.jobs.generate import generate
from storehouse.jobs.score import choose_energy_model, score
from storehouse.jobs.surfaces import SurfaceRequest
from storehouse.jobs.workers import Workers
from storehouse.records import Report
from storehouse.store.database import Database
from storehouse.store.models import name_of_key
from storehouse.store.query import run_query
from storehouse.vocabulary import NOT_ASSESSED
from storehouse.wording import counted

_ORR = """
SELECT alloy, facet, termination, limiting_potential, uncertainty, limiting_step, d_oh, d_o, extrapolated, dft_d_o,
    sites_flagged, slab_id
FROM orr_candidates WHERE model = $model AND list_contains($slabs, slab_id) ORDER BY limiting_potential DESC, slab_id"""
_HER = """
SELECT alloy, facet, termination, site, free_energy, uncertainty, extrapolated, energy, dft_energy, sites_flagged,
    slab_id
FROM her_candidates WHERE model = $model AND list_contains($slabs, slab_id) ORDER BY abs(free_energy), slab_id"""
_WHY_NOT = """
SELECT reason FROM failures JOIN structures USING (structure_id)
WHERE list_contains($slabs, slab_id) AND (failures.model = $model OR task = 'generate')
GROUP BY reason ORDER BY count(*) DESC, reason LIMIT 3"""
_LACKING = """
SELECT count(DISTINCT slab_id) FROM missing_sites
WHERE model = $model AND list_contains($slabs, slab_id) AND list_contains($adsorbates, adsorbate)"""
_BINDING = """
SELECT alloy, facet, termination, adsorbate, site, energy, uncertainty, extrapolated, dft_energy, sites_flagged,
    slab_id
FROM best_sites WHERE model = $model AND list_contains($slabs, slab_id) AND list_contains($adsorbates, adsorbate)
ORDER BY adsorbate, energy"""


@dataclass(frozen=True)
class Screen:
    title: str
    candidates: pa.Table  # the best first
    remarks: list[str]
    reports: list[Report]
    ranked: int  # of the slabs that were asked for


def screen(
    database: Database,
    request: SurfaceRequest,
    adsorbates: Sequence[str | Atoms],
    model: str,
    bridge: str,
    classifier: str,
    device: str,
    progress: bool,
    workers: Workers | None,
) -> Screen:
    chosen, potential = choose_energy_model(database, model, device, gives_adsorption=False, workers=workers)
    choose_model(database, bridge, "bridge")  # a misspelt name should fail before the work
    choose_model(database, classifier, "classifier")
    enumerated = enumerate_starts(database, request, adsorbates, progress)
    reports, is_orr = [enumerated.report], {"O", "OH"} <= set(enumerated.adsorbates)
    asked = set(enumerated.slab_ids)
    listed = set(asked)
    if is_orr:
        platinum = SurfaceRequest(alloys=["Pt"], shape=request.shape)
        reference = enumerate_starts(database, platinum, ["O", "OH"], progress)
        reports.append(reference.report)
        listed |= set(reference.slab_ids)
    reports.append(generate(database, bridge, 0.0, 1, 0, device, False, progress, workers))
    reports.append(classify(database, classifier, device, False, progress, workers))
    reports.append(score(database, chosen, potential, False, progress, workers))

    with database.reading() as connection:
        name = name_of_key(connection, chosen.model.key)
    values = {"model": name, "slabs": sorted(listed)}
    with_adsorbates = values | {"adsorbates": enumerated.adsorbates}
    remarks = [NOT_ASSESSED]
    if is_orr:
        title, table = "Oxygen reduction, by limiting potential (V)", run_query(database, _ORR, values)
        own = "" if chosen.model.kind == "method" else " Pt(111)'s own OH and O are predictions too."
        own += "" if listed == asked else " Its row was added as the reference."
        remarks.insert(0, f"d_oh and d_o are in eV against Pt(111) under {name}.{own}")
    elif enumerated.adsorbates == ["H"]:
        title, table = "Hydrogen evolution, by free energy of H (eV) nearest zero", run_query(database, _HER, values)
    else:
        title, table = "Lowest adsorption energies (eV)", run_query(database, _BINDING, with_adsorbates)
    if chosen.model.kind == "sites":
        remarks.append("The uncertainty is one standard deviation, and includes that of any reference.")
    elif potential:
        remarks.append("Energies are single points on generated structures; flagged ones are left out.")
    uses_geometry = chosen.model.kind != "sites"
    lacking = run_query(database, _LACKING, with_adsorbates)[0][0].as_py() if uses_geometry else 0
    if lacking:
        remarks.append(
            f"{counted(lacking, 'slabs lack')} a site whose structure is flagged, "
            "and may bind more strongly than shown. "
            "The view missing_sites lists them, and `refine --flagged` settles them."
        )
    else:
        table = table.drop_columns("sites_flagged")
    ranked = asked.intersection(table["slab_id"].to_pylist())
    if unranked := listed - set(table["slab_id"].to_pylist()):
        reasons = run_query(database, _WHY_NOT, values | {"slabs": sorted(unranked)})["reason"].to_pylist()
        reasons = reasons or ["their generated structures are flagged"]
        remarks.append(
            f"Not ranked: {len(asked - ranked):,} of {counted(len(asked), 'slabs')}, because {'; and '.join(reasons)}."
        )
    if chosen.model.kind == "sites":
        (method,) = run_query(database, "SELECT method FROM models WHERE name = $model", {"model": name})[0].to_pylist()
        remarks.append(f"{name} predicts: {method}.")
    return Screen(f"{title}, under {name}", table, remarks, reports, len(ranked))
