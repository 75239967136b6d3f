import pytest

from tests.support.docker import engine, registry, running_engine  # noqa: F401
from tests.support.lock_folders import Environment


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path / "my env")
