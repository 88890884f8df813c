"""A publication of Mamun's size in CatBench's layout, beside ASE reading it into a database."""

import io
import json
import time
from collections.abc import Iterator
from pathlib import Path

import ase.db
import ase.io
import numpy as np
from ase import Atoms
from ase.build import molecule

from benchmarks.common import Result, timed_command
from storehouse import Store
from storehouse.energy.references import gas_terms
from storehouse.jobs.equations import standard_equation
from storehouse.models.files import shipped
from storehouse.surfaces.bulks import parse_formula

REACTIONS = 45_000
ADSORBATES = ("H", "C", "N", "O", "CH", "CH2", "CH3", "NH", "OH")


def as_json(atoms: Atoms) -> str:
    atoms.info = {}
    ase.io.write(text := io.StringIO(), atoms, format="json")
    return text.getvalue()


def write_publication(path: Path, reactions: int) -> None:
    """Enumerated starts on Mamun's 2,035 alloys, shaken as if relaxed, with made-up energies."""
    rng, store = np.random.default_rng(0), Store(path.with_suffix(".db"), progress=False)
    store.enumerate(elements=shipped("sites").settings["elements"], adsorbates=ADSORBATES)
    drawn = f"SELECT structure_id FROM structures ORDER BY hash(structure_id) LIMIT {reactions}"
    names = store.query(f"SELECT adsorbate FROM structures WHERE structure_id IN ({drawn}) ORDER BY structure_id")
    texts = {f"{gas}gas": as_json(molecule(gas, vacuum=10, pbc=True)) for gas in ("H2", "H2O", "CH4", "N2")}
    energies, entries = dict.fromkeys(texts, -10.0), {}
    starts = store.structures(where=f"structure_id IN ({drawn})")
    for number, (atoms, adsorbate) in enumerate(zip(starts, names["adsorbate"].to_pylist(), strict=True)):
        slab = atoms[:12].get_chemical_formula()
        if slab not in texts:
            texts[slab], energies[slab] = as_json(atoms[:12]), -100.0
        atoms.positions[8:] += rng.normal(0, 0.06, (len(atoms) - 8, 3))
        texts[str(number)], energies[str(number)] = as_json(atoms), rng.normal(-110, 1)
        terms = {f"{gas}gas": (-count, f"{gas}gas") for gas, count in gas_terms(parse_formula(adsorbate)).items()}
        terms |= {"star": (-1, slab), f"{adsorbate}star": (1, str(number))}
        entries[f"{slab}_{standard_equation(adsorbate)}_{number}"] = {
            "raw": {name: {"stoi": n, "energy_ref": energies[ref], "ref": ref} for name, (n, ref) in terms.items()},
            "ref_ads_eng": sum(count * energies[ref] for count, ref in terms.values()),
        }
    path.write_text(json.dumps(entries | {"_structures": texts}))


def ase_seconds(publication: Path, out: Path) -> float:
    began = time.perf_counter()
    with ase.db.connect(out) as database:
        for text in json.loads(publication.read_bytes())["_structures"].values():
            database.write(ase.io.read(io.StringIO(text), format="json"))
    return time.perf_counter() - began


def run(scratch: Path) -> Iterator[Result]:
    publication, few = scratch / "Made_adsorption.json", scratch / "Few_adsorption.json"
    write_publication(publication, REACTIONS)
    entries = json.loads(publication.read_bytes())
    few.write_text(json.dumps(dict(list(entries.items())[-50:])))
    command = ("ingest", "catalysis-hub", "--max-requests", 0)
    timed_command(*command, few, "--db", scratch / "warm.db")  # fills Numba's cache
    own, peak = timed_command(*command, publication, "--db", scratch / "all.db")
    peer = ase_seconds(publication, scratch / "ase.db")
    (stored,) = (
        Store(scratch / "all.db")
        .query(
            "SELECT count(*) AS count FROM published_reactions AS r JOIN structures AS s USING (structure_id) "
            "WHERE r.site IS NOT NULL AND s.parent_id IS NOT NULL"
        )["count"]
        .to_pylist()
    )
    yield Result(
        f"`ingest catalysis-hub`, {stored:,} reactions with sites and rebuilt starts, against ASE",
        f"{peer / own:.1f} times ({own:.0f} and {peer:.0f} s)",
        "≥ 2",
        peer / own >= 2 and stored == REACTIONS,
    )
    yield Result("Its peak memory", f"{peak:.0f} MB", "< 1,500", peak < 1500)
