import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import ase.db
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text
from sqlalchemy.schema import CheckConstraint

from benchmarks.kills import contents, later_history
from storehouse import Store, StoreError
from storehouse.store import database, tables, versions
from tests.helpers import execute, raw, slab


def test_the_migrations_equal_the_tables(paired, engine):
    with paired._database().reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": versions.VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
        for name, table in tables.metadata.tables.items():  # Alembic does not compare these
            declared = {rule.name: str(rule.sqltext) for rule in table.constraints if isinstance(rule, CheckConstraint)}
            found = {rule["name"]: rule["sqltext"] for rule in inspect(connection).get_check_constraints(name)}
            assert found == declared if engine == "sqlite" else found.keys() == declared.keys()  # it respells them


only_files = pytest.mark.parametrize("engine", ["sqlite"])


@only_files
def test_reading_refuses_a_missing_store_and_does_not_create_it(store):
    with pytest.raises(StoreError, match=r"no store at.*screen`, `enumerate`, `evolve` or `ingest"):
        store.status()
    assert not store.location.exists()


def make_newer(path):
    raw(path, "UPDATE storehouse_version SET version_num = '9999'")


def make_foreign(path):
    path.unlink()
    ase.db.connect(path).write(slab())


def make_text(path):
    path.write_text("slab,energy\n" * 500)


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def overwrite_a_page(path):
    ((page,),) = raw(path, "SELECT rootpage FROM sqlite_master WHERE name = 'energies'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (make_newer, "newer storehouse"),
        (make_foreign, "another program's database"),
        (make_text, "not a storehouse store"),
        (cut_short, "damaged"),
        (overwrite_a_page, "damaged"),
    ],
)
@only_files
def test_unusable_files_are_refused_and_left_untouched(paired, spoil, message):
    spoil(paired.location)
    before = paired.location.read_bytes()
    for use in (Store.status, lambda store: store.ingest_structures(slab(), stage="initial")):
        with pytest.raises(StoreError, match=message):
            use(Store(paired.location))
    assert paired.location.read_bytes() == before


@only_files
def test_a_locked_store_gives_a_bounded_wait_and_a_way_out(paired, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT", 0.1)
    with closing(sqlite3.connect(paired.location, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StoreError, match=r"locked by another process.*run the command again"):
            Store(paired.location).status()


def test_a_newer_store_is_refused(paired):
    execute(paired, "UPDATE storehouse_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer storehouse"):
        Store(paired.location).status()


def test_an_older_store_is_migrated_and_a_file_is_backed_up_first(paired, engine, tmp_path, monkeypatch):
    before = contents(paired)
    if engine == "sqlite":
        paired.location.chmod(0o640)
    with monkeypatch.context() as patch:
        patch.setattr(versions, "MIGRATIONS", later_history(tmp_path))
        store = Store(paired.location)
        assert store.check().num_rows == 0
        with store._database().reading() as connection:
            assert connection.execute(text("SELECT count(*), count(later) FROM structures")).one() == (48, 0)
    if engine == "sqlite":
        (backup,) = tmp_path.glob("*.bak")
        assert contents(Store(backup)) == before
        assert backup.stat().st_mode & 0o777 == 0o640


def test_a_migration_that_fails_changes_nothing(paired, tmp_path, monkeypatch):
    before = contents(paired)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="half way"):
        patch.setattr(versions, "MIGRATIONS", later_history(tmp_path, ending="raise RuntimeError('half way')"))
        Store(paired.location).status()
    assert contents(Store(paired.location)) == before
    assert paired.check().num_rows == 0


def test_a_migration_that_is_killed_after_an_earlier_step_dropped_a_table_loses_nothing(paired, engine, tmp_path):
    before, history = contents(paired), later_history(tmp_path, ending="op.drop_table('energy_terms')")
    (history / "versions" / "9001_fatal.py").write_text(
        "import os\nrevision, down_revision = '9001', '9000'\ndef upgrade():\n    os.kill(os.getpid(), 9)\n"
    )
    script = (
        "import pathlib, sys; from storehouse import Store; from storehouse.store import versions; "
        "versions.MIGRATIONS = pathlib.Path(sys.argv[1]); Store(sys.argv[2]).status()"
    )
    done = subprocess.run([sys.executable, "-c", script, history, paired.location], capture_output=True, text=True)
    assert done.returncode == -signal.SIGKILL
    assert ("no copy is made" if engine == "postgresql" else "Its backup is") in done.stderr
    assert contents(Store(paired.location)) == before
    assert paired.check().num_rows == 0
