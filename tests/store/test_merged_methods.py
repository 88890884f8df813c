"""When two stores' DFT methods become one."""

from pathlib import Path

import pytest
from ase.build import molecule
from ase.calculators.singlepoint import SinglePointCalculator

from benchmarks.kills import contents
from storehouse import InputError, Store
from tests.helpers import rows, scalar, slab
from tests.sources.dft_output import outcar, relaxation

OVER_SLAB = "SELECT model, adsorbate, energy_over_slab FROM relative_energies ORDER BY ALL"


def add(store, adsorbate, energy, method="RPBE"):
    atoms = molecule("H2", vacuum=6) if adsorbate == "H2" else slab(adsorbate)
    atoms.calc = SinglePointCalculator(atoms, energy=energy)
    store.ingest_structures(atoms, stage="relaxed", method=method)


def add_run(store, adsorbate, method="RPBE", **settings):
    Path(adsorbate).mkdir(exist_ok=True)
    (Path(adsorbate) / "OUTCAR").write_text(outcar(relaxation(adsorbate), **settings))
    store.ingest_runs(adsorbate, method=method)


def methods(store):
    return [name for (name,) in rows(store, "SELECT name FROM models WHERE kind = 'method' ORDER BY name")]


@pytest.fixture
def other(store, new_store):
    """This store has a clean slab, the other O on it, and both the same gas."""
    other = new_store()
    for each, adsorbate, energy in ((store, None, -50.0), (other, "O", -950.0)):
        add(each, "H2", -7.0)
        add(each, adsorbate, energy)
    return other


def test_a_typed_name_alone_joins_nothing_until_the_user_says_so_once(store, other, cli):
    before, command = contents(store), ("merge", other.location, "--db", store.location)
    said = cli(*command, status=1).stderr
    assert "--same-method RPBE" in said and "--rename-method RPBE NEW_NAME" in said
    assert contents(store) == before

    cli(*command, "--same-method", "RPBE")
    add(other, "H", -54.0)
    cli(*command)
    other.merge(store)
    for each in (store, other):
        assert rows(each, OVER_SLAB) == [("RPBE", "H", -4.0), ("RPBE", "O", -900.0)]


def test_a_renamed_method_stays_apart_with_all_its_results_and_finds_its_way_back(store, other, cli):
    before = contents(store)
    cli("merge", other.location, "--rename-method", "RPBE", "theirs", "--db", store.location)
    assert rows(store, OVER_SLAB) == [("theirs", "O", None)]
    assert rows(store, "SELECT model FROM energies WHERE formula = 'H2' ORDER BY 1") == [("RPBE",), ("theirs",)]
    add(other, None, -945.0)
    store.merge(other)
    assert rows(store, OVER_SLAB) == [("theirs", "O", -5.0)]

    assert other.merge(store, rename_methods={"RPBE": "ours"}).added["energies"] == 2
    assert (methods(other), rows(other, OVER_SLAB)) == (["RPBE", "ours"], [("RPBE", "O", -5.0)])
    assert not store.merge(other).added

    for (job,) in rows(store, "SELECT job_id FROM jobs WHERE kind = 'merge' AND merged_by IS NULL ORDER BY 1 DESC"):
        store.remove(job, confirm=True)
    assert contents(store) == before
    with pytest.raises(InputError, match="Nothing was merged"):
        store.merge(other)


def test_a_renamed_method_is_scored_and_extended_under_its_new_name(store, other):
    add(other, "H", -949.0)
    add(other, None, -945.0)
    other.score("RPBE")
    store.merge(other, rename_methods={"RPBE": "theirs"})
    tasks = scalar(store, "SELECT count(*) FROM raw.tasks")
    add(store, "OH", -960.0, "theirs")
    store.score("theirs")
    assert rows(store, "SELECT model, adsorbate, energy FROM adsorption_energies") == [("theirs", "H", -0.5)]
    assert scalar(store, "SELECT count(*) FROM raw.tasks") == tasks
    assert rows(store, "SELECT DISTINCT model FROM jobs WHERE kind = 'score'") == [("theirs",)]


def test_a_renamed_method_that_both_stores_score_has_each_energy_once(store, other):
    add(other, "H", -949.0)
    add(other, None, -945.0)
    store.merge(other, rename_methods={"RPBE": "theirs"})
    store.score("theirs")
    other.score("RPBE")
    store.merge(other)
    other.merge(store, rename_methods={"RPBE": "ours"})
    for each in (store, other):
        assert rows(each, "SELECT adsorbate, energy FROM adsorption_energies") == [("H", -0.5)]


def test_copies_of_one_store_share_their_methods(store):
    add(store, None, -50.0)
    copy = Store(store.backup("copy.db"), progress=False)
    add(store, "H", -54.0)
    add(copy, "O", -55.0)
    store.merge(copy)
    assert rows(store, OVER_SLAB) == [("RPBE", "H", -4.0), ("RPBE", "O", -5.0)]


def test_a_method_joins_one_that_holds_all_its_results(store, other):
    add(other, None, -50.0)
    store.merge(other)
    assert rows(store, OVER_SLAB) == [("RPBE", "O", -900.0)]


def test_tables_of_energies_are_judged_too(store, new_store):
    other = new_store()
    for each, metal in ((store, "Pt"), (other, "Pd")):
        Path("table.csv").write_text(f"slab,adsorbate,energy\n{metal},O,1.5\n")
        each.ingest_energies("table.csv", method="my DFT")
    with pytest.raises(InputError, match="--same-method 'my DFT'"):
        store.merge(other)


@pytest.mark.parametrize("method", ["RPBE", None])
@pytest.mark.parametrize(
    ("settings", "difference"), [({}, None), ({"potcars": {"Pt": "Pt_pv"}}, "pseudopotential of Pt")]
)
def test_settings_that_the_files_gave_decide(store, new_store, method, settings, difference):
    other = new_store()
    add_run(store, "O", method)
    add_run(other, "H", method, **settings)
    (name,), before = methods(store), contents(store)
    if difference:
        with pytest.raises(InputError, match=f"for {difference} here.*--rename-method"):
            store.merge(other, same_methods=name)
    job = store.merge(other, rename_methods={name: "theirs"} if difference else None).job_id
    assert methods(store) == [name] + ["theirs"] * bool(difference)
    store.remove(job, confirm=True)
    assert contents(store) == before


def test_another_cutoff_or_unknown_settings_are_named(store, new_store):
    harder, unknown = new_store(), new_store()
    add_run(store, "O")
    add_run(harder, "H", ENCUT=520.0)
    add(unknown, "H", -54.0)
    with pytest.raises(InputError, match="400 eV for settings here, but VASP RPBE 520 eV in the other"):
        store.merge(harder)
    with pytest.raises(InputError, match="the files of the other did not give"):
        store.merge(unknown)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"same_methods": "PBE"}, "no method 'PBE'. It has: RPBE, second"),
        ({"rename_methods": {"PBE": "new"}}, "no method 'PBE'"),
        ({"rename_methods": {"RPBE": "emt"}}, "is kept for"),
        ({"rename_methods": {"RPBE": "second"}}, "would both be 'second'"),
        ({"rename_methods": {"RPBE": "RPBE"}}, "Both stores have"),
    ],
)
def test_wrong_words_about_methods_merge_nothing(store, other, options, message):
    add(other, "H", -1.0, "second")
    before = contents(store)
    with pytest.raises(InputError, match=message):
        store.merge(other, **options)
    assert contents(store) == before
