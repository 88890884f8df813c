import os
import subprocess
import threading
import traceback
from pathlib import Path

import pytest
from sqlalchemy import text

from benchmarks.kills import contents
from scripts.make_format_fixture import fill
from storehouse import Store, StoreError
from storehouse.models.bridge import Bridge
from storehouse.store import postgres, tables
from storehouse.store.query import views
from storehouse.store.rows import MANY, append, find_or_insert
from tests.helpers import COMMAND, STARTS, execute, many_starts, rows, scalar, slab
from tests.postgres import PASSWORD


def test_every_command_gives_the_same_rows_on_a_server(new_store, original, cli):
    store = new_store("postgresql")
    fill(store, original.location.parent)
    assert contents(store) == contents(original)
    for view in views().keys() - {"jobs"}:
        assert store.query(view).num_rows == original.query(view).num_rows, view
    assert store.status() == original.status()
    for command in (
        "screen --alloys Pt",
        "score --pending --model emt",
        "models",
        "why 2",
        "export out.traj --stage generated",
        "report report.html",
        "check",
    ):
        assert PASSWORD not in cli(*command.split(), "--db", store.location).output
    assert PASSWORD not in Path("report.html").read_text() + str(store.query("FROM raw.jobs").to_pylist())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda url: url.replace(PASSWORD, f"not-{PASSWORD}"), "refused the login"),
        (lambda url: url + "x", "createdb"),
        (lambda url: url, "no store at"),
        (lambda url: url.replace(f":{PASSWORD}", "") + f"?password={PASSWORD}&nonsense=1", "nonsense"),
        (lambda url: url.replace(PASSWORD, f"a@{PASSWORD}"), "%40"),
        (lambda url: url.replace(PASSWORD, f"a@b/{PASSWORD}"), "%40"),
        (lambda url: url.replace("@127.0.0.1", ""), "malformed"),
        (lambda url: url.replace("://", ":/"), "named by a URL"),
        (lambda url: url.replace("postgresql", "mysql"), "A store is a path"),
        (lambda url: f"dbname=mine password={PASSWORD}", "named by a URL"),
    ],
)
def test_no_error_or_traceback_shows_the_password(server, spoil, message):
    location = spoil(server.new_database() if message == "no store at" else server.url("postgres"))
    with pytest.raises(StoreError, match=message) as raised:
        Store(location).status()
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


def test_the_end_of_a_password_among_the_options_is_not_taken_for_the_host():
    with pytest.raises(StoreError, match="%40"):
        postgres.parse_url(f"postgresql://ada@127.0.0.1:5432/mine?password=a@{PASSWORD}")


def test_a_url_given_as_an_input_loses_its_password(new_store, server):
    store = new_store("postgresql")
    command = [COMMAND, "ingest", "structures", STARTS, store.location, "--stage", "initial", "--db", store.location]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"STOREHOUSE_TRACEBACK": "1"})
    ((parameters, summary),) = rows(store, "SELECT parameters, summary FROM jobs")
    for told in (parameters, summary, done.stdout + done.stderr):
        assert "ada:***@" in told
        assert PASSWORD not in told


def test_another_programs_database_is_refused(server):
    import psycopg

    with psycopg.connect(url := server.new_database()) as connection:
        connection.execute("CREATE TABLE orders (id int)")
    with pytest.raises(StoreError, match="another program's database"):
        Store(url).ingest_structures(slab(), stage="initial")


def test_ids_go_past_32_bits(new_store):
    store = new_store("postgresql")
    store.ingest_structures(slab("H"), stage="initial")
    for table in ("structures", "jobs", "slabs", "tasks"):
        execute(store, f"SELECT setval('{table}_id_seq', {2**33})")
    store.ingest_structures(slab("O", metal="Pd"), stage="initial")
    assert store.generate().added.total() == 2
    assert "generated" in str(store.why(2**33 + 1))
    assert store.read_arrays()["ids"].tolist() == [1, *range(2**33 + 1, 2**33 + 4)]
    assert scalar(store, "SELECT count(*) FROM generated_structures") == 2


@pytest.mark.parametrize("count", [2, 2 * MANY])
def test_awkward_values_and_repeated_rows_are_stored_in_few_or_many(store, count):
    store.ingest_structures(slab("O"), stage="initial")
    models = [
        {"key": str(n), "kind": "a\0\t\\N\n'", "settings": {"x": float("inf"), "\0": n}, "job_id": 1}
        for n in range(count)
    ]
    with store._database().writing() as connection:
        first = find_or_insert(connection, tables.models, models[1:])
        append(connection, tables.models, models)
        ids = find_or_insert(connection, tables.models, models + models)
        stored = connection.execute(tables.models.select().where(tables.models.c.id == ids[0])).one()
        assert connection.scalar(text("SELECT count(*) FROM models")) == count
    assert ids[1:count] == first == ids[count + 1 :]
    assert (stored.kind.replace("␀", "\0"), stored.settings) == (models[0]["kind"], models[0]["settings"])


def test_a_job_waits_out_a_restart_between_its_transactions(new_store, server, monkeypatch):
    store, generate = new_store("postgresql"), Bridge.generate
    store.ingest_structures(many_starts(20), stage="initial")
    back = threading.Timer(0.7, server.start)

    def crash_once(*arguments, **options):
        monkeypatch.setattr(Bridge, "generate", generate)
        server.stop()
        back.start()
        return generate(*arguments, **options)

    monkeypatch.setattr(Bridge, "generate", crash_once)
    assert store.generate().added.total() == 20
    back.join()
    assert store.check().num_rows == 0


def test_a_restart_inside_a_transaction_loses_only_that_batch(new_store, server, monkeypatch):
    from storehouse.store import work

    store, calm, add_failures, batches = new_store("postgresql"), new_store(), work.add_failures, []
    for each in (store, calm):
        each.ingest_structures(many_starts(20), stage="initial")
    calm.generate()

    def crash_in_the_second(*arguments):
        batches.append(arguments)
        if len(batches) == 2:
            server.stop()
            server.start()
        add_failures(*arguments)

    monkeypatch.setattr(work, "add_failures", crash_in_the_second)
    with pytest.raises(StoreError, match=r"cannot be reached.*run the command again"):
        store.generate()
    assert store.generate().added.total() == 4
    assert contents(store) == contents(calm)
    assert store.check().num_rows == 0
