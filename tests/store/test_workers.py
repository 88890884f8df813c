"""Several processes on one store, and what can befall them."""

import os
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta
from types import SimpleNamespace

import psutil
import pytest
from sqlalchemy import select

from benchmarks.kills import JOBS, PROCESSES, contents, trials
from storehouse import Store, StoreError
from storehouse.jobs.runner import Failure, Queue, _at_once, begin_task, running
from storehouse.models.bridge import Bridge
from storehouse.records import Model
from storehouse.store import database, jobs, tables, work
from tests.helpers import disguised, execute, many_starts, rows, scalar, slab
from tests.store.workers import fill_the_disk, generate_in_step


def test_four_processes_compute_each_row_once(store):
    store.ingest_structures(many_starts(100), stage="initial")
    barrier, computed = PROCESSES.Barrier(4), PROCESSES.SimpleQueue()
    workers = [PROCESSES.Process(target=generate_in_step, args=(store.location, barrier, computed)) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 4
    seeds = Counter(seed for _ in workers for seed in computed.get())
    assert (len(seeds), seeds.total()) == (100, 100)
    assert rows(store, "SELECT count(*), count(DISTINCT job_id) FROM structures WHERE stage = 'generated'") == [
        (100, 4)
    ]
    assert store.check().num_rows == 0


def test_writers_that_begin_together_make_one_store_and_match_one_slab(store):
    barrier = threading.Barrier(4)

    def ingest(seed):
        barrier.wait()
        Store(store.location, progress=False).ingest_structures(disguised(slab("O"), seed)[0], stage="initial")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ingest, range(4)))
    assert rows(store, "SELECT count(*), count(DISTINCT slab_id) FROM structures") == [(4, 1)]


@pytest.fixture
def queue(store):
    """Begins a job on six starts, whose outcomes are failures."""
    store.ingest_structures(many_starts(6), stage="initial")
    with ExitStack() as stack:

        def begin():
            job = stack.enter_context(running(store._database(), "test", {}, progress=False))
            _, task = begin_task(job, "test", Model("method", {}), "test", {}, False)
            return Queue(job, task, work.starts_without_result(task.id))

        yield begin


def ids(batch):
    return [row.id for row in batch]


def commit(queue, batch):
    queue.commit(batch, [Failure("made up")] * len(batch), lambda *_: None)


def test_claims_are_released_by_the_batch(queue, store):
    first = queue()
    batches = first.claim(2), first.claim(2)
    commit(first, batches[1])
    assert rows(store, "SELECT structure_id FROM claims") == [(1,), (2,)]
    assert ids(queue().claim(6)) == [5, 6]


def test_a_job_that_lost_its_claim_writes_only_what_nobody_took(queue, store):
    slow, other = queue(), queue()
    batch = slow.claim(4)
    execute(store, "UPDATE claims SET expires_at = '2000-01-01 00:00:00'")
    commit(other, other.claim(1))
    assert ids(other.claim(1)) == [2]
    commit(slow, batch)
    assert rows(store, "SELECT structure_id, job_id FROM failures") == [
        (1, other.job.id),
        (3, slow.job.id),
        (4, slow.job.id),
    ]
    assert "2 were taken over" in str(slow.job.report)


def test_work_that_a_dead_job_held_is_taken_up_before_the_end(queue, store):
    dying, other = queue(), queue()
    dying.claim(2)
    assert ids(other.claim(6)) == [3, 4, 5, 6]
    assert not other.claim(6)
    execute(store, f"UPDATE jobs SET host = 'elsewhere', seen_at = '2000-01-01 00:00:00' WHERE id = {dying.job.id}")
    assert ids(other.claim(6)) == [1, 2]
    assert scalar(store, f"SELECT state FROM jobs WHERE job_id = {dying.job.id}") == "killed"


def meanwhile(monkeypatch, change):
    """Someone else makes a change while the bridge has its first batch in hand."""
    generate = Bridge.generate

    def interrupted(*arguments, **options):
        monkeypatch.setattr(Bridge, "generate", generate)
        with ThreadPoolExecutor(1) as other:
            other.submit(change).result()
        return generate(*arguments, **options)

    monkeypatch.setattr(Bridge, "generate", interrupted)


def test_a_job_that_slept_through_a_removal_gives_no_result_to_a_reused_id(store, monkeypatch):
    store.ingest_structures(slab("N"), stage="initial")
    store.generate()
    wrong, other = store.ingest_structures(slab("O"), stage="initial"), Store(store.location, progress=False)

    def replace_the_start():
        execute(other, "UPDATE jobs SET seen_at = '2000-01-01 00:00:00'")
        other.remove(wrong.job_id, confirm=True)
        other.ingest_structures(slab("H"), stage="initial")

    meanwhile(monkeypatch, replace_the_start)
    with pytest.raises(StoreError, match="taken for dead"):
        store.generate()
    assert rows(store, "SELECT adsorbate FROM generated_structures") == [("N",)]


def test_a_job_does_not_write_to_a_backup_that_took_its_stores_place(new_store, monkeypatch):
    store = new_store()
    store.ingest_structures(slab("O"), stage="initial")
    store.generate()
    restored = Store(store.backup("old.db"), progress=False)
    store.ingest_structures(slab("H"), stage="initial")
    restored.ingest_structures(slab("N"), stage="initial")
    restored.ingest_structures(slab("C"), stage="initial")
    meanwhile(monkeypatch, lambda: shutil.copy("old.db", store.location))
    with pytest.raises(StoreError, match="was replaced"):
        store.generate()
    assert contents(store) == contents(restored)


def test_a_job_does_not_write_to_a_store_that_a_newer_storehouse_migrated(store, monkeypatch):
    store.ingest_structures(slab("O"), stage="initial")
    meanwhile(monkeypatch, lambda: execute(store, "UPDATE storehouse_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="format 9999"):
        store.generate()
    assert scalar(store, "SELECT count(*) FROM structures") == 1


def test_another_users_job_is_alive_though_the_system_hides_its_process(new_store, monkeypatch):
    def hidden(pid):
        raise psutil.NoSuchProcess(pid)

    def not_ours(*_):
        raise PermissionError

    store = new_store()
    with running(store._database(create=True), "test", {}, False), monkeypatch.context() as patch:
        patch.setattr(psutil, "Process", hidden)
        patch.setattr(os, "kill", not_ours)
        assert store.check().num_rows == 0


def test_the_threads_that_feed_dask_wait_for_the_store_as_their_job_does(new_store):
    with running(new_store()._database(create=True), "test", {}, False):
        waits = _at_once(lambda _: database._patience.get(), iter([[]]), SimpleNamespace(count=lambda: 1))
        assert list(waits) == [database.PATIENCE]


def test_the_heartbeat_keeps_a_claim_past_its_lease(queue, store, monkeypatch):
    monkeypatch.setattr(jobs, "LEASE", timedelta(seconds=1))
    queue().claim(2)

    def lease():
        with store._database().reading() as connection:
            return connection.scalar(select(tables.claims.c.expires_at))

    first, deadline = lease(), time.monotonic() + 60
    while lease() < first + jobs.LEASE:
        assert time.monotonic() < deadline, "the claim is not being renewed"
        time.sleep(0.1)
    assert ids(queue().claim(6)) == [3, 4, 5, 6]


def test_a_locked_store_stops_a_new_command_but_not_a_job_under_way(store, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT", 0.05)
    store.ingest_structures(many_starts(3), stage="initial")
    generate, locked = Bridge.generate, threading.Event()

    def hold():
        with store._database().writing():
            locked.set()
            with pytest.raises(StoreError, match=r"locked by another process.*run the command again"):
                Store(store.location).ingest_structures(slab("H"), stage="initial")
            time.sleep(0.4)

    with ThreadPoolExecutor(1) as pool:
        holds = []

        def lock_then_generate(*arguments, **options):
            positions = generate(*arguments, **options)
            holds.append(pool.submit(hold))
            locked.wait()
            return positions

        monkeypatch.setattr(Bridge, "generate", lock_then_generate)
        assert store.generate().added.total() == 3
    holds[0].result()


def test_a_full_disk_is_named_and_the_same_command_finishes(new_store):
    store, calm, told = new_store(), new_store(), PROCESSES.SimpleQueue()
    for each in (store, calm):
        each.ingest_structures(slab("H"), stage="initial")
    calm.ingest_structures(many_starts(200), stage="initial")
    process = PROCESSES.Process(target=fill_the_disk, args=(store.location, told))
    process.start()
    process.join()
    assert process.exitcode == 0
    assert "Free some space" in told.get()
    assert 1 < scalar(store, "SELECT count(*) FROM structures") < 201
    store.ingest_structures(many_starts(200), stage="initial")
    assert contents(store) == contents(calm)
    assert store.check().num_rows == 0


def test_a_rerun_after_a_kill_gives_the_rows_of_an_undisturbed_run(new_store, engine, tmp_path):
    done = list(trials(lambda: new_store(engine).location, tmp_path, kills=4, size=60, seed=1))
    assert [trial for trial in done if trial.faults] == []
    assert [trial.job for trial in done if trial.was_killed] == list(JOBS)
