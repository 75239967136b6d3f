import pytest

from tests.support.environments import env, own_python, shop  # noqa: F401
from tests.support.real_wheels import scratch  # noqa: F401


@pytest.fixture(autouse=True)
def no_system_packages(tmp_path, monkeypatch):
    """Reading this machine's dpkg lists for each run would take a fifth of these tests' time."""
    monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path / "no-dpkg"))
