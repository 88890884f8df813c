"""Removing a merge, or an ingest, puts back what it replaced."""

import pytest

from benchmarks.kills import contents
from storehouse import Store
from storehouse.store.query import views
from tests.helpers import execute, rows, scalar, slab
from tests.sources.conftest import no_real_hub  # noqa: F401
from tests.sources.test_live_hub import copy_in_bulk, hub, publish  # noqa: F401

MINE = "Mine2024"


def answers(store):
    status = [row for row in store.status().to_pylist() if row["item"] != "jobs"]
    return {view: sorted(map(repr, rows(store, view))) for view in views().keys() - {"jobs"}}, status, contents(store)


@pytest.fixture
def published(hub):  # noqa: F811
    publish(hub, publication=MINE, place="fcc", site="hollow|A_A_A|FCC")
    return hub


@pytest.mark.parametrize("by", ["merge", "ingest"])
def test_a_reaction_that_stood_in_comes_back(store, new_store, published, by):
    store.ingest_catalysis_hub(publication=MINE, max_requests=2)
    before, whole = answers(store), new_store() if by == "merge" else store
    job = whole.ingest_catalysis_hub(publication=MINE).job_id
    if by == "merge":
        job = store.merge(whole).job_id
    for view in ("published_reactions", "published_energies"):
        assert rows(store, f"SELECT energy, structure_id IS NOT NULL FROM {view}") == [(-0.3, True)]
    assert scalar(store, "SELECT count(DISTINCT reaction_id) FROM reaction_terms") == 1
    assert {"item": "published reactions", "count": 1} in store.status().to_pylist()
    moved = new_store()
    moved.merge(store)
    for each in (store, moved):
        assert "Put back as before: 1 reaction" in str(each.remove(job, confirm=True))
        assert answers(each) == before


def test_a_stand_in_that_was_removed_meanwhile_stays_away(store, published):
    jobs = [store.ingest_catalysis_hub(publication=MINE, max_requests=most).job_id for most in (2, None)]
    for job in jobs:
        store.remove(job, confirm=True)
    assert rows(store, "published_reactions") == []


def test_labels_that_a_merge_filled_in_go_with_it(store, new_store, published):
    copy_in_bulk(published, MINE)
    store.ingest_catalysis_hub(publication=MINE, max_requests=0)
    (other := new_store()).ingest_catalysis_hub(publication=MINE)
    execute(store, "UPDATE slabs SET facet = NULL")
    before, job = answers(store), store.merge(other).job_id
    assert rows(store, "SELECT hub_id, published_site FROM published_reactions") == [(3, "hollow|A_A_A|FCC")]
    assert rows(store, "SELECT facet FROM raw.slabs") == [("111",)]
    store.remove(job, confirm=True)
    assert answers(store) == before
    assert store.remove(job).is_empty


def test_a_slab_keeps_the_facet_that_later_structures_go_by(store, new_store):
    other = new_store()
    for each in (store, other):
        each.ingest_structures(slab("O"), stage="initial")
    execute(store, "UPDATE slabs SET facet = NULL")
    job = store.merge(other).job_id
    store.ingest_structures(slab("H"), stage="initial")
    store.remove(job, confirm=True)
    assert rows(store, "SELECT DISTINCT facet FROM structures") == [("111",)]


def test_an_evolution_that_a_merge_extended_is_as_it_was_and_can_go_on(store):
    store.evolve("LJ13", max_force_calls=400)
    before, longer = answers(store), Store(store.backup("longer.db"), progress=False)
    longer.evolve("LJ13", max_force_calls=900)
    store.remove(store.merge(longer).job_id, confirm=True)
    assert answers(store) == before
    store.evolve("LJ13", max_force_calls=900)
    assert contents(store) == contents(longer)


def test_a_removed_job_that_a_merge_brought_back_goes_with_it(store):
    job = store.ingest_structures(slab("O"), stage="initial").job_id
    laptop = Store(store.backup("laptop.db"), progress=False)
    store.remove(job, confirm=True)
    before = answers(store)
    store.remove(store.merge(laptop).job_id, confirm=True)
    assert answers(store) == before
