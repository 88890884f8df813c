import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from storehouse import Store
from storehouse.cli.main import main
from tests.helpers import RELAXED, STARTS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's store or cache, and none can reach the real bulk copy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STOREHOUSE_DB", raising=False)
    monkeypatch.setenv("STOREHOUSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("STOREHOUSE_BULK_URL", "unset-in-tests")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "storehouse.db", progress=False)


@pytest.fixture
def paired(store):
    store.ingest_pairs(STARTS, RELAXED, method="EMT")
    return store


@pytest.fixture
def cli():
    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


_REFERENCE = os.environ.get("STOREHOUSE_REFERENCE_DATA")
_REFERENCE_PATH = Path(_REFERENCE).absolute() if _REFERENCE else None


@pytest.fixture(scope="session")
def reference():
    if _REFERENCE_PATH is None:
        pytest.skip("needs the real DFT data: set STOREHOUSE_REFERENCE_DATA")
    return _REFERENCE_PATH


@pytest.fixture(params=["simulated", "cuda"])
def both(request):
    """Run `function(device, ...)` on the CPU and on a GPU."""
    import torch

    from tests.simulated_gpu import on_simulated_gpu

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")

    def run(function, *arguments):
        on_cpu = function("cpu", *arguments)
        if request.param == "cuda":
            return on_cpu, function("cuda", *arguments)
        return on_cpu, on_simulated_gpu(function, request.param, *arguments)

    return run
