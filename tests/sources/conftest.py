import pytest


@pytest.fixture(autouse=True)
def no_real_hub(monkeypatch, tmp_path):
    """No test has the user's key, reaches the real hub or touches the user's count of requests."""
    monkeypatch.delenv("CATHUB_API_KEY", raising=False)
    monkeypatch.setenv("STOREHOUSE_HUB_URL", "unset-in-tests")
    monkeypatch.setattr("platformdirs.user_state_path", lambda name: tmp_path / "state")
