import signal
import subprocess
import time

import pytest

from storehouse import InputError, Store
from storehouse.errors import StoreError
from storehouse.jobs import evolve
from tests.helpers import COMMAND, raw, rows, scalar, table_sizes
from tests.jobs import cluster_models

MODELS = "ase:tests.jobs.cluster_models:"
HISTORY = "SELECT number, generation, operator, parent, force_calls, outcome, energy FROM individuals ORDER BY number"


def another(tmp_path):
    return Store(tmp_path / "other.db", progress=False)


@pytest.mark.parametrize(
    ("system", "model", "energy"),
    [("LJ2", None, -1.0), ("LJ13", None, -44.326801), ("LJ38", "lj", -173.928427), ("Au38", "gupta", -130.540017)],
)
def test_it_finds_known_global_minima(store, system, model, energy):
    result = store.evolve(system, model, stop_at=energy, max_force_calls=20_000)
    assert result.reached
    assert scalar(store, "SELECT energy FROM ranked_minima WHERE rank = 1") == pytest.approx(energy, abs=2e-6)
    summary = rows(store, "SELECT best_energy, force_calls, distinct_minima FROM evolution_summary")
    assert summary == [(result.best_energy, result.force_calls, result.distinct_minima)]


def test_lj7_has_its_four_minima_once_each(store):
    store.evolve("LJ7", max_force_calls=3000)
    energies = [energy for (energy,) in rows(store, "SELECT energy FROM ranked_minima ORDER BY rank")]
    assert energies == pytest.approx([-16.505384, -15.935043, -15.593211, -15.533060], abs=1e-5)
    assert scalar(store, "SELECT rediscoveries FROM evolution_summary") > 100
    assert store.evolve("LJ7", seed=1, max_force_calls=1000).report.added["minima"] == 0


def test_every_force_call_is_counted_and_the_budget_holds(store):
    cluster_models.CALLS.clear()
    result = store.evolve("Cu6", MODELS + "Counted", max_force_calls=333)
    assert result.force_calls == cluster_models.CALLS["emt"] == 333
    assert 300 < scalar(store, "SELECT sum(force_calls) FROM operator_yields") <= 333


def test_stop_at_only_ends_a_run(store, tmp_path):
    store.evolve("LJ22", stop_at=-86.809782)
    another(tmp_path).evolve("LJ22", max_force_calls=6000)
    short, long = rows(store, HISTORY), rows(another(tmp_path), HISTORY)
    assert 0 < len(short) < len(long)
    assert short == long[: len(short)]


def test_an_extended_run_equals_an_unbroken_one_and_a_finished_one_adds_nothing(store, tmp_path):
    for budget in (1, 40, 700, 2000):
        store.evolve("Pt8Ni5", "gupta", seed=5, max_force_calls=budget)
    another(tmp_path).evolve("Ni5Pt8", "gupta", seed=5, max_force_calls=2500)
    pieces = rows(store, HISTORY)
    assert len(pieces) > 40
    assert pieces == rows(another(tmp_path), HISTORY)[: len(pieces)]
    before = table_sizes(store.location)
    assert not store.evolve("Pt8Ni5", "gupta", seed=5, max_force_calls=2000).report.added.total()
    assert table_sizes(store.location) == before


def test_a_killed_run_resumes_to_the_same_rows(store, tmp_path):
    store.evolve("LJ3", max_force_calls=1, fresh=True)
    process = subprocess.Popen([COMMAND, "evolve", "LJ17", "--fresh", "--max-force-calls", "9999999"])
    while not raw(store.location, "SELECT count(*) FROM individuals")[0][0]:
        assert process.poll() is None
        time.sleep(0.05)
    process.send_signal(signal.SIGKILL)
    process.wait()
    budget = scalar(store, "SELECT max(force_calls) FROM evolution_summary") + 500
    for each in (store, another(tmp_path)):
        each.evolve("LJ17", fresh=True, max_force_calls=budget)
    assert rows(store, HISTORY) == rows(another(tmp_path), HISTORY)


def test_two_processes_share_minima_but_not_one_evolution(store, monkeypatch):
    commit = evolve._Run._commit

    def after_a_rival(seed):
        def committing(run, individuals):
            monkeypatch.setattr(evolve._Run, "_commit", commit)
            store.evolve("LJ6", seed=seed, max_force_calls=600)
            commit(run, individuals)

        monkeypatch.setattr(evolve._Run, "_commit", committing)

    after_a_rival(seed=1)
    store.evolve("LJ6", seed=0, max_force_calls=600)
    assert scalar(store, "SELECT count(*) FROM ranked_minima") == 2
    after_a_rival(seed=2)
    with pytest.raises(StoreError, match="Another process"):
        store.evolve("LJ6", seed=2, max_force_calls=600)


def test_a_new_size_starts_from_its_neighbour_unless_it_is_fresh(store):
    first = store.evolve("LJ38", max_force_calls=3000)
    store.evolve("LJ39", max_force_calls=300)
    store.evolve("LJ39", max_force_calls=300, fresh=True)
    assert rows(store, "SELECT teacher_id FROM evolution_summary") == [(None,), (first.evolution_id,), (None,)]
    founded = "SELECT evolution_id, founder_id, energy < -178 FROM individuals WHERE operator = 'stored'"
    assert rows(store, founded) == [
        (2, scalar(store, "SELECT structure_id FROM ranked_minima WHERE system = 'LJ38' AND rank = 1"), True)
    ]


def test_a_second_seed_does_not_start_from_the_first_ones_answer(store):
    store.evolve("Au8", "gupta", max_force_calls=500)
    assert "survived" in str(store.rerank("Au8", "emt", relax=True, top=1).remarks)
    store.evolve("Au8", "gupta", seed=1, max_force_calls=500)
    assert scalar(store, "SELECT count(founder_id) FROM individuals") == 0


def test_shares_follow_yields_and_every_shape_is_still_tried(store):
    store.evolve("LJ26", max_force_calls=8000, operators="surface,planar,cage")
    shares = dict(rows(store, "SELECT operator, share FROM operator_yields"))
    assert shares["surface"] > 1.5 * shares["planar"] > 0
    assert shares["cage"] > 0


def test_collapsed_and_unphysical_structures_are_kept_but_never_rank(store, cli):
    cli("evolve", "Au5", "--model", MODELS + "collapsing", "--max-force-calls", 200, status=1)
    assert rows(store, "SELECT DISTINCT flags FROM structures") == [("collision",)]
    store.evolve("LJ13", energy_floor=-44, max_force_calls=800)
    assert scalar(store, "SELECT min(energy) FROM individuals WHERE outcome = 'unphysical'") < -44.3
    assert -44 < scalar(store, "SELECT min(energy) FROM ranked_minima") < -41


def test_a_calculator_that_fails_now_and_then_does_not_end_the_search(store):
    assert "SCF did not converge" in str(store.evolve("Cu7", MODELS + "Flaky", max_force_calls=900))
    assert rows(store, "SELECT operator FROM individuals WHERE outcome = 'failed' AND number < 4") == [("planar",)]
    with pytest.raises(InputError, match="no licence"):
        store.evolve("Cu7", MODELS + "Broken")


def test_the_paper_preset_runs_through_the_command(store, cli):
    cli(
        "evolve",
        "Au6",
        "--model",
        "gupta",
        "--preset",
        "paper",
        "--population",
        8,
        "--radii",
        "4,4,3",
        "--max-force-calls",
        700,
    )
    assert rows(store, "SELECT preset, distinct_minima > 0 FROM evolution_summary") == [("paper", True)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("Au13", "Name an energy model"),
        ("Au13 --model lj", "reduced units"),
        ("LJ13 --model gupta", "reduced units"),
        ("Fe13 --model gupta", "does not know Fe"),
        ("Au13 --model sites", "not an energy model"),
        ("LJ13 --operators magic", "no operator 'magic'"),
        ("LJ13 --max-force-calls 0", "at least one"),
        ("LJ13 --stop-at nan", "finite"),
        ("LJ13 --population 8", "--preset paper"),
    ],
)
def test_bad_requests_name_their_cause(cli, words, cause):
    assert cause in cli("evolve", *words.split(), status=1).stderr


def test_why_traces_a_minimum_back_to_its_seed(store):
    store.evolve("LJ19", max_force_calls=1500)
    child = scalar(store, "SELECT max(structure_id) FROM individuals WHERE parent IS NOT NULL AND outcome = 'new'")
    assert "found by evolution 1" in (tree := str(store.why(child)))
    assert "from individual" in tree


def test_a_search_goes_on_once_its_pool_is_full(store, monkeypatch):
    monkeypatch.setattr("storehouse.evolver.pool.SIZE", 3)
    assert store.evolve("LJ30", max_force_calls=60_000, operators="surface,random,planar").force_calls == 60_000
