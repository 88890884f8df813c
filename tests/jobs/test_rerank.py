import json

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator
from ase.cluster import Icosahedron, Octahedron
from ase.constraints import FixAtoms
from scipy.stats import spearmanr

from storehouse import InputError
from tests.helpers import disguised, rows, scalar, slab, table_sizes
from tests.jobs import cluster_models

MODELS = "ase:tests.jobs.cluster_models:"


@pytest.fixture
def searched(store):
    store.evolve("Au9", "gupta", max_force_calls=1500)
    return store


def test_single_points_equal_the_calculators_and_the_correlation_is_spearmans(searched):
    result = searched.rerank("Au9", "emt")
    table = result.table.to_pydict()
    atoms = {each.info["storehouse_id"]: each for each in searched.structures()}
    assert table["new_energy"] == pytest.approx([EMT().get_potential_energy(atoms[i]) for i in table["structure_id"]])
    assert table["new_rank"] == list(range(1, len(atoms) + 1))
    assert result.correlation == pytest.approx(spearmanr(table["old_energy"], table["new_energy"]).statistic)


@pytest.mark.parametrize("relax", [False, True])
def test_a_second_rerank_makes_no_force_calls(searched, relax):
    cluster_models.CALLS.clear()
    top = searched.rerank("Au9", MODELS + "Counted", relax=relax, top=3)
    rest = searched.rerank("Au9", MODELS + "Counted", relax=relax)
    assert top.force_calls + rest.force_calls == cluster_models.CALLS["emt"] > 0
    assert top.left_out == rest.table.num_rows - 3 == rest.report.added.total() - rest.report.added["minima"]
    before = table_sizes(searched.location)
    cluster_models.CALLS.clear()
    again = searched.rerank("Au9", MODELS + "Counted", relax=relax)
    assert cluster_models.CALLS["emt"] == 0
    assert again.table == rest.table
    assert table_sizes(searched.location) == before


def test_relaxing_tells_survivors_from_merged_and_changed_minima(searched):
    searched.rerank("Au9", MODELS + "soft")
    table = searched.rerank("Au9", MODELS + "soft", relax=True).table.to_pylist()
    assert {"survived", "merged"} <= {row["fate"] for row in table}
    assert all((row["ended_in"] is None) == (row["fate"] == "survived") for row in table)
    ranked = rows(searched, "SELECT minimum_id, relaxed FROM ranked_minima WHERE model != 'gupta'")
    assert sorted(ranked) == sorted({(row["ended_in"] or row["minimum_id"], True) for row in table})


def test_a_minimum_that_collapses_loses_its_rank(searched):
    table = searched.rerank("Au9", MODELS + "collapsing", relax=True, top=2).table
    assert table["fate"].to_pylist() == ["collision"] * 2
    assert rows(searched, "SELECT DISTINCT model FROM ranked_minima") == [("gupta",)]


def test_one_shape_is_one_minimum_whoever_brings_it(store):
    boxed = Icosahedron("Au", 2)
    boxed.center(vacuum=6)
    boxed.pbc = True
    store.ingest_clusters(disguised(boxed, 1)[0], Octahedron("Au", 3, 1))
    store.evolve("Au13", "gupta", max_force_calls=400)
    store.evolve("Au13", "emt", max_force_calls=200, fresh=True)
    assert rows(store, "SELECT minimum_id FROM ranked_minima WHERE rank = 1") == [(1,), (1,)]
    fates = {row["minimum_id"]: row["fate"] for row in store.rerank("Au13", "emt", relax=True).table.to_pylist()}
    assert fates[1] == "already relaxed"


def test_ingested_clusters_rank_under_their_method_and_bad_ones_are_set_apart(store, cli):
    ico, cubo, split, crushed = Icosahedron("Au", 2), Octahedron("Au", 3, 1), Icosahedron("Au", 2), Icosahedron("Au", 2)
    split.positions[3] += 9
    crushed.positions[3] = crushed.positions[4] + 0.3
    for atoms, energy in ((ico, -30.0), (cubo, -31.0), (split, -99.0), (crushed, -999.0)):
        atoms.calc, atoms.info = SinglePointCalculator(atoms, energy=energy), {}
    ase.io.write("own.extxyz", [ico, cubo, split, crushed, slab(), Atoms("Au")])
    output = cli("ingest", "clusters", "own.extxyz", "--method", "PBE", status=1).stdout
    assert all(
        words in output for words in ("4 clusters", "1 fragmented", "1 collision", "frame 4: It is no cluster", "not 1")
    )
    assert rows(store, "SELECT model, energy FROM ranked_minima") == [("PBE", -31.0), ("PBE", -30.0)]
    assert not store.ingest_clusters("own.extxyz", method="PBE").added.total()
    table = json.loads(cli("rerank", "Au13", "--model", "gupta", "--relax", "--format", "json").stdout)
    assert {row["old_energy"]: row["fate"] for row in table} == {-31.0: "merged", -30.0: "survived"}


def test_single_points_and_relaxed_structures_are_ranked_apart(searched):
    before = searched.rerank("Au9", MODELS + "soft").table
    relaxed = searched.rerank("Au9", MODELS + "soft", relax=True, top=2).table
    assert max(relaxed["new_rank"].to_pylist()) <= 2
    assert searched.rerank("Au9", MODELS + "soft").table == before


def test_ingested_copies_join_their_minimum_but_distorted_isomers_do_not(store):
    store.evolve("Au13", "gupta", stop_at=-42.55)
    exact, rough, stretched = (Icosahedron("Au", 2) for _ in range(3))
    rough.rattle(0.12, seed=2)
    assert store.ingest_clusters(rough, exact).added["minima"] == 0
    stretched.positions[:, 2] *= 1.08
    for atoms, energy in ((exact, -30.0), (stretched, -30.4)):
        atoms.calc = SinglePointCalculator(atoms, energy=energy)
    store.ingest_clusters(exact, stretched, method="PBE")
    assert rows(store, "SELECT energy FROM ranked_minima WHERE model = 'PBE'") == [(-30.4,), (-30.0,)]


def test_a_short_chromium_bond_is_sound_and_an_ion_is_refused(store):
    report = store.ingest_clusters([Atoms("Cr2", [(0, 0, 0), (0, 0, 1.68)], info={"charge": q}) for q in (0, -1)])
    assert (report.added["minima"], report.flagged) == (1, {})
    assert "charged" in str(report)


def test_a_floor_flags_a_hole_that_is_already_stored(searched):
    first, second = (e for (e,) in rows(searched, "SELECT energy FROM ranked_minima WHERE rank <= 2"))
    searched.rerank("Au9", "gupta", energy_floor=(first + second) / 2)
    assert scalar(searched, "SELECT energy FROM ranked_minima WHERE rank = 1") == second


def test_fixed_atoms_stay_and_a_saddle_does_not_survive(store):
    held = Icosahedron("Cu", 2)
    held.set_constraint(FixAtoms([1, 2]))
    store.ingest_clusters(held, Atoms("Cu4", [(0, 0, 0), (2.3, 0, 0), (0, 2.3, 0), (2.3, 2.3, 0)]))
    assert store.rerank("Cu13", "gupta", relax=True).table["fate"].to_pylist() == ["constrained"]
    (relaxed,) = store.structures(where="model = 'gupta'")
    assert np.array_equal(relaxed.positions[1:3], held.positions[1:3])
    assert store.rerank("Cu4", "gupta", relax=True).table["fate"].to_pylist() == ["changed"]


def test_the_reference_clusters_ingest(store, reference):
    report = store.ingest_clusters(*sorted((reference / "clusters").glob("*xyz")))
    assert (report.added["clusters"], report.failed, report.flagged) == (66, {}, {})
    store.rerank("LJ75", "lj")
    assert scalar(store, "SELECT energy FROM ranked_minima WHERE model = 'lj'") == pytest.approx(-397.492331)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"system": "Au10"}, "no minima of Au10. It has Au9"),
        ({"top": 0}, "from 1 up"),
        ({"old": "PBE"}, "These have: gupta"),
    ],
)
def test_bad_requests_name_their_cause(searched, options, cause):
    with pytest.raises(InputError, match=cause):
        searched.rerank(**{"system": "Au9", "model": "emt"} | options)
