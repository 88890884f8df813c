"""Out to DFT and back. EMT stands in for VASP and Quantum ESPRESSO; GPAW is the real one."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.build import add_adsorbate, fcc111
from ase.cluster import Icosahedron
from ase.constraints import FixAtoms, FixBondLength, FixCartesian, FixScaled
from ase.geometry import find_mic
from ase.io.espresso import read_fortran_namelist
from ase.units import Bohr, Ry

from storehouse import InputError, Store
from storehouse.jobs.curation import load_pairs
from tests.helpers import ROOT, rows, scalar, slab, table_sizes
from tests.sources.dft_output import evaluated, outcar, pw_log, relaxed, vasprun

VASP = "VASP RPBE 450 eV"
RESULTS = "SELECT parent_id, start_id, flags FROM structures WHERE stage = 'relaxed' AND kind = 'adsorbate'"


def mixed(adsorbate="O", site="fcc"):
    """Its elements alternate, so VASP needs them in another order."""
    atoms = slab(adsorbate, site, height=1.6)
    atoms.symbols[[1, 5, 9]] = "Ni"
    return atoms


@pytest.fixture
def guessed(store):
    """Structure 1 is a start, and 2 a potential's rough relaxation of it."""
    store.ingest_structures(mixed(), stage="initial")
    store.refine("emt", where="true", fmax=0.3)
    return store


def export(store, code="vasp", out="runs", **options):
    return store.export_runs(out, code, **{"where": "structure_id = 2"} | options)


def folders(top="runs"):
    """By the first part of their names, or by the gas."""
    return {path.name.removeprefix("gas-").partition("-")[0]: path for path in sorted(Path(top).iterdir())}


def incar(folder):
    return dict(line.split(" = ") for line in (folder / "INCAR").read_text().splitlines())


def run_vasp(folder, steps=slice(None), writer=outcar, echoes=True, start=None, **changes):
    """Returns the last step. Only an OUTCAR gets the k-points."""
    path = relaxed(start or ase.io.read(folder / "POSCAR"))[steps]
    tags = {tag: value for tag, value in incar(folder).items() if echoes or tag != "SYSTEM"}
    potcars = {name.partition("_")[0]: name for name in (folder / "POTCAR.spec").read_text().split()}
    if writer is outcar:
        tags["mesh"] = (folder / "KPOINTS").read_text().splitlines()[3]
    text = writer(path, potcars=potcars, **tags | changes)
    (folder / ("OUTCAR" if writer is outcar else "vasprun.xml")).write_text(text)
    return path[-1]


def run_espresso(folder):
    path = relaxed(ase.io.read(folder / "pw.in"))
    with (folder / "pw.in").open() as file:
        given = read_fortran_namelist(file)[0]
    text = pw_log(path, spin=True, cutoff=given["system"]["ecutwfc"], title=given["control"]["title"])
    (folder / "pw.out").write_text(text)
    return path[-1]


def oxygen_energy(ends):
    energy = {name: atoms.get_potential_energy() for name, atoms in ends.items()}
    return energy["2"] - energy["slab"] - energy["H2O"] + energy["H2"]


def energies(store, method=VASP):
    sql = f"SELECT energy FROM adsorption_energies WHERE model = '{method}' AND NOT superseded"
    return [energy for (energy,) in rows(store, sql)]


def test_vasp_gets_the_papers_settings_sorted_atoms_and_each_reference_once(store, cli):
    store.ingest_structures([mixed("OH"), mixed("O", "hcp"), mixed("H")], stage="initial")
    assert "Ni Pt" in cli("export", "runs", "--for", "vasp").stdout.replace(" O ", " ")
    assert list(folders()) == ["1", "2", "3", "H2", "H2O", "slab"]
    assert len(list(Path("runs").iterdir())) == 6
    first, gas = folders()["1"], folders()["H2O"]
    paper = {"GGA": "RP", "ENCUT": "450.0", "EDIFF": "1e-05", "EDIFFG": "-0.05", "ISPIN": "2"}
    assert incar(first).items() >= (paper | {"MAGMOM": "9*0.2 3*1 2*0.2"}).items()
    assert incar(gas).items() >= (paper | {"MAGMOM": "3*0"}).items()
    assert [(each / "KPOINTS").read_text().splitlines()[3] for each in (first, gas)] == ["5 5 1", "1 1 1"]
    assert (first / "POTCAR.spec").read_text().split() == ["Pt", "Ni", "O", "H"]
    for folder, formula in ((first, "Pt9Ni3OH"), (folders()["slab"], "Pt9Ni3")):
        atoms = ase.io.read(folder / "POSCAR")
        assert str(atoms.symbols) == formula
        assert atoms.constraints[0].index.tolist() == [0, 1, 2, 3, 4, 5, 9, 10]


def test_the_users_settings_and_moments_take_over(store, cli):
    atoms = mixed()
    atoms.set_initial_magnetic_moments([-2.0 * (index == 1) for index in range(len(atoms))])
    store.ingest_structures(atoms, stage="initial")
    common = ("--functional", "BEEF-vdW", "--cutoff", 500, "--k-length", 20, "--fmax", 0.02, "--max-steps", 9)
    own = ("--set", "ldipol=.TRUE.", "--set", "DIPOL=0.5 0.5 0.5", "--set", "ISYM=", "--pseudopotential", "Ni=Ni_pv")
    cli("export", "vasp", "--for", "vasp", *common, *own)
    tags = incar(folders("vasp")["1"])
    expected = {"GGA": "BF", "LUSE_VDW": ".TRUE.", "ENCUT": "500.0", "EDIFFG": "-0.02", "NSW": "9"}
    assert tags.items() >= (expected | {"LDIPOL": ".TRUE.", "DIPOL": "0.5 0.5 0.5"}).items()
    assert ("ISYM" in tags, tags["MAGMOM"], incar(folders("vasp")["slab"])["MAGMOM"]) == (
        False,
        "9*0 1*-2 3*0",
        "9*0 1*-2 2*0",
    )
    assert "Ni_pv" in (folders("vasp")["slab"] / "POTCAR.spec").read_text()

    cli("export", "qe", "--for", "qe", *common, "--no-spin", "--set", "conv_thr=1d-8", "--set", "mixing_mode=TF")
    with (folders("qe")["1"] / "pw.in").open() as file:
        given, cards = read_fortran_namelist(file)
    assert (given["system"]["input_dft"], given["system"]["nspin"], given["system"]["ntyp"]) == ("BEEF-vdW", 1, 3)
    assert (given["electrons"]["conv_thr"], given["electrons"]["mixing_mode"]) == (1e-8, "TF")
    assert given["system"]["ecutwfc"] * Ry == pytest.approx(500, abs=1e-3)
    assert given["control"]["forc_conv_thr"] * Ry / Bohr == pytest.approx(0.02, rel=1e-4)
    assert cards[cards.index("K_POINTS automatic") + 1].split() == ["4", "4", "1", "1", "1", "0"]


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("vasp", {"functional": "mine"}, "no functional 'mine'"),
        ("vasp", {"cutoff": float("nan")}, "--cutoff must be positive"),
        ("vasp", {"settings": {"ALGO": "Fast\nNSW = 0"}}, "cannot be the value of ALGO"),
        ("espresso", {"settings": {"prefix": "a' /"}}, "cannot be the value of prefix"),
        ("espresso", {"settings": {"encut": 400}}, "no setting 'encut'"),
        ("gpaw", {"pseudopotentials": {"Zz": "paw"}}, "no element"),
        ("gpaw", {"method": "mine"}, "no DFT method named 'mine'"),
        ("castep", {}, "no inputs for 'castep'"),
    ],
)
def test_bad_settings_write_nothing(store, code, options, message):
    store.ingest_structures(mixed(), stage="initial")
    with pytest.raises(InputError, match=message):
        store.export_runs("runs", code, **options)
    assert not Path("runs").exists()


def test_constraints_are_written_exactly_or_the_structure_is_refused(store):
    starts = [slab("O") for _ in range(5)]
    # In the hexagonal cell, x and y together are the first two cell vectors, but y alone is none.
    kinds = [FixCartesian(12, (1, 1, 0)), FixScaled(12, (1, 1, 0)), FixCartesian(12, (1, 0, 0)), FixBondLength(11, 12)]
    for atoms, constraint in zip(starts, kinds, strict=False):
        atoms.set_constraint([FixAtoms(range(8)), constraint])
    starts[4].pbc[2], starts[4].cell[2] = False, 0
    store.ingest_structures(starts, stage="initial")
    for code, file, written, flags in (("vasp", "POSCAR", "12", "F F T"), ("espresso", "pw.in", "123", "0 0 1")):
        assert store.export_runs(code, code).failed.total() == 5 - len(written)
        assert "".join(filter(str.isdigit, folders(code))) == written
        for name in "12":
            assert " ".join((folders(code)[name] / file).read_text().split()[-3:]) == flags


def test_an_export_leaves_its_own_folders_alone_and_replaces_no_others(guessed):
    export(guessed)
    poscar = folders()["2"] / "POSCAR"
    poscar.write_text("restarted")
    assert not export(guessed).added
    with pytest.raises(InputError, match="other settings"):
        export(guessed, cutoff=500)
    assert poscar.read_text() == "restarted"
    assert export(guessed, cutoff=500, force=True).added.total() == 4
    assert incar(poscar.parent)["ENCUT"] == "500"


@pytest.mark.parametrize("code", ["OUTCAR", "vasprun.xml", "pw.out"])
def test_results_become_children_energies_and_training_pairs(guessed, code):
    method = "Quantum ESPRESSO PBE 450 eV" if code == "pw.out" else VASP
    options = {"code": "espresso", "functional": "PBE"} if code == "pw.out" else {}
    export(guessed, **options)
    runner = {"OUTCAR": run_vasp, "vasprun.xml": lambda path: run_vasp(path, writer=vasprun), "pw.out": run_espresso}
    ends = {name: runner[code](path) for name, path in folders().items()}
    assert not guessed.ingest_runs("runs").failed

    assert rows(guessed, f"{RESULTS} AND model = '{method}'") == [(2, 1, None)]
    assert energies(guessed, method) == [pytest.approx(oxygen_energy(ends), abs=1e-5)]
    (end,), start = guessed.structures(where=f"model = '{method}' AND adsorbate = 'O'"), mixed()
    assert end.numbers.tolist() == start.numbers.tolist()
    assert (end.positions[:8].tobytes(), end.cell.tolist()) == (start.positions[:8].tobytes(), start.cell.tolist())
    assert end.get_forces(False) == pytest.approx(evaluated(end).get_forces(False), abs=2e-3)
    pairs = [pair for pair in load_pairs(guessed._database(), None) if pair.method == method and pair.adsorbate]
    assert [(pair.role, pair.is_dft, pair.start.positions.tolist()) for pair in pairs] == [
        ("training", True, start.positions.tolist())
    ]

    sizes = table_sizes(guessed.location)
    assert not guessed.ingest_runs("runs").added.total()
    assert table_sizes(guessed.location) == sizes
    assert export(guessed, out="again", **options).known == {"results": 1, "clean slabs": 1, "gases": 2}
    assert not Path("again").exists()
    assert export(guessed, out="again", repeat=True, **options).added.total() == 4


@pytest.mark.parametrize("kept", ["title", "manifest", "geometry"])
def test_a_result_finds_its_structure_shuffled_renamed_and_packed(guessed, kept):
    """With only one of the three to go by. Without its geometry, it was restarted."""
    export(guessed)
    folder = folders()["2"]
    start = ase.io.read(folder / "POSCAR")
    start = start if kept == "geometry" else relaxed(start)[3].copy()
    start.positions[-1] += start.cell[0]
    shuffled = start[[*np.random.default_rng(0).permutation(9), 11, 9, 10, 12]]
    end = run_vasp(folder, start=shuffled, echoes=kept == "title")
    Path("back/deeper/restart").mkdir(parents=True)
    shutil.move(folder / "OUTCAR", "back/deeper/restart")
    if kept == "manifest":
        shutil.move(folder / "storehouse.json", "back/deeper")
    assert not guessed.ingest_runs(shutil.make_archive("all", "gztar", "back")).failed
    assert rows(guessed, f"{RESULTS} AND model = '{VASP}'") == [(2, 1, None)]
    (stored,) = guessed.structures(where=f"model = '{VASP}'")
    assert evaluated(stored).get_potential_energy() == pytest.approx(end.get_potential_energy(), abs=1e-4)
    assert np.abs(stored.positions - mixed().positions).max() < 1


def test_a_label_gives_way_to_the_atoms(guessed):
    """A folder serves as the template for another stored start, and for one with its bottom layers set free."""
    guessed.ingest_structures(mixed(site="hcp"), stage="initial")
    other = scalar(guessed, "SELECT max(structure_id) FROM structures")
    export(guessed)
    folder = folders()["2"]
    freed = ase.io.read(folder / "POSCAR")
    freed.set_constraint(FixAtoms([0, 1, 2, 9]))
    for start in (mixed(site="hcp"), freed):
        run_vasp(folder, start=start, writer=vasprun)
        report = guessed.ingest_runs(folder)
    assert "other atoms, cell or fixed atoms" in str(report)
    (first, *_), (second, *_) = rows(guessed, f"{RESULTS} AND model = '{VASP}'")
    assert (first, second > other) == (other, True)
    assert "from another store" in str(Store("other.db", progress=False).ingest_runs(folder))


def test_a_restart_with_another_folders_incar_finds_its_own_structure(store):
    store.ingest_structures([mixed(site="fcc"), mixed(site="hcp")], stage="initial")
    store.export_runs("runs", "vasp")
    first, second = folders()["1"], folders()["2"]
    shutil.copy(first / "INCAR", second)
    run_vasp(second, start=relaxed(ase.io.read(second / "POSCAR"))[2], writer=vasprun)
    store.ingest_runs(second)
    assert rows(store, RESULTS) == [(2, 2, None)]


def test_only_the_newest_structure_of_a_start_is_written(guessed):
    assert "1 structure gave way" in str(guessed.export_runs("runs", "gpaw", where="adsorbate = 'O'"))
    assert list(folders()) == ["2", "H2", "H2O", "slab"]


def test_an_export_names_structures_that_may_waste_a_run(store):
    broken = slab("OH")
    broken.positions[-1] += (0, 0, 3)
    store.ingest_pairs([slab("O"), slab("OH")], [relaxed(slab("O"))[-1], broken], method="EMT")
    assert "1 structure failed a check" in str(export(store, out="broken", where="flagged"))
    store.generate()
    assert "newer bridge" not in str(export(store, out="current", where="stage = 'generated'"))
    store.train_bridge("mine", parent="shipped", epochs=1, validation=0)
    store.generate("mine")
    assert "newer bridge" not in str(export(store, out="newest", where="stage = 'generated'"))
    assert "2 structures were since" in str(export(store, out="older", where="model LIKE 'shipped%'"))


def test_what_is_missing_is_listed_until_it_arrives(guessed, cli):
    export(guessed)
    runs = folders()
    ends = {name: run_vasp(runs[name]) for name in ("2", "H2")}
    run_vasp(runs["slab"], slice(2), converged=False, NSW=2)
    output = cli("ingest", "runs", "runs", status=1).stdout
    assert "gas-H2O: it has no output yet" in output
    assert f"H2O gas has no energy under {VASP}" in output

    ends["H2O"] = run_vasp(runs["H2O"])
    assert "its clean slab" in cli("ingest", "runs", "runs").stdout
    assert (energies(guessed), scalar(guessed, "SELECT count(*) FROM failures")) == ([], 1)
    export(guessed, out="rest", where="structure_id IN (SELECT structure_id FROM failures)")
    assert list(folders("rest")) == ["slab"]

    ends["slab"] = run_vasp(folders("rest")["slab"], start=relaxed(ase.io.read(runs["slab"] / "POSCAR"))[1])
    cli("ingest", "runs", "rest")
    assert energies(guessed) == [pytest.approx(oxygen_energy(ends), abs=1e-5)]
    assert rows(guessed, "SELECT * FROM failures") == []
    assert rows(guessed, "SELECT state FROM runs WHERE superseded ORDER BY 1") == [("unconverged",), ("unfinished",)]


def test_runs_that_fell_short_stay_with_their_structure_and_train_nothing(guessed):
    export(guessed)
    folder = folders()["2"]
    for changes in ({"NSW": 0, "IBRION": -1}, {"cycles": 200}):
        run_vasp(folder, slice(1), converged=False, **changes)
        guessed.ingest_runs(folder)
    (folder / "OUTCAR").write_text("")
    guessed.ingest_runs(folder)
    assert rows(guessed, "SELECT state, start_id FROM runs") == [("single point", 2), ("failed", 2), ("failed", 2)]
    assert {pair.role for pair in load_pairs(guessed._database(), None) if pair.method == VASP} == {"left out"}


def test_other_k_points_get_their_own_clean_slab_and_share_the_gases(guessed):
    for out, k_length in (("fine", 30), ("coarse", 15)):
        export(guessed, out=out, k_length=k_length)
        ends = {name: run_vasp(path) for name, path in folders(out).items()}
        guessed.ingest_runs(out)
    assert energies(guessed) == energies(guessed, f"{VASP} #2") == [pytest.approx(oxygen_energy(ends), abs=1e-5)]


def test_another_pseudopotential_of_the_adsorbate_shares_the_clean_slab(guessed):
    for out, oxygen in (("usual", "O"), ("soft", "O_s")):
        export(guessed, out=out, pseudopotentials={"O": oxygen})
        ends = {name: run_vasp(path) for name, path in folders(out).items()}
        guessed.ingest_runs(out)
    assert energies(guessed) == energies(guessed, f"{VASP} #2") == [pytest.approx(oxygen_energy(ends), abs=1e-5)]
    assert not guessed.ingest_runs("usual", "soft").added.total()


def test_gases_that_come_later_and_alone_reach_every_method(guessed):
    for out, k_length in (("fine", 30), ("coarse", 15)):
        export(guessed, out=out, k_length=k_length)
        ends = {name: run_vasp(folders(out)[name]) for name in ("2", "slab")}
        guessed.ingest_runs(out)
    ends |= {gas: run_vasp(folders("coarse")[gas]) for gas in ("H2", "H2O")}
    guessed.ingest_runs("coarse/gas-H2", "coarse/gas-H2O")
    assert energies(guessed) == energies(guessed, f"{VASP} #2") == [pytest.approx(oxygen_energy(ends), abs=1e-5)]


def test_a_cluster_gets_a_box_and_a_left_handed_cell_is_turned_round(store):
    left = slab("O")
    left.cell[:2] = left.cell[1::-1].copy()
    starts = [Icosahedron("Au", 2), left]
    store.ingest_structures(starts, stage="initial")
    store.export_runs("runs", "vasp")
    for path in folders().values():
        assert np.linalg.det(run_vasp(path).cell) > 1
    assert not store.ingest_runs("runs").failed
    for start, end in zip(starts, store.structures(where="parent_id IN (1, 2)"), strict=True):
        assert (end.cell.tolist(), end.pbc.tolist()) == (start.cell.tolist(), start.pbc.tolist())
        assert 0.01 < np.abs(end.positions - start.positions).max() < 1
    assert len(energies(store)) == 1


def test_the_round_trip_with_real_gpaw(store, cli):
    python = ROOT / ".gpaw" / "bin" / "python"
    if not python.exists():
        pytest.skip("needs GPAW: run scripts/install_gpaw.sh")

    def run(folder):
        environment = {"PATH": f"{python.parent}{os.pathsep}{os.defpath}", "OMP_NUM_THREADS": "1"}
        subprocess.run([python, "run.py"], cwd=folder, env=environment, check=True, timeout=300)
        return ase.io.read(folder / "relax.traj")

    start = fcc111("Al", (1, 1, 2), vacuum=4.5)
    add_adsorbate(start, "H", 1.1, "fcc")
    start.set_constraint(FixAtoms([0]))
    store.ingest_structures(start, stage="initial")
    store.generate()
    cheap = ("--cutoff", 150, "--k-length", 6, "--fmax", 0.1, "--set", 'convergence={"energy": 1e-3, "density": 1e-3}')
    cli("export", "runs", "--for", "gpaw", "--where", "flagged", *cheap)
    assert list(folders()) == ["2", "H2", "slab"]

    settings = folders()["2"] / "settings.json"
    whole = settings.read_text()
    settings.write_text(json.dumps(json.loads(whole) | {"max_steps": 1}))
    run(folders()["2"])
    cli("ingest", "runs", "runs", status=1)
    assert rows(store, "SELECT state, steps FROM runs") == [("unconverged", 2), ("unfinished", 0), ("unfinished", 0)]

    settings.write_text(whole)
    ends = {name: run(path) for name, path in folders().items()}
    cli("ingest", "runs", shutil.make_archive("done", "gztar", "runs"))
    assert rows(store, "SELECT state, model FROM runs WHERE NOT superseded") == [("converged", "GPAW RPBE 150 eV")] * 3
    assert rows(store, RESULTS) == [(2, 1, "unrelaxed"), (2, 1, None)]
    energy = {name: atoms.get_potential_energy() for name, atoms in ends.items()}
    assert energies(store, "GPAW RPBE 150 eV") == [pytest.approx(energy["2"] - energy["slab"] - energy["H2"] / 2)]
    (pair,) = (pair for pair in load_pairs(store._database(), None) if pair.role == "training" and pair.adsorbate)
    assert pair.start.positions.tolist() == start.positions.tolist()
    assert find_mic(pair.end.positions - ends["2"].positions, start.cell)[1].max() < 1e-9

    # With another cutoff, the gas is converged where it stands.
    cli(
        "export",
        "runs",
        "--for",
        "gpaw",
        "--where",
        "structure_id = 2",
        *cheap,
        "--cutoff",
        155,
        "--fmax",
        1,
        "--force",
    )
    run(folders()["H2"])
    store.ingest_runs(folders()["H2"])
    assert rows(store, "SELECT state FROM runs WHERE model = 'GPAW RPBE 155 eV'") == [("converged",)]
