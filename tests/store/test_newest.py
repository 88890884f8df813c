"""The newest model is the same whichever way the stores were merged."""

from dataclasses import replace
from pathlib import Path

import pytest
from ase.build import bulk

from storehouse import Store
from storehouse.models.files import shipped, write_model
from storehouse.store import models
from storehouse.store.families import read_families
from tests.helpers import RELAXED, STARTS, rows, scalar, slab
from tests.sources.dft_output import outcar, relaxation


def variant(kind, name, **settings):
    model = shipped(kind)
    write_model(replace(model, settings=model.settings | settings), path := Path(f"{name}.safetensors"))
    return str(path)


def copy_of(store, name):
    return Store(store.backup(name), progress=False)


@pytest.fixture
def other(store):
    store.ingest_structures(slab("O"), stage="initial")
    return copy_of(store, "other.db")


def test_a_classifier_that_arrives_late_is_no_newer_for_it(store, other):
    for each in (other, store):
        each.generate()
    other.classify(variant("classifier", "strict", threshold=0))
    store.classify(variant("classifier", "lax", threshold=1))
    ours = copy_of(store, "ours.db")
    assert not store.merge(other).notes
    assert "is now the newest" in str(other.merge(ours))
    for each in (store, other):
        assert scalar(each, "SELECT count(*) FROM raw.classifications WHERE is_outlier") == 1
        assert rows(each, "flags") == []
        assert {"item": "flagged structures", "count": 0} in each.status().to_pylist()
        assert not any(atoms.info["storehouse_flagged"] for atoms in each.structures(stage="generated"))


def test_a_bridge_that_arrives_late_is_no_newer_for_it(store, other):
    model = shipped("bridge")
    write_model(replace(model, weights=model.weights[:-4] + bytes(4)), Path("older.safetensors"))
    for each, bridge in ((other, "older.safetensors"), (store, "shipped")):
        each.generate(bridge)
        each.score("emt")
    ours, winners = (
        copy_of(store, "ours.db"),
        "FROM best_sites JOIN structures AS s USING (structure_id) SELECT s.model",
    )
    expected = rows(store, winners)
    assert expected[0][0].startswith("shipped")
    store.merge(other)
    other.merge(ours)
    for each in (store, other):
        assert scalar(each, "SELECT count(*) FROM adsorption_energies") == 2
        assert rows(each, winners) == expected
        with each._database().reading() as connection:
            generated = read_families(connection, [1])[1].members[-1]
            assert [(models.name_of_id(connection, generated.model_id),)] == expected
        folder = Path(f"runs-{id(each)}")
        each.export_runs(folder, "gpaw", where="stage = 'generated'")
        assert [path.name.split("-")[0] for path in folder.glob("[0-9]*")] == [str(generated.id)]
        each.refine("emt", top=1)
        assert rows(each, "SELECT parent_id FROM refinements") == [(generated.id,)]


def test_removing_an_early_job_makes_its_bridge_no_newer(store):
    model = shipped("bridge")
    write_model(replace(model, weights=model.weights[:-4] + bytes(4)), Path("mine.safetensors"))
    early = store.generate().job_id
    store.ingest_structures(slab("N"), stage="initial")
    store.generate("mine.safetensors")
    store.generate()
    store.remove(early, confirm=True)
    order = rows(store, "SELECT model_id, name FROM models WHERE kind = 'bridge' ORDER BY recency")
    assert [name[:4] for _, name in order] == ["ship", "mine"]
    with store._database().reading() as connection:
        assert models.oldest_first(connection, "bridge") == [model_id for model_id, _ in order]


def test_a_fine_tune_stays_newer_than_a_parent_that_the_other_store_used_later(store, other):
    other.ingest_pairs(STARTS, RELAXED, method="EMT")
    other.train_bridge("tuned", parent="shipped", epochs=1)
    store.generate()
    store.merge(other)
    order = rows(store, "SELECT model_id, name FROM models WHERE kind = 'bridge' ORDER BY recency")
    assert [name[:5] for _, name in order] == ["shipp", "tuned"]
    with store._database().reading() as connection:
        assert models.oldest_first(connection, "bridge") == [model_id for model_id, _ in order]


def test_a_merge_that_brings_only_an_earlier_use_still_settles_the_order(store, other):
    store.generate()
    other.merge(store)
    strict, lax = variant("classifier", "strict", threshold=0), variant("classifier", "lax", threshold=1)
    for each, order in ((other, (strict, lax)), (store, (lax, strict))):
        for classifier in order:
            each.classify(classifier)
    job = store.merge(other).job_id
    assert rows(store, "flags") == rows(other, "flags") == []
    store.remove(job, confirm=True)
    assert scalar(store, "SELECT count(*) FROM flags") == 1


def test_an_earlier_reading_of_a_run_that_arrives_late_is_superseded(store, new_store):
    other = new_store()
    for each, steps in ((other, relaxation()[:2]), (store, relaxation())):
        Path("OUTCAR").write_text(outcar(steps, converged=each is store))
        each.ingest_runs("OUTCAR")
    store.merge(other)
    assert rows(store, "SELECT state = 'converged', superseded FROM runs") == [(True, False), (False, True)]


def test_older_platinum_that_arrives_late_does_not_become_the_reference(store, new_store):
    other, references = new_store(), "SELECT DISTINCT reference_slab_id FROM orr_candidates"
    other.ingest_structures(bulk("Pt", a=4.02, cubic=True), stage="relaxed")
    for each in (other, store):
        each.enumerate(alloys="Pt", adsorbates=["O", "OH"])
        each.score()
    store.merge(other)
    assert scalar(store, "SELECT count(*) FROM orr_candidates") == 2
    assert rows(store, references) == [(1,)]
