import numpy as np
import pytest
from ase.calculators.emt import EMT
from ase.constraints import FixCartesian

from storehouse.errors import InputError
from tests.helpers import raw, rows, scalar, slab

CURRENT = "SELECT stage FROM adsorption_energies WHERE model = '{}' AND NOT superseded ORDER BY start_id"


@pytest.fixture
def generated(store):
    store.ingest_structures([slab("O", site) for site in ("fcc", "hcp", "ontop")], stage="initial")
    store.generate()
    return store


def flag(store, structure_id):
    raw(store.location, f"INSERT INTO verdicts VALUES ({structure_id}, 'uncovered', 'for this test', 1)")


def test_it_relaxes_the_generated_structure_and_records_how(generated, cli):
    assert "3 structures relaxed by emt" in cli("refine", "--where", "adsorbate = 'O'", "--model", "emt").output
    found = rows(
        generated, "SELECT parent_stage, converged, rule, steps < force_calls, energy_drop > 0 FROM refinements"
    )
    assert found == [("generated", True, "forces under 0.05 eV/Å within 300 steps", True, True)] * 3
    start = next(generated.structures(stage="initial"))
    for atoms in generated.structures(stage="relaxed", where="kind = 'adsorbate'"):
        stored, atoms.calc = atoms.get_potential_energy(), EMT()
        assert stored == pytest.approx(atoms.get_potential_energy())
        assert np.linalg.norm(atoms.get_forces(), axis=1).max() < 0.05
        assert np.array_equal(atoms.positions[:8], start.positions[:8])


def test_a_second_run_makes_no_force_call_even_after_a_newer_bridge(generated, paired):
    generated.refine("emt", where="structure_id = (SELECT min(structure_id) FROM generated_structures)")
    paired.train_bridge("newer", parent="shipped", epochs=1)
    paired.generate("newer")
    again = generated.refine("emt", where="start_id IN (SELECT start_id FROM refinements)")
    assert not again.added["force calls"]
    assert again.known == {"structures relaxed by emt": 1}


def test_refined_results_take_over_within_their_own_model(generated):
    generated.score("emt")
    generated.score("sites")
    before = rows(generated, "SELECT structure_id, energy FROM adsorption_energies WHERE model = 'sites'")
    generated.refine("emt", where="structure_id = 1")
    assert sorted(rows(generated, CURRENT.format("emt"))) == [("generated",), ("generated",), ("relaxed",)]
    assert rows(generated, "SELECT structure_id, energy FROM adsorption_energies WHERE model = 'sites'") == before


def test_a_relaxation_at_its_step_limit_is_kept_as_unconverged_and_does_not_take_over(generated):
    generated.score("emt")
    report = generated.refine("emt", where="true", fmax=1e-6, max_steps=2)
    assert report.flagged["unrelaxed"] == 3
    assert set(rows(generated, "SELECT converged, force_calls, rule FROM refinements")) == {
        (False, 3, "forces under 1e-06 eV/Å within 2 steps")
    }
    assert rows(generated, CURRENT.format("emt")) == [("generated",)] * 3


def test_a_flagged_site_is_missing_until_it_is_refined(generated):
    generated.score("emt")
    ((doubted, start),) = rows(generated, "SELECT structure_id, start_id FROM best_sites")
    flag(generated, doubted)
    assert rows(generated, f"SELECT structure_id != {doubted}, sites_flagged FROM best_sites") == [(True, 1)]
    assert rows(generated, "SELECT start_id, flags FROM missing_sites") == [(start, "uncovered")]

    generated.refine("emt", flagged=True)
    assert rows(generated, "SELECT parent_id FROM refinements") == [(doubted,)]
    assert scalar(generated, "SELECT sites_flagged FROM best_sites") == 0


def test_an_adsorbate_that_slides_is_reported_where_it_ended(store):
    start = slab("O", "bridge")
    start.positions[-1, :2] += 0.15, 0.25
    store.ingest_structures(start, stage="initial")
    store.refine("emt", where="true", fmax=0.005)
    ((began, ended),) = rows(store, "SELECT start_site, site FROM refinements")
    assert began.startswith("bridge")
    assert ended.startswith("hollow")
    assert scalar(store, "SELECT site FROM best_sites") == ended


def test_top_takes_the_best_candidates_and_their_platinum(store):
    result = store.screen(alloys=["Pd", "Au", "Ni"])
    best = next(alloy for alloy in result.candidates["alloy"].to_pylist() if alloy != "Pt")
    store.refine("emt", top=2)
    assert set(rows(store, "SELECT alloy, adsorbate FROM refinements")) == {
        (alloy, adsorbate) for alloy in (best, "Pt") for adsorbate in ("O", "OH")
    }


def test_flagged_includes_starts_that_the_bridge_refused(store):
    store.ingest_structures([slab("O"), slab("O", metal="U")], stage="initial")
    assert store.generate().failed
    report = store.refine("emt", flagged=True)
    assert list(report.failed) == ["the emt model does not know U"]


def test_refined_structures_are_pairs_to_learn_from(generated):
    generated.refine("emt", where="true")
    report = generated.train_bridge("next", parent="shipped", epochs=1, validation=0)
    assert report.training["pairs"]["training"] == 3
    assert rows(generated, "SELECT start_id FROM training_pairs ORDER BY 1") == [(1,), (2,), (3,)]


def test_constraints_that_the_relaxer_cannot_keep_are_refused(store):
    held = slab("O", "hcp")
    held.constraints.append(FixCartesian(12, [True, True, False]))
    store.ingest_structures([slab("O"), held], stage="initial")
    store.generate()
    report = store.refine("emt", where="true")
    assert report.added["structures relaxed by emt"] == 1
    assert "constraints" in next(iter(report.failed))


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("emt", {}, "--flagged, --top K or --where"),
        ("emt", {"top": 0}, "from 1 up"),
        ("emt", {"top": 1}, "No model has ranked"),
        ("emt", {"flagged": True, "fmax": 0}, "must be positive"),
        ("sites", {"flagged": True}, "gives no forces"),
    ],
)
def test_bad_requests(generated, model, options, message):
    with pytest.raises(InputError, match=message):
        generated.refine(model, **options)


def test_a_ranking_from_some_sites_says_how_many_it_lacks(generated):
    generated.refine("emt", where="start_id = 1")
    assert rows(generated, "SELECT sites_unscored, sites_flagged FROM best_sites") == [(2, 0)]
    generated.score("emt")
    assert scalar(generated, "SELECT sites_unscored FROM best_sites") == 0


def test_top_is_taken_among_those_that_meet_the_condition(store):
    store.screen(alloys=["Pd", "Au"])
    store.refine("emt", top=1, where="alloy = 'Au'")
    assert sorted(rows(store, "SELECT alloy FROM refinements")) == [("Au",), ("Au",), ("Pt",), ("Pt",)]


def test_a_guess_with_broken_bonds_is_passed_over_for_its_start(generated):
    raw(generated.location, "INSERT INTO verdicts VALUES (4, 'collision', 'for this test', 1)")
    generated.refine("emt", flagged=True)
    assert rows(generated, "SELECT parent_id, parent_stage FROM refinements") == [(1, "initial")]


def test_a_structure_that_was_ingested_relaxed_can_be_refined(store):
    store.ingest_structures(slab("O"), stage="relaxed")
    store.refine("emt", where="true")
    assert rows(store, "SELECT parent_stage FROM refinements") == [("relaxed",)]


def test_a_fine_tune_rehearses_only_trusted_structures_that_have_no_pair(generated):
    flag(generated, 5)
    generated.refine("emt", where="start_id = 1")
    report = generated.train_bridge("next", parent="shipped", epochs=1, validation=0)
    assert report.training["pairs"] == {"training": 1, "validation": 0, "rehearsed": 1}
