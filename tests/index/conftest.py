import os
from pathlib import Path

import pytest

from tests.support.network import User


@pytest.fixture(autouse=True)
def plain_shell(tmp_path, monkeypatch):
    """An empty home, and no index, proxy or certificate of this machine."""
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")) or name.startswith(("SSL_", "XDG_", "NETRC")):
            monkeypatch.delenv(name)
    for name in ("PIP_CERT", "PIP_INDEX_URL", "PIP_DEFAULT_TIMEOUT", "UV_NO_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    Path(tmp_path, "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PROVISIONER_HTTP_RETRIES", "0")


@pytest.fixture
def user(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PROVISIONER_CACHE_DIR", str(tmp_path / "cache"))
    return User(cli, tmp_path)
