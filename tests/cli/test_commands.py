import csv
import io
import json
import subprocess
import sys

import click
import pyarrow.parquet
import pytest

from storehouse.cli.main import main
from storehouse.store.query import views
from tests.helpers import RELAXED, ROOT, STARTS, slab


def commands(group=main, prefix=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, (*prefix, name))
        else:
            yield (*prefix, name)


@pytest.mark.parametrize("words", list(commands()), ids=" ".join)
def test_every_command_has_an_example_and_a_place_in_the_manual(cli, words):
    usage = f"storehouse {' '.join(words)}"
    assert usage in cli(*words, "--help").stdout.partition("Example:")[2]
    assert usage in (ROOT / "docs" / "commands.md").read_text()


def test_every_view_is_in_the_manual():
    manual = (ROOT / "docs" / "schema.md").read_text()
    assert [view for view in views() if f"`{view}`" not in manual] == []


def test_from_pairs_to_an_export(cli, tmp_path):
    assert "24 relaxed structures" in cli("ingest", "pairs", STARTS, RELAXED, "--method", "EMT").stdout
    assert "--model mine" in cli("train", "bridge", "--name", "mine", "--from", "shipped", "--epochs", 2).stderr
    assert "24 generated structures by mine" in cli("generate", "--pending", "--model", "mine").stdout
    assert "Nothing is pending" in cli("generate", "--pending", "--model", "mine").stdout
    status = {row["item"]: row["count"] for row in json.loads(cli("status", "--format", "json").stdout)}
    assert (status["pending for mine"], status["pending for shipped"]) == (0, 24)
    assert [row["kind"] for row in json.loads(cli("models", "--format", "json").stdout)] == [
        "method",
        "bridge",
        "bridge",
        "sites",
        "classifier",
    ]
    tree = cli("why", 49).stdout
    assert tree.index("structure 1: initial") < tree.index("starts.extxyz, entry 0") < tree.index("model: mine")
    cli("export", "out.traj", "--stage", "generated")
    assert (tmp_path / "out.traj").exists()


def test_db_goes_before_or_after_the_command_or_in_the_environment(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("STOREHOUSE_DB", "c.db")
    ingest = ("ingest", "structures", STARTS, "--stage", "initial")
    cli("--db", "a 100%?.db", *ingest)
    cli(*ingest, "--db", "sqlite:///b.db")
    cli(*ingest)
    assert {path.name for path in tmp_path.iterdir()} == {"a 100%?.db", "b.db", "c.db"}


def test_errors_are_messages_and_the_status_says_that_some_input_failed(cli):
    assert "no store at" in cli("status", status=1).stderr
    result = cli("ingest", "structures", "missing.xyz", STARTS, "--stage", "initial", status=1)
    assert "24 initial structures" in result.stdout
    assert "missing.xyz does not exist" in result.stdout
    assert "no structure 999" in cli("why", 999, status=1).stderr


def test_generate_fails_only_if_every_start_did(cli, store):
    store.ingest_structures(slab("O", metal="U"), stage="initial")
    assert "never saw U" in cli("generate", "--pending", status=1).stdout
    store.ingest_structures(slab("O"), stage="initial")
    assert "never saw U" in cli("generate", "--pending", "--retry-failed").stdout


def test_output_formats_keep_text_as_text(cli, paired):
    sql = "SELECT '=1+1' formula, -1.5 energy, sum(1) n, chr(27) || '[2J' control, 'nan'::DOUBLE x"
    assert list(csv.reader(io.StringIO(cli("query", sql, "--format", "csv").stdout)))[1][:3] == [
        "'=1+1",
        "-1.5",
        "1",
    ]
    assert json.loads(cli("query", sql, "--format", "json").stdout) == [
        {"formula": "=1+1", "energy": -1.5, "n": 1, "control": "\x1b[2J", "x": None}
    ]
    assert "\\x1b[2J" in cli("query", sql).stdout
    parquet = cli("query", "structures", "--format", "parquet").stdout_bytes
    assert pyarrow.parquet.read_table(io.BytesIO(parquet)).to_pylist() == paired.query("structures").to_pylist()


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], {"numpy", "sqlalchemy"}),
        (["status"], {"alembic"}),
        (["models"], set()),
        (["query", "structures"], set()),
    ],
)
def test_light_commands_import_nothing_heavy(paired, arguments, absent):
    assert not modules_of(arguments) & (absent | {"torch", "pymatgen", "numba"})


@pytest.mark.parametrize("command", ["generate", "classify"])
def test_finding_that_nothing_is_pending_loads_no_network(paired, command, cli):
    paired.generate()
    paired.classify()
    assert "torch" not in modules_of([command, "--pending"])
    assert "is not a device" in cli(command, "--pending", "--device", "gpu9", status=1).output


def modules_of(arguments):
    script = f"from storehouse.cli.main import main; main({arguments}, standalone_mode=False)"
    script += "; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "storehouse.api" in loaded
    return set(loaded)


def test_a_url_in_the_wrong_place_keeps_its_password(cli):
    for arguments in (["status"], [], ["why"]):
        output = cli(*arguments, "postgresql://ada:secret@127.0.0.1/store", status=2).output
        assert "ada:" in output
        assert "secret" not in output
