import pytest

from tests.release.workbench import workbench


@pytest.fixture(scope="session")
def release_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("release-cache")


@pytest.fixture
def bench(tmp_path, release_cache):
    with workbench(tmp_path / "bench", release_cache) as opened:
        yield opened
