import pytest

from tests.support.environments import env, own_python, shop  # noqa: F401
from tests.support.lock_folders import locked, make_lock, step, write_lock
from tests.support.real_wheels import scratch  # noqa: F401


@pytest.fixture(autouse=True)
def no_system_packages(tmp_path, monkeypatch):
    """Reading this machine's dpkg lists for each run would take a fifth of these tests' time."""
    monkeypatch.setenv("DPKG_ADMINDIR", str(tmp_path / "no-dpkg"))


@pytest.fixture
def sync(cli, env, shop):  # noqa: F811
    """Sync to a lock of these wheels."""

    def run(*artifacts, options=(), to=env, **fields):
        lock = write_lock(make_lock(step("all", *map(locked, shop.add(*artifacts))), **fields))
        return cli("sync", lock, "--env", to, "--json", *shop.options, *options)

    return run
