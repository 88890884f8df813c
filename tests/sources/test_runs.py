import gzip
import io
import pickle
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import ase.db
import ase.io
import numpy as np
import pytest
from ase.geometry import find_mic

from storehouse import Store
from storehouse.sources import packing
from tests.helpers import disguised, raw, rows, scalar, table_sizes
from tests.sources.dft_output import evaluated, outcar, pw_log, relaxation, vasprun


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        ase.io.write(path, content)
    return path


def unconstrained(steps):
    copies = [atoms.copy() for atoms in steps]
    for atoms in copies:
        atoms.set_constraint()
    return list(map(evaluated, copies))


def assert_alike(stored, expected, energy=1e-6, distance=2e-5):
    assert stored.get_chemical_symbols() == expected.get_chemical_symbols()
    assert find_mic(stored.positions - expected.positions, expected.cell)[1].max() < distance
    assert stored.get_potential_energy() == pytest.approx(expected.get_potential_energy(), abs=energy)
    assert stored.constraints[0].index.tolist() == list(range(8))


LAYOUTS = {
    "run/OUTCAR": outcar,
    "run/OUTCAR.gz": lambda steps: gzip.compress(outcar(steps).replace("\n", "\r\n").encode()),
    "run/vasprun.xml": vasprun,
    "renamed.txt": outcar,
    "RENAMED.XML": vasprun,
    "angstrom.pwo": pw_log,
    "slurm-1.out": lambda steps: pw_log(steps, unit="crystal", spin=True),
    "log": lambda steps: pw_log(steps, unit="bohr"),
    "alat.log": lambda steps: pw_log(steps, unit="alat"),
    "single_points.log": lambda steps: "".join(pw_log([atoms], relaxes=False) for atoms in steps),
    "restarted.log": lambda steps: (
        pw_log(steps[:2], "The maximum number of steps has been reached.\n") + pw_log(steps[2:])
    ),
    "relax.traj": list,
    "free.extxyz": unconstrained,
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_relaxation_gives_its_start_end_energy_and_fixed_atoms(store, name):
    steps = relaxation()
    assert not store.ingest_runs(write(name, LAYOUTS[name](steps))).failed
    start, end = store.structures()
    assert_alike(start, steps[0])
    assert_alike(end, steps[-1])
    assert rows(store, "SELECT state, steps, start_id, end_id, adsorbate, site, flags FROM runs") == [
        ("converged", len(steps), 1, 2, "O", "hollow|A_A_A|FCC", None)
    ]
    sizes = table_sizes(store.location)
    assert store.ingest_runs(".").known["converged runs"] == 1
    assert table_sizes(store.location) == sizes


def test_the_files_of_one_vasp_run_are_one_run(store):
    steps = relaxation()
    files = {
        "OUTCAR": outcar(steps),
        "vasprun.xml": vasprun(steps),
        "POSCAR": steps[0],
        "CONTCAR": "",
        "read_OUTCAR.py": "?",
        "WAVECAR": "?",
    }
    paths = [write(f"run/{name}", content) for name, content in files.items()]
    assert not store.ingest_runs(*paths).failed
    assert not store.ingest_runs("run").added.total()
    assert rows(store, "SELECT location[-11:], model FROM runs") == [("vasprun.xml", "VASP RPBE 400 eV")]


def test_a_single_point_takes_its_fixed_atoms_from_a_poscar_that_fits(store):
    end = relaxation()[-1]
    for folder, geometry in (("fits", end), ("other", disguised(end, 0)[0])):
        write(f"{folder}/POSCAR", geometry)
        store.ingest_runs(write(f"{folder}/OUTCAR", outcar([end], converged=False, NSW=0, IBRION=-1)))
    assert [len(atoms.constraints) for atoms in store.structures()] == [1, 0]


@pytest.mark.parametrize(
    ("name", "text", "rule"),
    [
        ("OUTCAR", lambda steps: outcar(steps, converged=False, NSW=3), "forces under 0.02 eV/Å within 3 steps"),
        ("vasprun.xml", lambda steps: vasprun(steps, NSW=3), "forces under 0.02 eV/Å within 3 steps"),
        ("a.pwo", lambda steps: pw_log(steps, "The maximum number of steps has been reached.\n"), "within 3 steps"),
    ],
)
def test_a_run_at_its_step_limit_is_stored_as_unconverged_with_its_rule(store, name, text, rule):
    steps = relaxation()[:3]
    assert not store.ingest_runs(write(name, text(steps))).failed
    assert rows(store, "SELECT state, reason, flags FROM runs") == [
        ("unconverged", "it hit its step limit", "unrelaxed")
    ]
    assert_alike(next(store.structures(stage="relaxed")), steps[-1])
    assert rule in str(store.why(2))
    assert "did not reach" in str(store.why(2))


@pytest.mark.parametrize(("name", "writer"), [("OUTCAR", outcar), ("vasprun.xml", vasprun), ("a.pwo", pw_log)])
def test_output_that_is_cut_anywhere_is_listed_and_keeps_only_whole_steps(store, name, writer):
    steps = relaxation()
    text = writer(steps)
    cuts = np.random.default_rng(0).integers(0, len(text) * 0.8, 40)
    for cut in cuts:
        write(f"runs/{cut}/{name}", text[:cut])
    assert store.ingest_runs("runs").failed.total() == len(set(cuts))
    assert {state for (state,) in rows(store, "SELECT state FROM runs")} == {"unfinished", "failed"}
    stored = list(store.structures())
    for count, end_id, flags in rows(store, "SELECT steps, end_id, flags FROM runs WHERE end_id IS NOT NULL"):
        end = stored[end_id - 1]
        assert np.abs(end.positions - steps[count - 1].positions).max() < 2e-5
        assert end.get_potential_energy() == pytest.approx(steps[count - 1].get_potential_energy(), abs=1e-6)
        assert flags == "unrelaxed"


def test_a_run_that_finishes_later_supersedes_its_unfinished_self(store):
    text = outcar(relaxation())
    for part in (text[: len(text) // 2], text):
        store.ingest_runs(write("OUTCAR", part))
    assert rows(store, "SELECT state, start_id, superseded FROM runs") == [
        ("unfinished", 1, True),
        ("converged", 1, False),
    ]


def test_failed_runs_are_listed_beside_the_good_ones(store, cli):
    steps = relaxation()
    header = pw_log(steps).partition("!")[0]
    not_a_number = steps[0].copy()
    not_a_number.positions[0, 0] = np.nan
    files = {
        "good/OUTCAR": outcar(steps),
        "empty/OUTCAR": "",
        "wrong/OUTCAR": "a shopping list",
        "scf/OUTCAR": outcar(steps[:2], converged=False, cycles=60),
        "early/OUTCAR": outcar(steps).partition("-----")[0],
        "early/POSCAR": relaxation("H")[0],
        "scf.pwo": header + "     convergence NOT achieved after 100 iterations: stopping\n   JOB DONE.\n",
        "crash.pwo": header + "     Error in routine cdiaghg (12):\n     S matrix not positive definite\n",
        "nan.traj": [not_a_number],
        "packed.pwo.gz": gzip.compress(pw_log(steps).encode())[:-30],
        "md/OUTCAR": outcar(steps, converged=False, IBRION=0),
        "uphill.traj": list(steps[::-1]),
    }
    for name, content in files.items():
        write(f"runs/{name}", content)
    output = cli("ingest", "runs", "runs", "missing", status=1).stdout
    listed = {
        place.partition("/runs/")[2]: rest for place, *rest in rows(store, "SELECT location, state, reason FROM runs")
    }
    expected = {
        "empty/OUTCAR": "it is empty",
        "wrong/OUTCAR": "VASP's version",
        "scf/OUTCAR": "electronic steps",
        "early/OUTCAR": "cut off before its first energy",
        "scf.pwo": "electronic steps",
        "crash.pwo": "cdiaghg: S matrix",
        "nan.traj": "NaN",
        "packed.pwo.gz": "end-of-stream",
    }
    for name, phrase in expected.items():
        assert listed[name][0] == "failed"
        assert phrase in listed[name][1]
        assert f"runs/{name}" in output
    assert [listed[name][0] for name in ("good/OUTCAR", "md/OUTCAR", "uphill.traj")] == ["converged", "other", "other"]
    assert "missing does not exist" in output
    assert scalar(store, "SELECT adsorbate FROM runs WHERE location LIKE '%early%'") == "H"
    assert scalar(store, "SELECT count(*) FROM structures WHERE stage = 'relaxed' AND NOT flagged") == 1


def study():
    """O on Pt with its clean slab and gases."""
    runs = {"O": relaxation(), "clean": relaxation(None), **{gas: relaxation(gas, metal=None) for gas in ("H2", "H2O")}}
    energy = {name: steps[-1].get_potential_energy() for name, steps in runs.items()}
    return runs, energy["O"] - energy["clean"] - energy["H2O"] + energy["H2"]


def test_runs_with_the_same_settings_give_an_adsorption_energy(store):
    runs, expected = study()
    for name, steps in runs.items():
        # Gases are customarily run without spin, whatever the slab.
        write(f"study/{name}/OUTCAR", outcar(steps, ISPIN=1 if name.startswith("H2") else 2))
    store.ingest_runs("study")
    store.score("VASP RPBE 400 eV")
    assert scalar(store, "SELECT energy FROM adsorption_energies") == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("change", "method"),
    [
        ({"ENCUT": 450.0}, "VASP RPBE 450 eV"),
        ({"GGA": "--"}, "VASP PBE 400 eV"),
        ({"IVDW": 12}, "VASP RPBE-D3(BJ) 400 eV"),
        ({"GGA": "BF", "LUSE_VDW": "T"}, "VASP BEEF-vdW 400 eV"),
        ({"METAGGA": "SCAN"}, "VASP SCAN 400 eV"),
        ({"ISPIN": 2}, "VASP RPBE 400 eV #2"),
        ({"potcars": {"Pt": "Pt_pv"}}, "VASP RPBE 400 eV #2"),
        ({"LDAU": "T", "LDAUU": "3.0"}, "VASP RPBE 400 eV #2"),
    ],
)
@pytest.mark.parametrize(("name", "writer"), [("OUTCAR", outcar), ("vasprun.xml", vasprun)])
def test_runs_with_other_settings_never_meet(store, name, writer, change, method):
    store.ingest_runs(write("O/OUTCAR", outcar(relaxation())))
    store.ingest_runs(write(f"clean/{name}", writer(relaxation(None), **change)))
    assert rows(store, "SELECT model FROM runs") == [("VASP RPBE 400 eV",), (method,)]
    assert scalar(store, "SELECT energy_over_slab FROM relative_energies") is None


def test_a_named_method_joins_runs_and_says_where_they_differ(store):
    write("O.pwo", pw_log(relaxation()))
    write("clean.pwo", pw_log(relaxation(None), spin=True))
    assert "differs from earlier ones of mine in its spin of Pt" in str(store.ingest_runs(".", method="mine"))
    assert scalar(store, "SELECT against_platinum FROM relative_energies") == 0


def test_the_clean_slab_is_found_from_the_atoms_and_needs_the_same_fixed_ones(store):
    ends = {(ads, metal): relaxation(ads, metal=metal)[-1] for ads in ("O", None) for metal in ("Pt", "Au", "Pd")}
    energy = {key: atoms.get_potential_energy() for key, atoms in ends.items()}
    ends[None, "Au"] = evaluated(disguised(ends[None, "Au"], 1)[0])
    (ends[None, "Pd"],) = unconstrained([ends[None, "Pd"]])
    with ase.db.connect("all.db") as database:
        for atoms in ends.values():
            database.write(atoms, name="misleading")
    store.ingest_runs("all.db")
    gold = energy["O", "Au"] - energy[None, "Au"] - energy["O", "Pt"] + energy[None, "Pt"]
    assert rows(store, "SELECT alloy, against_platinum FROM relative_energies") == [
        ("Pt", 0),
        ("Au", pytest.approx(gold)),
        ("Pd", None),
    ]


def test_two_calculators_in_one_database_never_meet(store):
    with ase.db.connect("all.db") as database:
        for name, adsorbate in (("emt", None), ("gpaw", "O")):
            atoms = evaluated(relaxation(adsorbate)[-1])
            atoms.calc.name = name
            database.write(atoms)
    store.ingest_runs("all.db")
    assert rows(store, "SELECT model[:4], energy_over_slab FROM relative_energies") == [("gpaw", None)]


def test_one_file_may_hold_many_relaxations_or_many_results(store):
    runs = [relaxation("O", site) for site in ("fcc", "hcp", "ontop")]
    store.ingest_runs(write("paths.extxyz", [atoms for steps in runs for atoms in steps]))
    assert rows(store, "SELECT state, steps FROM runs") == [("converged", len(steps)) for steps in runs]
    assert store.ingest_runs(write("ends.traj", [steps[-1] for steps in runs])).added["single points"] == 3


def tar(name, files, mode="w:gz"):
    with tarfile.open(name, mode) as archive:
        for member, content in files.items():
            info = tarfile.TarInfo(member)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return Path(name)


@pytest.fixture
def packed():
    """Files in an order that keeps no folder together, with names that say nothing."""
    end = relaxation("H")[-1]
    ase.db.connect("rows.db").write(relaxation("C")[-1])
    files = {
        "a/OUTCAR": outcar([end], converged=False, NSW=0).encode(),
        "logs/._1.log": b"\0Program PWSCF",
        "logs/1.log": pw_log(relaxation()).encode(),
        "../2.log.gz": gzip.compress(pw_log(relaxation(None)).encode()),
        "rows.db": Path("rows.db").read_bytes(),
        "n.traj": write("n.traj", list(relaxation("N"))).read_bytes(),
        "a/POSCAR": write("POSCAR", end).read_bytes(),
        "notes.txt": b"hello",
    }
    return files


@pytest.mark.parametrize("name", ["runs.tar.gz", "runs.tgz", "runs.tar.xz", "runs.tar", "runs.zip", "nested.zip"])
def test_archives_are_read_without_unpacking(store, packed, name, monkeypatch, tmp_path):
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            inner = {"in.tgz": tar("in.tgz", packed).read_bytes()} if "nested" in name else packed
            for member, content in inner.items():
                archive.writestr(member, content)
    else:
        tar(name, packed, {"z": "w:xz" if "xz" in name else "w:gz", "r": "w"}[name[-1]])
    before = {*tmp_path.parent.glob("*"), *tmp_path.rglob("*"), store.location}
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert not store.ingest_runs(name).failed
    assert {*tmp_path.parent.glob("*"), *tmp_path.rglob("*")} == before
    assert sorted(rows(store, "SELECT formula, state FROM runs")) == [
        ("CPt12", "single point"),
        ("HPt12", "single point"),
        ("NPt12", "converged"),
        ("OPt12", "converged"),
        ("Pt12", "converged"),
    ]
    assert all(atoms.constraints for atoms in store.structures())


def test_an_archive_that_is_cut_short_keeps_what_came_before(store, packed):
    noise = np.random.default_rng(0).bytes(10**6)
    write("cut.tar.gz", tar("whole.tar.gz", packed | {"WAVECAR": noise}).read_bytes()[:-500_000])
    assert "cut.tar.gz cannot be read as an archive" in str(store.ingest_runs("cut.tar.gz"))
    assert scalar(store, "SELECT count(*) FROM runs") == 5


def test_a_member_past_the_limit_is_refused_and_the_others_are_stored(store, monkeypatch):
    log = pw_log(relaxation()).encode()
    monkeypatch.setattr(packing, "LARGEST_UNPACKED", len(log))
    files = {"big.log": log * 9, "big.log.gz": gzip.compress(log * 9), "small.log": log}
    report = store.ingest_runs(tar("runs.tar.gz", files))
    assert (report.added["converged runs"], report.failed.total()) == (1, 2)
    assert "more than the limit" in str(report)


def test_files_and_folders_without_runs_are_named(store):
    write("inputs/POSCAR", relaxation()[0])
    write("start.xyz", relaxation()[0].copy())
    Path("inputs/loop").symlink_to(".")
    assert "inputs: no DFT output" in str(store.ingest_runs("inputs"))
    assert "start.xyz: it is no DFT output" in str(store.ingest_runs("start.xyz"))


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("touched").absolute(),)


@pytest.mark.parametrize("name", ["old.traj", "atoms.pckl", "atoms.py"])
def test_nothing_is_unpickled_or_run(store, name):
    content = {".traj": b"PickleTrajectory" + pickle.dumps(Touches()), ".py": b"open('touched', 'w')"}
    write(name, content.get(Path(name).suffix, pickle.dumps(Touches())))
    assert store.ingest_runs(name).failed
    assert store.ingest_structures(name, stage="relaxed").failed
    assert not Path("touched").exists()


@pytest.fixture
def publication():
    runs, _ = study()
    facet, both = "Mine2024/QE/RPBE/Pt_fcc/111", relaxation("H")[-1].copy()
    both.append("H")
    both.positions[-1] = both.positions[-2] + both.cell[0] / 2
    raised = runs["O"][-1].copy()
    raised.positions[-1, 2] += 0.3
    files = {
        "Mine2024/publication.txt": "title: A title\nauthors: [A, B]\nyear: 2024\nemail: a@example.org\n",
        "Mine2024/energy_corrections.txt": "H2Ogas: 0.25\n",
        "Mine2024/QE/RPBE/gas/1.traj": runs["H2"][-1],
        "Mine2024/QE/RPBE/gas/2.json": runs["H2O"][-1],
        f"{facet}/slab.traj": runs["clean"][-1],
        f"{facet}/H2Ogas_-1H2gas_star__Ostar@fcc/relax.traj": list(runs["O"]),
        f"{facet}/H2Ogas_-1H2gas_star__Ostar@fcc/TS.traj": evaluated(raised),
        f"{facet}/0.5H2gas_star__Hstar@hollow_fcc/end.traj": relaxation("H")[-1],
        f"{facet}/H2gas_2star__2Hstar/end.traj": evaluated(both),
        f"{facet}/Ostar@fcc__Ostar@hcp/neb.traj": [runs["O"][-1], evaluated(raised), relaxation("O", "hcp")[-1]],
        f"{facet}/0.5N2gas_star__Nstar/end.traj": relaxation("N")[-1],
        f"{facet}/H2gas_star__Cstar/end.traj": relaxation("C")[-1],
    }
    for name, content in files.items():
        write(name, content)
    return {name: ase.io.read(name).get_potential_energy() for name in files if not name.endswith(".txt")}


@pytest.mark.parametrize("is_packed", [False, True])
def test_cathubs_folders_give_reactions(store, publication, is_packed):
    h2, water, clean, oxygen, raised, hydrogen, both, hcp, *_ = publication.values()
    given = shutil.make_archive("all", "gztar", base_dir="Mine2024") if is_packed else "."
    report = store.ingest_runs(given)
    reactions = "SELECT equation, published_site, energy, activation_energy FROM published_reactions WHERE recomputes"
    formed = oxygen - clean - (water + 0.25) + h2
    assert sorted(rows(store, reactions)) == [
        ("0.5H2(g) + * -> H*", "hollow_fcc", pytest.approx(hydrogen - clean - h2 / 2), None),
        ("H2(g) + 2* -> 2H*", None, pytest.approx(both - clean - h2), None),
        ("H2O(g) - H2(g) + * -> O*", "fcc", pytest.approx(formed), pytest.approx(formed + raised - oxygen)),
        ("O* -> O*", "hcp", pytest.approx(hcp - oxygen), pytest.approx(raised - oxygen)),
    ]
    assert set(report.failed) == {"no file holds N2gas", "its equation does not balance in C, H"}
    assert rows(store, "SELECT DISTINCT publication, model, citation FROM published_reactions") == [
        ("Mine2024", "Mine2024 QE RPBE", "A; B. A title. 2024.")
    ]
    starts = "SELECT adsorbate, origin FROM structures WHERE stage = 'initial' AND adsorbate IN ('O', 'H') ORDER BY 1"
    assert rows(store, starts) == [("H", "rebuilt"), ("O", "ingested")]
    assert scalar(store, "SELECT count(*) FROM structures WHERE adsorbate IN ('N', 'C') AND stage = 'relaxed'") == 2
    assert not store.ingest_runs(given).added.total()


def test_the_real_logs_match_their_pairs(store, reference):
    assert not store.ingest_runs(reference / "mamun" / "logs").failed
    starts, ends = (ase.io.read(reference / "mamun" / f"adsorbates_{s}.extxyz", ":") for s in ("initial", "relaxed"))
    found = rows(store, "SELECT start_id, end_id, model FROM runs")
    assert [model for *_, model in found] == ["Quantum ESPRESSO BEEF-vdW 500 eV"] * 3
    for start_id, end_id, _ in found:
        start, end = store.structures(where=f"structure_id IN ({start_id}, {end_id})")
        twin = np.argmin([abs(atoms.get_potential_energy() - end.get_potential_energy()) for atoms in ends])
        assert_alike(start, starts[twin], energy=0.005, distance=1e-4)
        assert_alike(end, ends[twin], energy=0.005, distance=1e-4)
    meshes = raw(store.location, "SELECT value FROM method_details WHERE subject LIKE 'k-point%'")
    assert meshes == [("6×6×1",)] * 3
    cobalt = reference / "mamun" / "logs" / "C_Co_angstrom.pwo.gz"
    assert store.ingest_pairs(cobalt, cobalt, method=found[0][2]).known["relaxed structures"] == 1


def test_the_real_outcar_and_vasprun_agree(store, reference):
    for name in ("OUTCAR.gz", "vasprun.xml"):
        store.ingest_runs(reference / "user_files" / "vasp" / name)
    described = rows(store, "SELECT state, steps, model, adsorbate, site, round(energy, 5) FROM runs")
    assert described[0] == described[1]
    assert described[0][:4] == ("converged", 71, "VASP RPBE 350 eV", "OH")
    held = ase.io.read(reference / "user_files" / "vasp" / "POSCAR").constraints[0].index.tolist()
    assert [atoms.constraints[0].index.tolist() for atoms in store.structures()] == [held] * 3  # one start, two ends


def test_the_real_alloys_find_their_clean_slabs_and_match_a_direct_calculation(store, reference):
    assert not store.ingest_runs(reference / "alloys", method="GPAW").failed
    over_slab = {}
    for path in (reference / "alloys").glob("*.db"):
        own = list(ase.db.connect(shutil.copy(path, "copy.db")).select())
        if path.name.startswith("pt111"):
            over_slab[path.stem.rpartition("_")[2]] = own[0].energy
            continue
        clean = {row.slabId: row.energy for row in own if row.ads == "N/A"}
        over_slab |= {(row.ads, row.energy): row.energy - clean[row.slabId] for row in own if row.ads != "N/A"}
    platinum = {name: over_slab.pop(name) - over_slab["slab"] for name in ("O", "OH")}
    del over_slab["slab"]
    found = rows(
        store,
        "SELECT r.adsorbate, e.energy, against_platinum FROM relative_energies AS r "
        "JOIN energies AS e USING (structure_id) WHERE r.alloy != 'Pt'",
    )
    assert {(name, total): value for name, total, value in found} == pytest.approx(
        {key: value - platinum[key[0]] for key, value in over_slab.items()}, abs=1e-9
    )


def test_the_real_paths_fall_into_their_relaxations(store, reference):
    store.ingest_runs(reference / "mamun" / "adsorbate_paths.extxyz.gz", method="QE")
    ends = ase.io.read(reference / "mamun" / "adsorbates_relaxed.extxyz", ":")
    assert rows(store, "SELECT steps, energy FROM runs") == [
        (atoms.info["step"] + 1, atoms.get_potential_energy()) for atoms in ends
    ]


def test_the_other_real_files_ingest(reference):
    files = [*reference.glob("mamun/*.extxyz"), *reference.glob("clusters/*xyz"), *reference.glob("sites/*xyz")]
    store = Store("all.db", progress=False)
    report = store.ingest_structures(*files, reference / "mamun" / "lattices.csv", stage="relaxed")
    assert not report.failed
    expected = sum(path.read_text().count("Properties=") or 1 for path in files) + 2035
    assert report.added["relaxed structures"] + report.known["relaxed structures"] == expected
    for name, count in (("reactions.csv", 40_283), ("site_energies.csv", 11_103)):
        report = store.ingest_energies(reference / "mamun" / name, method=name)
        assert (report.added["energies"] + report.known["energies"], report.failed) == (count, {})
