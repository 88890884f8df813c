import errno
import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from storehouse import QueryError, Store
from storehouse.store import columnar, stamps, tables
from tests.helpers import execute, many_starts, rows, scalar, slab

SQL = "SELECT structure_id, formula, flags, job_id FROM structures"


@pytest.fixture(autouse=True)
def tiny_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr(stamps, "BLOCK_BITS", 2)
    monkeypatch.setenv("STOREHOUSE_CACHE", str(tmp_path / "it's a=cache"))


@pytest.fixture
def cached(store):
    store.ingest_structures(many_starts(14), stage="initial")
    store.query(SQL)
    return store


def files(store):
    return sorted(columnar.folder_of(store._database()).iterdir())


def afresh(store, sql):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columnar, "SMALL", 2**62)
        return store.query(sql)


def test_only_changed_blocks_of_the_tables_in_use_are_read(cached):
    before = set(files(cached))
    assert not any(file.name.startswith("energies") for file in before)
    execute(cached, "UPDATE structures SET formula = 'X' WHERE id = 9")
    assert scalar(cached, "SELECT structure_id FROM structures WHERE formula = 'X'") == 9
    assert [file.name.split(".")[:2] for file in set(files(cached)) - before] == [["structures", "2"]]


CHANGES = (
    "UPDATE structures SET formula = formula || 'x' WHERE id = {n}",
    "INSERT INTO verdicts VALUES ({n}, 'bad', 'because', 1) ON CONFLICT DO NOTHING",
    "DELETE FROM verdicts WHERE structure_id <= {n}",
    "UPDATE verdicts SET structure_id = {n}, check_name = check_name || structure_id",
)


@settings(max_examples=4, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(CHANGES), st.integers(1, 14)), min_size=3, max_size=5))
def test_no_change_leaves_a_stale_answer(cached, changes):
    for sql, number in [(CHANGES[1], 7), *changes]:
        execute(cached, sql.format(n=number))
        assert cached.query(SQL) == afresh(cached, SQL)


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT OR REPLACE INTO structures SELECT 20, {columns} FROM structures WHERE id = 2",
        "UPDATE OR REPLACE structures SET key = (SELECT key FROM structures WHERE id = 2) WHERE id = 13",
        "UPDATE OR REPLACE structures SET parent_id = 1 WHERE id = 28",
    ],
)
@pytest.mark.parametrize("engine", ["sqlite"])
def test_a_row_that_or_replace_displaces_from_another_block_is_gone(cached, sql):
    cached.generate()
    before = cached.query(SQL).num_rows
    execute(cached, sql.format(columns=", ".join(tables.structures.c.keys()[1:])))
    assert cached.query(SQL) == afresh(cached, SQL)
    assert cached.query(SQL).num_rows == before - 1


def test_an_upsert_is_seen_but_a_row_that_is_passed_over_costs_no_block(cached):
    insert = (
        f"INSERT INTO structures SELECT 20, {', '.join(tables.structures.c.keys()[1:])} FROM structures WHERE id = 2"
    )
    before = files(cached)
    execute(cached, f"{insert} ON CONFLICT DO NOTHING")
    cached.query(SQL)
    assert files(cached) == before
    execute(cached, f"{insert} ON CONFLICT (key) DO UPDATE SET formula = 'X'")
    assert scalar(cached, "SELECT formula FROM structures WHERE structure_id = 2") == "X"


def test_a_bulk_write_is_seen_and_leaves_the_triggers_in_place(cached):
    arrays = cached.read_arrays()
    arrays["positions"] += 0.01
    cached.write_arrays(arrays, stage="initial", like=arrays["ids"])
    assert cached.query(SQL)["structure_id"].to_pylist() == list(range(1, 29))
    assert cached.check().num_rows == 0


def test_a_restored_backup_that_takes_another_course(new_store):
    store = new_store()
    store.ingest_structures(many_starts(6), stage="initial")
    store.backup("old.db")
    for adsorbate in "HN":
        shutil.copy("old.db", store.location)
        store.ingest_structures(slab(adsorbate), stage="initial")
        assert scalar(Store(store.location), "SELECT adsorbate FROM structures WHERE structure_id = 7") == adsorbate


def test_without_its_triggers_the_cache_is_not_used(cached, engine):
    execute(cached, "DROP TRIGGER stamp_structures_update" + " ON structures" * (engine == "postgresql"))
    execute(cached, "UPDATE structures SET formula = 'X'")
    assert rows(cached, "SELECT DISTINCT formula FROM structures") == [("X",)]
    cached.check(repair=True)
    assert rows(cached, "SELECT DISTINCT formula FROM structures") == [("X",)]


def test_a_damaged_or_unwritable_cache_costs_only_time(cached, monkeypatch, tmp_path):
    expected = afresh(cached, SQL)
    files(cached)[-1].write_bytes(b"cut short")
    assert cached.query(SQL) == expected
    assert b"cut short" not in [file.read_bytes() for file in files(cached)]
    (tmp_path / "file").touch()
    monkeypatch.setenv("STOREHOUSE_CACHE", str(tmp_path / "file"))
    assert cached.query(SQL) == expected


def test_superseded_files_go_and_a_query_reads_nothing_beside_the_cache(cached):
    count, folder = len(files(cached)), files(cached)[0].parent
    for file in files(cached):
        os.utime(file, (0, time.time() - 2 * columnar.KEPT_SUPERSEDED))
    execute(cached, "UPDATE structures SET formula = 'X'")
    cached.query(SQL)
    assert len(files(cached)) == count
    (folder.parent / "secret.txt").write_text("secret")
    with pytest.raises(QueryError, match="Permission"):
        cached.query("FROM read_text('{}/../secret.txt')".format(str(folder).replace("'", "''")))


def test_users_who_share_a_cache_have_a_private_folder_each(cached, monkeypatch):
    mine = files(cached)[0].parent.parent
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    cached.query(SQL)
    theirs = files(cached)[0].parent.parent
    assert mine != theirs
    assert mine.stat().st_mode & 0o77 == theirs.stat().st_mode & 0o77 == 0


def test_a_cache_that_may_not_be_entered_costs_only_time(cached, monkeypatch):
    expected, folder, stat = afresh(cached, SQL), files(cached)[0].parent, Path.stat

    def refusing(path, **options):
        if path.parent == folder:
            raise PermissionError(errno.EACCES, "Permission denied")
        return stat(path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", refusing)
        assert cached.query(SQL) == expected


def test_what_a_killed_query_left_is_dropped(cached):
    left = files(cached)[0].parent / ".storehouse-killed" / "structures.0.0.parquet"
    left.parent.mkdir()
    left.touch()
    os.utime(left.parent, (0, 0))
    execute(cached, "UPDATE structures SET formula = 'X'")
    cached.query(SQL)
    assert not left.parent.exists()
