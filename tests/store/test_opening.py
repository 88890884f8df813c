import shutil
import sqlite3
from contextlib import closing

import ase.db
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, inspect
from sqlalchemy.dialects import postgresql
from sqlalchemy.schema import CheckConstraint, CreateTable

from storehouse import Store, StoreError
from storehouse.store import database, tables, versions
from tests.helpers import raw, slab, table_sizes


def test_the_migrations_equal_the_tables(paired):
    with create_engine(f"sqlite:///{paired.location}").connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": versions.VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
        for name, table in tables.metadata.tables.items():  # Alembic does not compare these
            declared = {str(rule.sqltext) for rule in table.constraints if isinstance(rule, CheckConstraint)}
            assert {rule["sqltext"] for rule in inspect(connection).get_check_constraints(name)} == declared


def test_the_tables_compile_for_postgresql():
    for table in tables.metadata.sorted_tables:
        assert "BLOB" not in str(CreateTable(table).compile(dialect=postgresql.dialect()))


def test_reading_refuses_a_missing_store_and_does_not_create_it(store):
    with pytest.raises(StoreError, match="no store at"):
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
def test_unusable_files_are_refused_and_left_untouched(paired, spoil, message):
    spoil(paired.location)
    before = paired.location.read_bytes()
    for use in (Store.status, lambda store: store.ingest_structures(slab(), stage="initial")):
        with pytest.raises(StoreError, match=message):
            use(Store(paired.location))
    assert paired.location.read_bytes() == before


def test_a_locked_store_gives_a_bounded_wait_and_a_way_out(paired, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT", 0.1)
    with closing(sqlite3.connect(paired.location, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(StoreError, match=r"locked by another process.*run the command again"):
            Store(paired.location).status()


def test_a_server_url_is_refused_without_its_password():
    with pytest.raises(StoreError, match="Only SQLite") as raised:
        Store("postgresql://me:secret@localhost/db").status()
    assert "secret" not in str(raised.value)


@pytest.fixture
def next_release(paired, tmp_path, monkeypatch):
    """Adds a revision to a copy of the history, which makes `paired` an older store."""

    def add(ending=""):
        history = shutil.copytree(versions.MIGRATIONS, tmp_path / "history")
        (history / "versions" / "9000_later.py").write_text(
            "import sqlalchemy as sa\nfrom alembic import op\n"
            f"revision, down_revision = '9000', '{versions.newest_revision()}'\n"
            "def upgrade():\n"
            "    with op.batch_alter_table('structures', recreate='always') as batch:\n"
            "        batch.add_column(sa.Column('later', sa.Text))\n"
            f"    {ending}\n"
        )
        monkeypatch.setattr(versions, "MIGRATIONS", history)

    return add


def test_an_older_store_is_backed_up_then_migrated(paired, next_release):
    sizes, old = table_sizes(paired.location), versions.newest_revision()
    next_release()
    Store(paired.location).status()
    assert raw(paired.location, "SELECT count(*), count(later) FROM structures") == [(48, 0)]
    (backup,) = paired.location.parent.glob("*.bak")
    assert raw(backup, "SELECT * FROM storehouse_version") == [(old,)]
    assert table_sizes(backup) == table_sizes(paired.location) == sizes


def test_a_migration_that_fails_changes_nothing(paired, next_release):
    before = paired.location.read_bytes()
    next_release(ending="raise RuntimeError('half way')")
    with pytest.raises(RuntimeError, match="half way"):
        Store(paired.location).status()
    assert paired.location.read_bytes() == before
