import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from storehouse import Store
from tests.helpers import STARTS


def test_the_suggested_command_works_on_the_same_store(cli):
    said = cli("ingest", "structures", STARTS, "--stage", "initial", "--db", "my study.db").stderr
    program, *arguments = shlex.split(said.rpartition("Next:")[2])
    assert program == "storehouse"
    assert "24 generated structures" in cli(*arguments).stdout
    assert "Nothing is pending" in cli("generate", "--db", "my study.db").stdout


@pytest.mark.parametrize(("error", "status"), [(ValueError, 70), (PermissionError, 1)])
def test_an_unexpected_error_has_a_traceback_only_if_asked(cli, monkeypatch, error, status):
    def fail(_):
        raise error("at postgresql://ada:secret@server/store")

    monkeypatch.setattr(Store, "status", fail)
    monkeypatch.delenv("STOREHOUSE_TRACEBACK", raising=False)
    said = cli("status", status=status).stderr
    assert "at postgresql://ada:***@" in said
    assert ("--traceback" in said) == (status == 70)
    with pytest.raises(error):
        cli("--traceback", "status")
    monkeypatch.setenv("STOREHOUSE_TRACEBACK", "1")
    with pytest.raises(error):
        cli("status")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_as_the_help_says(cli, tmp_path):
    expected = {
        "scr": "screen",
        "ingest pa": "pairs",
        "rerank Au13 --rel": "--relax",
        "evolve Au13 --model gu": "gupta",
        "export out.xyz --stage gen": "generated",
        "query orr": "orr_candidates",
    }
    script = [
        cli("--help").stdout.splitlines()[-1],
        "completer=$(complete -p storehouse | sed 's/.*-F //; s/ .*//')",
        'tab() { COMP_WORDS=(storehouse "$@") COMP_CWORD=$# COMPREPLY=(); $completer storehouse; echo $COMPREPLY; }',
        *(f"tab {typed}" for typed in expected),
    ]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    shell = subprocess.run(["bash", "-c", "\n".join(script)], env=environment, capture_output=True, text=True)
    assert shell.stdout.splitlines() == list(expected.values()), shell.stderr
    assert not list(tmp_path.glob("*.db"))
