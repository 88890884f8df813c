import pytest


@pytest.fixture(scope="module", autouse=True)
def no_weights_within_reach(tmp_path_factory):
    """MACE and fairchem see neither the user's caches nor the model hub."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FAIRCHEM_CACHE_DIR", str(tmp_path_factory.mktemp("fairchem")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield
