"""Here `store`, and every fixture that builds on it, runs on both engines."""

from itertools import count

import pytest

from scripts.make_format_fixture import fill
from storehouse import Store
from tests.postgres import Server, programs


@pytest.fixture(scope="session")
def server():
    if not programs():
        pytest.skip("needs PostgreSQL's initdb and pg_ctl")
    with Server() as running:
        yield running


@pytest.fixture
def new_store(request, tmp_path):
    names = (tmp_path / f"storehouse{number or ''}.db" for number in count())

    def make(engine="sqlite"):
        location = next(names) if engine == "sqlite" else request.getfixturevalue("server").new_database()
        return Store(location, progress=False)

    return make


@pytest.fixture(params=["sqlite", "postgresql"])
def engine(request):
    return request.param


@pytest.fixture
def store(new_store, engine):
    return new_store(engine)


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A SQLite store with rows in every table of results. Tests do not change it."""
    folder = tmp_path_factory.mktemp("original")
    store = Store(folder / "original.db", progress=False)
    with pytest.MonkeyPatch.context() as patch:  # it is made before `isolated` takes effect
        patch.setenv("STOREHOUSE_CACHE", str(folder / "cache"))
        patch.delenv("CATHUB_API_KEY", raising=False)
        fill(store, folder)
    return store


@pytest.fixture
def full(store, original):
    store.merge(original)
    return store
