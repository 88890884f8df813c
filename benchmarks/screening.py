"""The whole screen beside CHGNet, and enumeration beside pymatgen."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.common import Result, timed_command
from benchmarks.generation import chgnet_peer
from benchmarks.reporting import measure_report
from storehouse import Store
from storehouse.jobs.surfaces import SurfaceRequest, build_surfaces
from storehouse.models.files import shipped
from storehouse.store.database import Database
from storehouse.surfaces.bulks import alloys_of
from storehouse.surfaces.lattices import estimate_lattice

PYMATGEN_BULKS = 20


def pymatgen_seconds_per_slab(elements: list[str]) -> float:
    from pymatgen.analysis.adsorption import AdsorbateSiteFinder
    from pymatgen.core import Structure
    from pymatgen.core.surface import SlabGenerator

    alloys, slabs = alloys_of(elements), 0
    bulks = [
        alloys[i].bulk(*estimate_lattice(alloys[i]))
        for i in np.random.default_rng(0).choice(len(alloys), PYMATGEN_BULKS)
    ]
    began = time.perf_counter()
    for bulk in bulks:
        crystal = Structure(bulk.cell, bulk.numbers.tolist(), bulk.positions, coords_are_cartesian=True)
        for slab in SlabGenerator(crystal, (1, 1, 1), 6.0, 20.0, center_slab=True).get_slabs():
            AdsorbateSiteFinder(slab).find_adsorption_sites()
            slabs += 1
    return (time.perf_counter() - began) / slabs


def own_seconds_per_slab(elements: list[str], empty_store: Path) -> float:
    database = Database(empty_store, create=True)
    began = time.perf_counter()
    slabs, surfaces = build_surfaces(database, SurfaceRequest(elements=elements))
    for surface in surfaces:
        surface.sites.corners(surface.frame.structure)
        surface.sites.names(surface.frame.structure)
    return (time.perf_counter() - began) / slabs


def run(scratch: Path) -> Iterator[Result]:
    elements = shipped("sites").settings["elements"]
    listed = ",".join(elements)
    timed_command("screen", "--elements", "Pt,Ni", "--db", scratch / "warm.db")  # fills Numba's cache
    seconds, peak = timed_command("screen", "--elements", listed, "--device", "cpu", "--db", scratch / "all.db")
    slabs = Store(scratch / "all.db").query("orr_candidates").num_rows
    relaxations = seconds / chgnet_peer()[0]
    yield Result(
        f"`screen`, {slabs:,} alloys, O and OH",
        f"{seconds:.0f} s, or {relaxations:.0f} CHGNet relaxations",
        "< 100",
        relaxations < 100,
    )
    yield Result("Its peak memory", f"{peak:.0f} MB", "< 2,000", peak < 2000)
    yield from measure_report(scratch / "all.db")

    seconds, _ = timed_command("enumerate", "--elements", listed, "--adsorbates", "O", "--db", scratch / "slabs.db")
    own, peer = seconds / slabs, pymatgen_seconds_per_slab(elements)
    value = f"{peer / own:.0f} times ({own * 1e3:.1f} and {peer * 1e3:.0f} ms a slab)"
    yield Result("`enumerate`, with start-up, placing and storing, against pymatgen", value, "≥ 20", peer / own >= 20)
    own = own_seconds_per_slab(elements, scratch / "empty.db")
    value = f"{peer / own:.0f} times ({own * 1e3:.2f} ms a slab)"
    yield Result("Its slabs and labelled sites alone, which is the work that pymatgen does", value)
