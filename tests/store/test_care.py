import lzma
import sqlite3
from contextlib import closing

import pytest
from click.testing import CliRunner

from benchmarks.kills import contents
from scripts.make_format_fixture import FORMATS, leave_work_unfinished
from storehouse import InputError, Store, StoreError
from storehouse.cli.main import main
from storehouse.jobs.runner import running
from storehouse.store import versions
from storehouse.store.links import lasting_tables
from storehouse.store.query import views
from tests.helpers import execute, many_starts, raw, rows, scalar, slab, table_sizes


def job_of(store, kind):
    return scalar(store, f"SELECT min(job_id) FROM jobs WHERE kind = '{kind}'")


@pytest.mark.parametrize("revision", versions.known_revisions())
def test_a_store_of_each_format_opens_with_all_its_rows(revision, tmp_path):
    packed = lzma.decompress((FORMATS / f"{revision}.db.xz").read_bytes())
    for name in ("then.db", "now.db"):
        (tmp_path / name).write_bytes(packed)
    store = Store("now.db", progress=False)
    for view in views():
        store.query(view)
    assert raw("then.db", "SELECT * FROM storehouse_version") == [(revision,)]
    for table, size in table_sizes("then.db").items():
        columns = ", ".join(name for _, name, *_ in raw("then.db", f"PRAGMA table_info({table})"))
        then, now = (set(raw(name, f"SELECT {columns} FROM {table}")) for name in ("then.db", "now.db"))
        assert size
        assert then <= now or table == versions.VERSION_TABLE, table
    assert len(list(store.structures())) == table_sizes("then.db")["structures"]
    assert store.check(repair=True).num_rows == 0
    assert store.evolve("Cu7", "gupta", max_force_calls=500).evolution_id == 1


def test_a_backup_is_the_same_store(full, cli, tmp_path):
    cli("backup", "copies/monday.db", "--db", full.location)
    copy = Store("copies/monday.db")
    for table in lasting_tables():
        assert copy.query(f"FROM raw.{table.name}") == full.query(f"FROM raw.{table.name}")
    assert contents(copy) == contents(full)
    with pytest.raises(InputError, match="already exists"):
        full.backup("copies/monday.db")
    with pytest.raises(InputError, match="the store itself"):
        copy.backup("copies/monday.db", force=True)
    assert [path.name for path in (tmp_path / "copies").iterdir()] == ["monday.db"]


def test_check_finds_each_fault_and_repairs_only_bookkeeping(full, engine, cli):
    assert "No problems" in cli("check", "--db", full.location).stdout
    leave_work_unfinished(full)
    assert full.check().num_rows == 0
    execute(full, "UPDATE jobs SET process_start = process_start - 60")
    execute(full, "UPDATE structures SET atom_count = 99 WHERE stage = 'generated'")
    execute(full, "UPDATE models SET settings = '{}' WHERE kind = 'bridge'")
    execute(full, "DROP TRIGGER stamp_energies_update" + " ON energies" * (engine == "postgresql"))
    unchecked = "SET LOCAL session_replication_role = replica; " * (engine == "postgresql")
    execute(full, f"{unchecked}UPDATE verdicts SET job_id = 999")
    lasting, before = ["dangling rows", "misshapen arrays", "altered model"], contents(full)
    assert full.check()["problem"].to_pylist() == [*lasting, "dead jobs", "stale claims", "missing triggers"]
    assert "verdicts whose job_id is not in jobs" in cli("check", "--repair", "--db", full.location, status=1).stdout
    assert full.check()["problem"].to_pylist() == lasting
    assert contents(full) == before


def test_an_index_that_lost_a_row_is_found_and_not_backed_up(original, tmp_path):
    path = original.backup("spoilt.db")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("PRAGMA writable_schema = 1")
        index = "WHERE name = 'ix_energies_job_id'"
        connection.execute(f"UPDATE sqlite_master SET sql = replace(sql, '(job_id)', '(energy)') {index}")
    assert Store(path).check()["problem"].to_pylist() == ["damaged file"]
    with pytest.raises(StoreError, match=r"damaged, so .* was not written"):
        Store(path).backup("copy.db")
    assert not (tmp_path / "copy.db").exists()


def test_removing_the_jobs_from_the_last_to_the_first_leaves_nothing(full):
    for (job,) in rows(full, "SELECT job_id FROM jobs WHERE kind != 'merge' ORDER BY job_id DESC"):
        assert full.remove(job, confirm=True).rows
    assert {name: left for name, left in contents(full).items() if left} == {}


def test_what_is_shown_is_what_goes_with_all_that_was_derived(full):
    before, job = contents(full), job_of(full, "train bridge")
    plan = full.remove(job)
    assert contents(full) == before
    assert "1 model name\n" in str(plan) and "_" not in str(plan)
    full.remove(job, confirm=plan)
    after = contents(full)
    assert plan.rows == {name: lost for name in before if (lost := (before[name] - after[name]).total())}
    assert {"models", "structures", "classifications", "energies", "training_pairs"} <= plan.rows.keys()
    assert scalar(full, "SELECT count(*) FROM structures WHERE origin = 'computed' AND kind = 'adsorbate'") == 0
    assert after["reactions"] == before["reactions"] and after["individuals"] == before["individuals"]
    assert scalar(full, f"SELECT state FROM jobs WHERE job_id = {job}") == "removed"
    assert "Nothing is left" in str(full.remove(job, confirm=True))
    assert full.check().num_rows == 0


def test_a_model_outlives_its_training_data(full):
    assert "1 model learned from these structures, and stays" in str(
        full.remove(job_of(full, "ingest pairs"), confirm=True)
    )
    assert "mine" in full.models()["name"].to_pylist()
    assert full.check().num_rows == 0


def test_later_jobs_keep_the_slab_and_model_but_not_a_sum_with_a_removed_term(store):
    scored = []
    for adsorbate in ("O", "H"):
        ingest = store.ingest_structures(slab(adsorbate), stage="relaxed")
        scored.append((ingest.job_id, store.score("emt").job_id))
    energy = rows(store, "SELECT adsorbate, energy FROM adsorption_energies WHERE adsorbate = 'H'")
    store.remove(scored[0][0], confirm=True)
    assert rows(store, "SELECT adsorbate, energy FROM adsorption_energies") == energy
    store.remove(scored[0][1], confirm=True)  # which relaxed the clean slab
    assert rows(store, "FROM adsorption_energies") == []
    store.score("emt")
    assert rows(store, "SELECT adsorbate, round(energy, 2) FROM adsorption_energies") == [("H", round(energy[0][1], 2))]


def test_another_evolution_keeps_the_minima_that_it_reached_too(store):
    first, second = (store.evolve("LJ13", seed=seed, max_force_calls=1500) for seed in (0, 1))
    sql = f"SELECT * EXCLUDE (teacher_id) FROM evolution_summary WHERE evolution_id = {second.evolution_id}"
    before = rows(store, sql)
    assert "other evolutions reached them" in str(store.remove(first.report.job_id, confirm=True))
    assert rows(store, sql) == before
    assert scalar(store, "SELECT count(*) FROM ranked_minima") == second.distinct_minima
    assert scalar(store, "SELECT count(*) FROM evolutions") == 1


def test_remove_asks_and_refuses_to_act_on_other_rows_than_it_showed(store):
    job = store.ingest_structures(many_starts(12), stage="initial").job_id
    command = ["remove", "--job", str(job), "--db", str(store.location)]
    refused = CliRunner().invoke(main, command, input="n\n")
    assert (refused.exit_code, "12 structures" in refused.stdout) == (1, True)
    plan = store.remove(job)
    store.generate()
    with pytest.raises(StoreError, match="has changed since"):
        store.remove(job, confirm=plan)
    with running(store._database(), "score", {}, False), pytest.raises(StoreError, match="is running"):
        store.remove(job, confirm=True)
    with pytest.raises(InputError, match="no job 99"):
        store.remove(99)
    assert "24 structures" in CliRunner().invoke(main, command, input="y\n").stdout
    assert scalar(store, "SELECT count(*) FROM structures") == 0


def test_a_backup_is_open_to_nobody_who_could_not_read_the_store(store, engine):
    store.ingest_structures(slab("O"), stage="initial")
    if engine == "sqlite":
        store.location.chmod(0o640)
    assert store.backup("copy.db").stat().st_mode & 0o777 == (0o640 if engine == "sqlite" else 0o600)
