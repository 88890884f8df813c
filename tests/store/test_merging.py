import json

import numpy as np
import pytest
import safetensors.numpy
from ase.cluster import Icosahedron
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from benchmarks.kills import contents
from storehouse import InputError, Store, StoreError
from storehouse.evolver.search import unpack
from storehouse.store.evolutions import load_state, save_state
from tests.helpers import disguised, execute, many_starts, rows, scalar, slab


def copy_of(store, name):
    return Store(store.backup(name), progress=False)


def test_a_store_moves_with_its_ids_and_provenance_and_a_second_merge_adds_nothing(store, original, cli):
    said = cli("merge", original.location, "--db", store.location).stdout
    assert "1 evolution," in said and "training pairs" in said and "_" not in said
    assert contents(store) == contents(original)
    for view in ("structures", "adsorption_energies", "ranked_minima"):
        assert store.query(view) == original.query(view)
    jobs = store.query("jobs")
    assert jobs[:-1].drop_columns("merged_by") == original.query("jobs").drop_columns("merged_by")
    assert f"merged from {original.location} by job {len(jobs)}" in str(store.why(1))

    again = store.merge(original)
    assert (again.added.total(), again.job_id, store.query("jobs")) == (0, None, jobs)
    assert store.ingest_structures(slab("N", metal="Ni"), stage="initial").added["initial structures"] == 1
    assert store.check().num_rows == 0


def test_ids_are_translated_and_removing_the_merge_undoes_it(store, original):
    store.ingest_structures(slab("N", metal="Ni"), stage="initial")
    store.evolve("LJ7", max_force_calls=100)
    before, theirs = contents(store), contents(original)
    report = store.merge(original)
    assert contents(store) == {name: rows + theirs[name] for name, rows in before.items()}
    store.remove(report.job_id, confirm=True)
    assert contents(store) == before
    store.merge(original)
    assert scalar(store, "SELECT count(*) FROM jobs WHERE state = 'removed' AND kind != 'merge'") == 0


@settings(max_examples=3, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(*[st.sets(st.integers(0, 5), min_size=1)] * 2)
def test_a_merge_gives_the_union_in_either_direction(new_store, ours, theirs):
    starts, stores = many_starts(6), (new_store(), new_store())
    for store, chosen in zip(stores, (ours, theirs), strict=True):
        store.ingest_structures([starts[i] for i in chosen], stage="initial")
    stores[0].merge(stores[1])
    stores[1].merge(stores[0])
    for store in stores:
        assert rows(store, "SELECT count(*), count(DISTINCT slab_id) FROM structures") == [(len(ours | theirs), 1)]
    assert not stores[0].merge(stores[1]).added


def test_slabs_sites_and_minima_are_matched_by_geometry(store, new_store):
    other, cluster = new_store(), Icosahedron("Cu", 2)
    for seed, each in enumerate((store, other)):
        each.ingest_structures(disguised(slab("O"), seed)[0], stage="initial")
        cluster.rotate(40, "x")
        each.ingest_clusters(cluster)
    store.merge(other)
    sql = "SELECT (FROM slabs SELECT count(*)), (FROM sites SELECT count(*)), (FROM minima SELECT count(*)), count(*)"
    assert rows(store, f"{sql} FROM structures") == [(1, 1, 1, 4)]
    assert not store.merge(other).added


def test_work_that_both_did_with_other_rounding_is_kept_once(full, original):
    other = copy_of(original, "other.db")
    computed = "(SELECT id FROM models WHERE kind != 'method')"
    execute(other, f"UPDATE energies SET key = 'other' || id WHERE kind = 'total' AND model_id IN {computed}")
    execute(other, "UPDATE structures SET key = 'other' || id WHERE parent_id IS NOT NULL AND task_id IS NOT NULL")
    assert not full.merge(other).added


def test_a_name_keeps_its_meaning(store, new_store):
    other = new_store()
    for each, approximate in ((store, False), (other, True)):
        each.ingest_pairs(slab("O"), slab("O", height=1.3), method="mine", approximate=approximate)
    assert "is named mine#" in str(store.merge(other))
    assert [name[:5] for (name,) in rows(store, "SELECT name FROM models")] == ["mine", "mine#"]
    assert store.merge(other).job_id is None


def test_methods_that_disagree_stop_the_merge_whole(full, original):
    other = copy_of(original, "other.db")
    other.ingest_structures(slab("N"), stage="initial")
    execute(other, "UPDATE method_details SET value = 'another'")
    with pytest.raises(InputError, match=r"another in the other store.*\nNothing was merged"):
        full.merge(other)
    assert contents(full) == contents(original)


def test_an_evolution_is_extended_by_its_own_future_and_kept_apart_from_another(store):
    store.evolve("LJ13", max_force_calls=400)
    longer, astray = copy_of(store, "longer.db"), copy_of(store, "astray.db")
    longer.evolve("LJ13", max_force_calls=900)
    store.merge(longer)
    assert contents(store) == contents(longer)
    execute(astray, "UPDATE individuals SET energy = energy + 1e-9")
    assert store.merge(astray).added["evolutions"] == 1
    assert not store.merge(astray).added
    astray.merge(store)
    assert scalar(astray, "SELECT count(*) FROM evolutions") == 2


def test_a_saved_search_names_its_founders_by_their_new_ids(new_store):
    store, other = new_store(), new_store()
    store.ingest_structures(many_starts(3), stage="initial")
    other.evolve("LJ7", max_force_calls=100)
    with other._database().writing() as connection:
        arrays = safetensors.numpy.load(load_state(connection, 1))
        rest = json.loads(arrays[""].tobytes()) | {"queue": [["stored", [], 1]]}
        arrays[""] = np.frombuffer(json.dumps(rest).encode(), "u1")
        save_state(connection, 1, 100, safetensors.numpy.save(arrays))
    store.merge(other)
    with store._database().reading() as connection:
        assert unpack(load_state(connection, 1))["queue"] == [["stored", [], 4]]


def test_what_cannot_be_merged(new_store, original):
    store, broken = new_store(), copy_of(original, "broken.db")
    with pytest.raises(StoreError, match=r"no store at \S+ to merge"):
        store.merge("missing.db")
    assert not store.location.exists()
    with pytest.raises(InputError, match="this store itself"):
        broken.merge("broken.db")
    execute(broken, "DELETE FROM slabs")
    with pytest.raises(InputError, match="dangling rows"):
        store.merge(broken)


def test_a_merge_says_when_it_brings_back_what_was_removed(store):
    job = store.ingest_structures(slab("O"), stage="initial").job_id
    laptop = copy_of(store, "laptop.db")
    store.remove(job, confirm=True)
    assert f"is back, with its results; `remove --job {job}`" in str(store.merge(laptop))
    assert not store.merge(laptop).notes
