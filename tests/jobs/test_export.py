from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.build import molecule
from ase.constraints import FixAtoms, FixScaled

from storehouse import InputError, Store
from tests.helpers import RELAXED, STARTS, slab


@pytest.mark.parametrize("suffix", ["extxyz", "extxyz.gz", "traj", "db", "json"])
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
