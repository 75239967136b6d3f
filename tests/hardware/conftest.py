import pytest

from provisioner.catalog.loader import load_catalog


@pytest.fixture
def hardware():
    return load_catalog().hardware
