import gzip
import tempfile
from pathlib import Path

import ase.db
import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms, FixBondLength
from hypothesis import given
from hypothesis import strategies as st

from storehouse import InputError, Store
from storehouse.sources import packing
from tests.helpers import RELAXED, STARTS, disguised, raw, rows, scalar, slab, table_sizes

info_keys = st.text(min_size=1).filter(lambda key: not key.startswith("storehouse_"))


@given(
    st.integers(0, 2**32),
    st.dictionaries(info_keys, st.text() | st.integers() | st.floats(allow_nan=False)),
)
def test_what_goes_in_comes_out_bit_for_bit(seed, info):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 20))
    cell = np.diag(rng.uniform(3, 30, 3)) + rng.uniform(-1, 1, (3, 3))
    atoms = Atoms(rng.integers(1, 100, count), rng.normal(0, 5, (count, 3)), cell=cell, pbc=rng.random(3) < 0.7)
    atoms.set_tags(rng.integers(0, 4, count))
    atoms.set_initial_magnetic_moments(rng.random(count))
    atoms.set_constraint([FixAtoms([count - 1]), FixBondLength(0, 1)])
    atoms.info = info | {"matrix": rng.random((2, 2))}
    atoms.calc = SinglePointCalculator(atoms, energy=rng.normal(), forces=rng.random((count, 3)), stress=rng.random(6))
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder) / "s.db", progress=False)
        store.ingest_structures(atoms, stage="relaxed", method="m")
        (back,) = store.structures()
        assert not store.ingest_structures(back, stage="relaxed", method="m").added.total()
    assert back == atoms
    np.testing.assert_equal(back.arrays, atoms.arrays)
    np.testing.assert_equal(back.calc.results, atoms.calc.results)
    np.testing.assert_equal({key: back.info[key] for key in atoms.info}, atoms.info)
    assert repr([c.todict() for c in back.constraints]) == repr([c.todict() for c in atoms.constraints])


def test_ingesting_twice_adds_no_row_anywhere(paired):
    sizes = table_sizes(paired.location)
    report = paired.ingest_pairs(STARTS, RELAXED, method="EMT")
    paired.ingest_structures(STARTS, stage="initial")
    assert report.known == {"initial structures": 24, "relaxed structures": 24}
    assert table_sizes(paired.location) == sizes


def test_keys_do_not_depend_on_row_numbers(paired, tmp_path):
    other = Store(tmp_path / "other.db", progress=False)
    other.ingest_pairs(ase.io.read(STARTS, "::-1"), ase.io.read(RELAXED, "::-1"), method="EMT")
    for table in ("structures", "energies", "models"):
        keys = f"SELECT key FROM raw.{table} ORDER BY key"
        assert rows(paired, keys) == rows(other, keys)


def test_a_second_method_adds_results_to_the_same_starts(paired):
    paired.ingest_pairs(STARTS, RELAXED, method="other")
    assert rows(paired, "SELECT stage, model, count(*) FROM structures GROUP BY ALL ORDER BY ALL") == [
        ("initial", None, 24),
        ("relaxed", "EMT", 24),
        ("relaxed", "other", 24),
    ]


def test_energies_without_a_method_never_share_one(store):
    ase.io.write("one.traj", ase.io.read(RELAXED, 0))
    ase.io.write("two.traj", ase.io.read(RELAXED, 1))
    store.ingest_structures("one.traj", "two.traj", stage="relaxed")
    assert scalar(store, "SELECT count(DISTINCT model) FROM energies") == 2


def test_a_stale_energy_is_not_stored(store):
    atoms = slab("O")
    atoms.calc = EMT()
    atoms.get_potential_energy()
    atoms.positions[12, 2] += 1
    store.ingest_structures(atoms, stage="relaxed", method="EMT")
    assert scalar(store, "SELECT count(*) FROM energies") == 0


def test_one_slab_is_recognised_in_every_disguise(store):
    atoms = slab("OH")
    atoms.numbers[[0, 5, 10]] = 28
    tagged, buckled, rearranged = atoms.copy(), atoms.copy(), atoms.copy()
    tagged.set_tags([0] * 8 + [1] * 4 + [2] * 2)
    buckled.positions[9, 2] += 0.6
    rearranged.numbers[[5, 9]] = 78, 28
    roomier = slab("OH", vacuum=15)
    roomier.numbers = atoms.numbers
    store.ingest_structures(
        [atoms, tagged, buckled, roomier, *(disguised(atoms, s)[0] for s in range(6))], stage="initial"
    )
    assert rows(store, "SELECT DISTINCT slab_id, alloy, facet, adsorbate, site_kind FROM structures") == [
        (1, "Pt3Ni", "111", "OH", "hollow")
    ]
    store.ingest_structures(atoms[:12], rearranged, stage="initial")
    assert rows(store, "SELECT kind, slab_id FROM structures WHERE structure_id > 10") == [
        ("slab", 1),
        ("adsorbate", 2),
    ]


def test_kinds_and_verdicts_without_a_start(store):
    apart = slab("CO")
    apart.positions[13] = apart.positions[12] + [2.83, 0, 0]
    store.ingest_structures([molecule("H2O"), bulk("Pt"), apart, slab("OH", height=5)], stage="relaxed")
    assert rows(store, "SELECT kind, flags FROM structures") == [
        ("molecule", None),
        ("bulk", None),
        ("adsorbate", "dissociated"),
        ("adsorbate", "desorbed"),
    ]


def test_a_pair_is_reported_where_it_ended_with_its_start_on_record(store):
    store.ingest_pairs(slab("O", "bridge"), slab("O", "fcc", height=1.2), method="DFT")
    assert rows(store, "SELECT stage, site_kind, parent_id FROM structures") == [
        ("initial", "bridge", None),
        ("relaxed", "hollow", 1),
    ]


def test_bad_frames_and_files_are_named_and_the_rest_is_stored(store, tmp_path):
    not_a_number, no_cell = slab("O"), slab("H")
    not_a_number.positions[3, 1] = np.nan
    no_cell.cell = np.zeros(3)
    ase.io.write("mixed.traj", [slab("O"), not_a_number, no_cell])
    (tmp_path / "empty.xyz").touch()
    (tmp_path / "cut.extxyz").write_bytes(STARTS.read_bytes()[:700])
    (tmp_path / "notes.docx").write_text("hello")
    bad_files = ["empty.xyz", "cut.extxyz", "notes.docx", "missing.xyz"]
    report = store.ingest_structures(*bad_files, "mixed.traj", Atoms("H5001"), stage="initial")
    assert report.added["initial structures"] == 1
    assert report.failed.total() == 7
    for phrase in (
        *bad_files,
        "frame 1: its coordinates or cell are NaN",
        "frame 2: it is periodic",
        "5,001 atoms",
    ):
        assert phrase in str(report)


def test_pairs_that_do_not_match(store):
    with pytest.raises(InputError, match="has 24 and Atoms has 23"):
        store.ingest_pairs(STARTS, ase.io.read(RELAXED, "1:"), method="EMT")
    ends = [slab("H"), slab("O")[::-1], slab("O", vacuum=12), slab("O", height=1.2)]
    report = store.ingest_pairs([slab("O")] * 4, ends, method="EMT")
    assert list(report.examples.values()) == [f"Atoms, frame {index}" for index in range(3)]
    assert scalar(store, "SELECT count(*) FROM structures") == 2


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("windows.extxyz", lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")),
        ("packed.extxyz.gz", gzip.compress),
        ("postgres run@2.xyz", lambda text: text + b"\n\n"),
    ],
)
def test_files_as_people_save_them(paired, tmp_path, name, change):
    (tmp_path / name).write_bytes(change(STARTS.read_bytes()))
    assert paired.ingest_structures(name, stage="initial").known["initial structures"] == 24


def test_a_file_that_unpacks_past_the_limit_is_refused(store, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "LARGEST_UNPACKED", 1000)
    (tmp_path / "big.extxyz.gz").write_bytes(gzip.compress(STARTS.read_bytes()))
    assert "more than the limit" in str(store.ingest_structures("big.extxyz.gz", stage="initial"))


def test_an_ase_database_keeps_its_keys(store):
    ase.db.connect("in.db").write(slab("O"), slabId=7, data={"note": "mine"})
    store.ingest_structures("in.db", stage="initial")
    assert next(store.structures()).info.items() >= {"slabId": 7, "note": "mine"}.items()


def test_another_programs_database_is_not_touched(store):
    raw("notes.db", "CREATE TABLE notes (text)")
    before = Path("notes.db").read_bytes()
    assert "not an ASE database" in str(store.ingest_structures("notes.db", stage="relaxed"))
    assert Path("notes.db").read_bytes() == before


@pytest.mark.parametrize("stage", ["initial", "relaxed"])
def test_an_input_that_grew_adds_only_its_new_frames(store, stage):
    for frames in (":2", ":2", ":3"):
        store.ingest_structures(ase.io.read(RELAXED, frames), stage=stage)
    assert rows(store, "SELECT count(*), count(DISTINCT structure_id) FROM energies") == [(3, 3)]


def test_frames_are_chosen_with_an_index_and_unrelaxed_ones_are_flagged(store):
    first = ase.io.read(STARTS, 0)
    first.calc = SinglePointCalculator(first, energy=9.0, forces=np.ones((13, 3)))
    ase.io.write("run.traj", [first, ase.io.read(RELAXED, 0)])
    assert store.ingest_pairs("run.traj@0", "run.traj@-1", method="EMT").added["relaxed structures"] == 1
    assert store.ingest_structures("run.traj@:1", stage="relaxed").flagged == {"unrelaxed": 1}
    assert "no frame 5" in str(store.ingest_structures("run.traj@5", stage="relaxed"))
    with pytest.raises(InputError, match="the same frames"):
        store.ingest_pairs("run.traj", "run.traj", method="EMT")


@pytest.mark.parametrize("height", [5.2, 7.0])
def test_an_atom_that_drifts_across_the_vacuum_is_still_the_adsorbate(store, height):
    store.ingest_structures(slab("O", height=height, vacuum=5), stage="relaxed")
    assert rows(store, "SELECT alloy, adsorbate, flags FROM structures") == [("Pt", "O", "desorbed")]


def test_real_user_files(store, reference):
    folder = reference / "user_files"
    store.ingest_structures(*sorted(folder.glob("*.traj")), stage="relaxed")
    dissociated, top, desorbed, hollow = store.query("structures").to_pylist()
    assert "dissociated" in dissociated["flags"]
    assert "desorbed" in desorbed["flags"]
    # The last file was saved before its relaxation, with forces of over 2 eV/Å.
    assert [(row["site_kind"], row["flags"]) for row in (top, hollow)] == [
        ("top", None),
        ("hollow", "unrelaxed"),
    ]

    store.ingest_pairs(folder / "vasp" / "POSCAR", folder / "vasp" / "OUTCAR.gz", method="VASP")
    assert rows(store, "SELECT adsorbate, source_index FROM structures WHERE model = 'VASP'") == [("OH", 70)]


def test_a_broken_frame_is_named_and_its_neighbours_are_stored(store):
    lines = STARTS.read_text().splitlines(keepends=True)
    lines[20] = lines[20].replace(".", "x", 1)
    Path("broken.extxyz").write_text("".join(lines[:-3]))
    report = store.ingest_structures("broken.extxyz", stage="initial")
    assert report.added["initial structures"] == 22
    assert "broken.extxyz, frame 1: it cannot be read" in str(report)
    assert "broken.extxyz, frame 23: it is cut short: it has 10 of its 13 atoms" in str(report)


def test_a_file_that_ends_within_a_number_gives_no_wrong_one(store):
    ase.io.write("cut.xyz", molecule("H2O"), format="xyz")
    Path("cut.xyz").write_text(Path("cut.xyz").read_text()[:-15])
    assert "cut short in its last number" in str(store.ingest_structures("cut.xyz", stage="initial"))
    Path("cut.xyz").write_text(Path("cut.xyz").read_text()[:-20])
    assert "cut short in its last line" in str(store.ingest_structures("cut.xyz", stage="initial"))
