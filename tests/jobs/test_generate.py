import signal
import subprocess
import time

import numpy as np
import pytest
from ase.build import bulk, molecule

from storehouse import InputError, Store
from storehouse.jobs import runner
from storehouse.models.bridge import Bridge
from tests.helpers import COMMAND, many_starts, raw, rows, scalar, slab, table_sizes


def positions(store, stage="generated"):
    return np.array([atoms.positions for atoms in store.structures(stage=stage)])


def test_each_start_is_generated_once_with_its_provenance(paired):
    report = paired.generate()
    sizes = table_sizes(paired.location)
    assert not paired.generate().added
    assert table_sizes(paired.location) == sizes
    assert rows(paired, "SELECT DISTINCT job_id, model LIKE 'shipped-%' FROM structures WHERE stage = 'generated'") == [
        (report.job_id, True)
    ]
    assert scalar(paired, "SELECT count(DISTINCT start_id) FROM generated_structures") == 24


def test_oxygen_on_platinum_gets_its_known_bond_length(store):
    store.ingest_structures([slab("O", height=height) for height in (1.1, 1.5, 2.0)], stage="initial")
    store.generate()
    for atoms in store.structures(stage="generated"):
        assert np.sort(atoms.get_distances(12, range(12), mic=True))[:3] == pytest.approx(2.06, abs=0.06)


def test_a_start_unlike_the_training_pairs_is_flagged(store):
    loose, thick, cyanide = slab("O"), slab("O", size=(2, 2, 6)), slab("CO", "ontop", height=1.9)
    cyanide.numbers[-1] = 7
    thick.constraints[0].index = np.arange(8)
    loose.set_constraint()
    store.ingest_structures([slab("O"), loose, cyanide, thick], stage="initial")
    store.generate()
    assert rows(
        store,
        "SELECT structure_id, split(reason, 'trained on ')[2] FROM verdicts WHERE check_name = 'uncovered'",
    ) == [
        (6, "adsorbates on (111) with no fixed layer"),
        (7, "CN"),
        (8, "adsorbates on (111) with 4 free layers"),
    ]


def test_the_shipped_bridge_covers_a_screen_and_keeps_its_hydroxyls_whole(store):
    store.enumerate(alloys=["AgNi", "Pt3Cu"], facets=["111", "100", "110"], adsorbates=["OH", "H2O"])
    assert "uncovered" not in store.generate().flagged
    bonds = [atoms.get_distance(-2, -1) for atoms in store.structures(stage="generated", where="adsorbate = 'OH'")]
    assert min(bonds) > 0.96


def test_samples_follow_the_seed_and_the_content_not_the_row(store):
    starts, other = many_starts(3), Store("other.db", progress=False)
    store.ingest_structures(starts, stage="initial")
    other.ingest_structures(starts[::-1], stage="initial")
    store.generate(noise=1, seed=5)
    other.generate(noise=1.0, seed=5)
    assert positions(store, "sampled") == pytest.approx(positions(other, "sampled")[::-1], abs=1e-5)

    assert store.generate(noise=1, seed=5, samples=2).added.total() == 3
    store.generate(noise=1, seed=6)
    assert len({tuple(sample[12].round(4)) for sample in positions(store, "sampled")}) == 9
    assert rows(store, "SELECT DISTINCT seed, sample FROM structures WHERE noise = 1 ORDER BY ALL") == [
        (5, 0),
        (5, 1),
        (6, 0),
    ]


def test_unusable_starts_are_recorded_and_do_not_stop_the_rest(store):
    overlapping = slab("O", "ontop", height=0.0)
    store.ingest_structures([slab("F", metal="U"), molecule("CO"), bulk("Pt"), overlapping, slab("O")], stage="initial")
    assert store.generate().added.total() == 1
    reasons = [reason for (reason,) in rows(store, "SELECT reason FROM failures")]
    for reason, phrase in zip(reasons, ["never saw F, U", "a molecule", "a bulk", "0.5 Å apart"], strict=True):
        assert phrase in reason
    assert not store.generate().failed
    assert store.generate(retry_failed=True).failed.total() == 4


@pytest.fixture
def sabotage(monkeypatch):
    """Makes the bridge raise on any batch that holds sulfur."""

    def install(error):
        generate = Bridge.generate

        def faulty(self, starts, *arguments, **options):
            if 16 in starts.numbers:
                raise error
            return generate(self, starts, *arguments, **options)

        monkeypatch.setattr(Bridge, "generate", faulty)

    return install


def test_an_exception_is_pinned_on_its_structure(store, sabotage):
    store.ingest_structures([*many_starts(5), slab("S"), slab("H")], stage="initial")
    sabotage(ValueError("bad luck"))
    assert store.generate().added.total() == 6
    assert rows(store, "SELECT structure_id, reason FROM failures") == [(6, "ValueError: bad luck")]


def test_running_out_of_memory_leaves_the_start_pending(store, sabotage):
    store.ingest_structures([slab("S"), *many_starts(runner.FIRST_BATCH)], stage="initial")
    sabotage(RuntimeError("CUDA out of memory"))
    with pytest.raises(MemoryError, match=r"1 structure stays pending \(structure 1\).*\nAdded: 16"):
        store.generate()
    assert {"item": "pending for shipped", "count": 1} in store.status().to_pylist()
    assert scalar(store, "SELECT count(*) FROM claims") == 0


def test_a_machine_without_memory_stops_early(store, sabotage, monkeypatch):
    monkeypatch.setattr(runner, "MOST_TOO_LARGE", runner.FIRST_BATCH)
    store.ingest_structures([slab("S", height=1.5 + index / 100) for index in range(40)], stage="initial")
    sabotage(MemoryError())
    with pytest.raises(MemoryError, match="16 structures stay pending"):
        store.generate()


def test_a_claim_from_another_machine_holds_until_it_lapses(store):
    store.ingest_structures(slab("O"), stage="initial")
    store.generate()
    store.ingest_structures(slab("N"), stage="initial")
    raw(store.location, "UPDATE jobs SET state = 'running', host = 'elsewhere' WHERE id = 2")
    raw(
        store.location,
        "INSERT INTO claims SELECT max(id), 1, 2, '2999-01-01 00:00:00.000000' FROM structures",
    )
    assert "1 left to another job" in str(store.generate())
    raw(store.location, "UPDATE claims SET expires_at = '2000-01-01 00:00:00.000000'")
    assert store.generate().added.total() == 1


@pytest.mark.parametrize(("stop", "state"), [(signal.SIGKILL, "killed"), (signal.SIGINT, "interrupted")])
def test_a_stopped_run_keeps_its_batches_and_the_same_command_finishes(store, stop, state):
    store.ingest_structures(many_starts(1500), stage="initial")
    progress = "SELECT (SELECT count(*) FROM structures WHERE stage = 'generated'), (SELECT count(*) FROM claims)"
    with subprocess.Popen(
        [COMMAND, "generate", "--pending"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while process.poll() is None and not all(raw(store.location, progress)[0]):
            time.sleep(0.005)
        process.send_signal(stop)
    done, _ = raw(store.location, progress)[0]
    assert 0 < done < 1500
    assert store.generate().added.total() == 1500 - done
    assert rows(store, "SELECT count(*), count(DISTINCT start_id) FROM generated_structures") == [(1500, 1500)]
    assert rows(store, "SELECT state FROM jobs WHERE kind = 'generate'") == [(state,), ("finished",)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "EMT"}, "no bridge named 'EMT'"),
        ({"model": "missing.safetensors"}, "not a storehouse model file"),
        ({"samples": 3}, "Without noise"),
        ({"noise": float("nan")}, "between 0 and 1"),
        ({"noise": 1, "seed": -1}, "A seed is"),
        ({"device": "cuda:99"}, "no device"),
        ({"device": "gpu"}, "not a device"),
    ],
)
def test_bad_options(paired, options, message):
    with pytest.raises(InputError, match=message):
        paired.generate(**options)
