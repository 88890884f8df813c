import csv
import tempfile
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms, FixScaled
from hypothesis import given, settings
from hypothesis import strategies as st

from storehouse import InputError, Store
from tests.helpers import RELAXED, STARTS, disguised, rows, slab, table_sizes


@pytest.mark.parametrize("suffix", ["extxyz", "extxyz.gz", "traj", "db", "json", "parquet", "csv", "csv.gz"])
def test_export_keeps_constraints_info_and_energies(paired, suffix):
    assert not paired.export(f"out.{suffix}", stage="relaxed").notes
    other = Store("other.db", progress=False)
    other.ingest_structures(f"out.{suffix}", stage="relaxed")
    for back, original in zip(other.structures(), ase.io.read(RELAXED, ":"), strict=True):
        assert back == original
        assert back.constraints[0].index.tolist() == list(range(8))
        assert back.info["name"] == back.info["source_name"] == original.info["name"]
        assert back.get_potential_energy() == original.get_potential_energy()


def test_generated_structures_carry_their_starts_info_but_no_energy(store):
    store.ingest_structures(RELAXED, stage="initial", method="EMT")
    store.generate()
    store.export("out.extxyz", stage="generated", where="alloy = 'Pt' AND adsorbate = 'O'")
    images = ase.io.read("out.extxyz", ":")
    assert [atoms.info["source_name"] for atoms in images] == ["O_Pt_ontop", "O_Pt_fcc", "O_Pt_hcp"]
    assert [atoms.info["storehouse_parent"] for atoms in images] == [22, 23, 24]
    assert all(atoms.calc is None for atoms in images)


def test_selective_dynamics_hold_through_generation_and_export(store):
    atoms = slab("O", "bridge", height=2.0)
    atoms.set_constraint([FixAtoms(range(8)), FixScaled(12, (True, True, False))])
    ase.io.write("POSCAR", atoms, direct=True)
    store.ingest_structures("POSCAR", stage="initial")
    store.generate()
    store.export("runs/{id}/POSCAR", stage="generated")
    store.export("out.extxyz", stage="generated")

    start, (generated,) = ase.io.read("POSCAR"), store.structures(stage="generated")
    assert generated.positions[:8].tobytes() == start.positions[:8].tobytes()
    assert generated.positions[12, :2] == pytest.approx(start.positions[12, :2], abs=1e-12)
    assert generated.positions[12, 2] < start.positions[12, 2] - 0.1
    flags = [line.split()[3:] for line in Path("runs/2/POSCAR").read_text().splitlines()[9:22]]
    assert flags == [["F"] * 3] * 8 + [["T"] * 3] * 4 + [["F", "F", "T"]]
    pushed = ase.io.read("out.extxyz")
    before = pushed.get_positions()
    pushed.set_positions(before + 1)
    assert np.array_equal(pushed.positions != before, np.array(flags) == "T")


def test_a_lossy_format_says_what_it_drops(paired):
    paired.ingest_structures(molecule("H2"), stage="relaxed")
    report = str(paired.export("out.cif"))
    for phrase in (
        "48 lost or changed their constraints",
        "48 lost or changed their info",
        "24 lost or changed their energies",
    ):
        assert phrase in report


def test_extxyz_says_when_it_turns_text_into_a_number(store):
    atoms = slab("O")
    atoms.info["run"] = "007"
    store.ingest_structures(atoms, stage="initial")
    assert list(store.export("out.extxyz").notes.values()) == [1]


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("taken.xyz", {}, "already exists"),
        ("storehouse.db", {"force": True}, "the store itself"),
        ("taken.xyz", {"format": "csv"}, "already exists"),
        ("POSCAR", {}, "put {id} in the name"),
        ("out.db.gz", {}, "cannot compress"),
        ("out.docx", {}, "no file format"),
        ("out.xyz", {"where": "alloy = 'Au'"}, "No structure matches"),
    ],
)
def test_refusals_write_nothing(paired, tmp_path, out, options, message):
    (tmp_path / "taken.xyz").write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        paired.export(out, **options)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_exported_starts_come_back_as_the_same_rows(paired):
    Path("out.extxyz").write_text("old")
    paired.export("out.extxyz", stage="initial", force=True)
    assert paired.ingest_structures("out.extxyz", stage="initial").known.total() == len(ase.io.read(STARTS, ":"))


def random_result(seed):
    rng = np.random.default_rng(seed)
    atoms = slab(rng.choice(["O", "OH", "CO", "CH3"]), rng.choice(["fcc", "hcp", "ontop"]), height=1.6)
    atoms.numbers[:12] = rng.choice([28, 46, 78], 12)
    atoms.positions[8:] += rng.normal(0, 0.02, (len(atoms) - 8, 3))
    atoms = disguised(atoms, seed)[0]
    atoms.set_initial_magnetic_moments(rng.random(len(atoms)))
    atoms.info = {"name": rng.choice(["=SUM(A1)", 'a "b", c', "Å;x"]).item(), "run": seed, "u": rng.random()}
    atoms.calc = SinglePointCalculator(atoms, energy=rng.normal(), forces=rng.normal(0, 0.01, (len(atoms), 3)))
    return atoms


@pytest.mark.parametrize("name", ["out.extxyz", "out.db", "out.traj", "out.parquet", "out.csv", "POSCAR", "out.cif"])
@settings(max_examples=8)
@given(st.integers(0, 2**31))
def test_export_then_ingest_changes_nothing(name, seed):
    """POSCAR holds geometry and constraints only, and CIF geometry only, in an orientation of its own."""
    original, is_whole = random_result(seed), name not in ("POSCAR", "out.cif")
    with tempfile.TemporaryDirectory() as scratch:
        first, second = (Store(Path(scratch) / each, progress=False) for each in ("first.db", "second.db"))
        first.ingest_structures(original, stage="relaxed", method="DFT")
        out = Path(scratch) / name
        assert bool(first.export(out).notes) != is_whole
        second.ingest_structures(out, stage="relaxed", method="DFT")
        (back,) = second.structures()
        described = "SELECT formula, alloy, facet, adsorbate, site, flags FROM structures"
        assert rows(second, described) == rows(first, described)
        if is_whole:
            assert not first.ingest_structures(out, stage="relaxed", method="DFT").added.total()

    assert back.numbers.tolist() == original.numbers.tolist()
    assert back.get_all_distances(mic=True) == pytest.approx(original.get_all_distances(mic=True), abs=1e-7)
    if name != "out.cif":
        assert np.abs(back.positions - original.positions).max() <= {"out.extxyz": 1e-8, "POSCAR": 1e-13}.get(name, 0)
        assert back.constraints[0].index.tolist() == sorted(original.constraints[0].index)
    if is_whole:
        assert back.info.items() >= original.info.items()
        assert back.get_potential_energy() == original.get_potential_energy()
        assert back.get_forces() == pytest.approx(original.get_forces(), abs=1e-8)
        assert back.get_initial_magnetic_moments() == pytest.approx(original.get_initial_magnetic_moments(), abs=1e-8)


@pytest.mark.parametrize("suffix", ["extxyz", "db", "parquet", "csv"])
def test_an_export_is_known_to_its_own_store_until_it_is_edited(paired, suffix):
    paired.enumerate(alloys="Pt3Ni", adsorbates="OH")
    sizes = table_sizes(paired.location)
    for stage in ("initial", "relaxed"):
        paired.export(f"{stage}.{suffix}", stage=stage)
        paired.ingest_structures(f"{stage}.{suffix}", stage=stage)
    assert table_sizes(paired.location) == sizes

    moved, renamed, *_ = paired.structures(stage="initial")
    moved.positions[-1, 2] += 1e-4
    renamed.info["name"] = "mine"
    assert paired.ingest_structures([moved, renamed], stage="initial").added["initial structures"] == 2
    assert paired.ingest_structures(f"relaxed.{suffix}", stage="relaxed", method="other").added["energies"] == 24


def test_text_stays_text_in_an_exported_table(store):
    store.ingest_structures(random_result(0), stage="relaxed", method="=1+1")
    store.export("out.csv")
    (row,) = csv.DictReader(Path("out.csv").read_text("utf-8").splitlines())
    assert (row["model"], row["adsorbate"]) == ("'=1+1", store.query("structures")["adsorbate"][0].as_py())


def test_an_exported_table_comes_back_from_a_spreadsheet(store):
    original = random_result(1)
    store.ingest_structures(original, stage="relaxed", method="DFT")
    store.export("out.csv")
    titles, cells = csv.reader(Path("out.csv").read_text("utf-8").splitlines())
    energy = titles.index("total_energy")
    cells[energy] = cells[energy].replace(".", ",")
    with Path("saved.csv").open("w", encoding="utf-8-sig", newline="") as file:
        lines = [["My results"], [title.replace("_", " ").title() for title in titles], cells, cells[:-3]]
        csv.writer(file, delimiter=";").writerows(lines)
    other = Store("other.db", progress=False)
    report = other.ingest_structures("saved.csv", stage="relaxed", method="DFT")
    assert list(report.failed) == ["it has more or fewer cells than the header"]
    (back,) = other.structures()
    assert (back, back.info["name"]) == (original, original.info["name"])
    assert back.get_potential_energy() == original.get_potential_energy()
