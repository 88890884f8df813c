"""On a real scheduler and three worker processes, all on loopback."""

import os
import signal
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest
from distributed import LocalCluster

from storehouse import Store
from storehouse.errors import WorkerError
from storehouse.jobs import workers
from tests.helpers import many_starts, rows, scalar, slab

# Workers do not share a test's folder, so the calculators' notes go where a variable says.
NOTES = "STOREHOUSE_TEST_NOTES"
MODULE = "ase:tests.jobs.dask_models"
ENERGIES = "SELECT model, site, adsorbate, stage, round(energy, 4) FROM adsorption_energies ORDER BY ALL"


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return tmp_path_factory.mktemp("notes")


@pytest.fixture(scope="module")
def cluster(notes):
    options = {"host": "127.0.0.1", "dashboard_address": None, "env": {NOTES: str(notes)}, "memory_limit": None}
    with LocalCluster(n_workers=3, threads_per_worker=1, local_directory=str(notes), **options) as started:
        yield started


@pytest.fixture
def spread(cluster, tmp_path):
    return Store(tmp_path / "spread.db", progress=False, scheduler=cluster.scheduler_address)


def test_workers_give_the_rows_that_one_process_gives(store, spread):
    for each in (store, spread):
        each.screen(alloys=["Pt"], adsorbates=["O"])
        each.score("emt")
        each.refine("emt", where="true")
        each.evolve("Au7", "gupta", max_force_calls=1500)
        each.rerank("Au7", "emt", relax=True, top=3)
    for sql in (
        ENERGIES,
        "SELECT start_site, round(outlier_probability, 3) FROM generated_structures ORDER BY ALL",
        "SELECT operator, force_calls, round(energy, 6) FROM individuals ORDER BY number",
        "SELECT model, rank, round(energy, 5) FROM ranked_minima ORDER BY ALL",
    ):
        assert rows(spread, sql) == rows(store, sql) != []
    assert scalar(spread, "SELECT count(*) FROM structures") == scalar(store, "SELECT count(*) FROM structures")


def test_each_worker_loads_the_model_once_and_this_process_never(store, cluster, notes, cli):
    store.ingest_structures(many_starts(20), stage="initial")
    cli("refine", "--where", "true", "--model", f"{MODULE}:noting", "--scheduler", cluster.scheduler_address)
    loads = (notes / "loads").read_text().split()
    assert len(loads) == len(set(loads)) == 3
    assert str(os.getpid()) not in loads
    assert scalar(store, "SELECT count(*) FROM refinements") == 20


def test_a_structure_that_fails_on_a_worker_fails_alone(spread):
    spread.ingest_structures([slab("O"), slab("O", metal="Au")], stage="initial")
    report = spread.refine(f"{MODULE}:fussy", where="true")
    assert ["no gold" in reason for reason in report.failed] == [True]
    assert rows(spread, "SELECT alloy FROM refinements") == [("Pt",)]


def test_broken_workers_are_named_and_fail_no_structure(spread, capsys):
    spread.ingest_structures(many_starts(6), stage="initial")
    spread.evolve("Au7", "gupta", max_force_calls=1500)
    assert not spread.refine(f"{MODULE}:broken_on_two", where="stage = 'initial'").failed
    assert capsys.readouterr().err.count("failed where another did not: the calculator failed") == 2
    spread.rerank("Au7", f"{MODULE}:broken_on_two", top=3)
    assert scalar(spread, "SELECT count(*) FROM ranked_minima WHERE model LIKE 'ase:%'") == 3
    assert rows(spread, "SELECT (SELECT count(*) FROM failures), count(*) FROM refinements") == [(0, 6)]


def test_a_model_that_no_worker_can_load_fails_no_structure(spread):
    spread.ingest_structures(slab("O"), stage="initial")
    with pytest.raises(WorkerError, match="A worker cannot load the model"):
        spread.refine(f"{MODULE}:missing", where="true")
    assert scalar(spread, "SELECT count(*) FROM failures") == 0


def test_the_work_of_a_killed_worker_is_done_again(spread, notes):
    spread.ingest_structures(many_starts(12), stage="initial")
    report = spread.refine(f"{MODULE}:dying", where="true")
    assert Path(notes / "died").read_text() == str(int(signal.SIGKILL))
    assert not report.failed
    assert rows(spread, "SELECT count(*), count(DISTINCT start_id) FROM refinements") == [(12, 12)]


def test_a_scheduler_that_is_not_there(store, cli, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot be reached" in cli("generate", "--pending", "--scheduler", address, status=1).output
    assert "no scheduler file" in cli("generate", "--pending", "--scheduler", "gone.json", status=1).output


def test_a_job_says_once_that_it_waits_each_time_no_worker_is_left(capsys):
    counts = iter([0, 0, 2, 0, 0])
    waiting = workers.Workers(SimpleNamespace(nthreads=lambda: range(next(counts))))
    assert [waiting.count() for _ in range(5)] == [0, 0, 2, 0, 0]
    assert capsys.readouterr().err.count("Waiting for a Dask worker") == 2
