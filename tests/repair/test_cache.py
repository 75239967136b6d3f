"""Environments share unpacked wheels through the cache."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support.environments import Venv, diagnosis
from tests.support.wheels import wheel

ORIGINAL = "VALUE = 1\n"
FOO = wheel("foo", "1.0", files={"foo/__init__.py": ORIGINAL, "foo/other.py": ""})


@pytest.fixture
def new(sync, tmp_path):
    """Sync a new environment, and return one of its files."""

    def make(name, *artifacts):
        assert sync(*artifacts or [FOO], to=tmp_path / name).status == 0
        return Venv(tmp_path / name).site / "foo/__init__.py"

    return make


def test_environments_share_code_but_no_metadata(new):
    first, second = new("first"), new("second")
    assert first.samefile(second)
    assert {path.stat().st_nlink for path in first.parents[1].glob("*.dist-info/*")} == {1}


def hide_an_edit(file):
    status = file.stat()
    file.write_text("VALUE = 2\n")
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    "edit", [lambda file: file.write_text("longer than it was"), hide_an_edit, lambda file: file.chmod(0o600)]
)
def test_an_edit_never_reaches_a_new_environment(cli, new, edit):
    first = new("first")
    edit(first)
    edited = first.read_text(), first.stat().st_mode
    second = new("second")
    assert (second.read_text(), second.stat().st_mode & 0o777) == (ORIGINAL, 0o644)
    assert (first.read_text(), first.stat().st_mode) == edited
    assert first.with_name("other.py").samefile(second.with_name("other.py"))
    assert diagnosis(cli, "second", "--deep") == {}


@pytest.mark.parametrize("name", ["files.json", "other.py"])
def test_a_damaged_cache_is_unpacked_again(cli, new, name):
    new("first")
    next(Path(os.environ["PROVISIONER_CACHE_DIR"]).rglob(name)).unlink()
    new("second")
    assert diagnosis(cli, "second", "--deep") == {}


def test_copies_can_be_asked_for(cli, new, sync, monkeypatch):
    monkeypatch.setenv("PROVISIONER_LINK_MODE", "copy")
    assert new("first").stat().st_nlink == 1
    monkeypatch.setenv("PROVISIONER_LINK_MODE", "soft")
    assert sync(FOO).status == 2


def test_pruning_deletes_only_what_no_environment_uses(cli, new):
    def unpacked():
        return next(part for part in cli("cache", "--json").json["parts"] if part["name"] == "unpacked")

    stranger = Path(os.environ["PROVISIONER_CACHE_DIR"], "notes.txt")
    stranger.write_text("mine")
    first = new("first")
    new("second", wheel("foo", "2.0", files={"foo/__init__.py": "#" * 100_000}))
    shutil.rmtree("second")
    assert unpacked()["shared_bytes"] == len(ORIGINAL)
    assert 100_000 < cli("cache", "prune", "--json").json["freed_bytes"] < 105_000
    assert first.stat().st_nlink == 2
    assert cli("cache", "prune", "--all").status == 0
    assert (unpacked()["bytes"], first.read_text(), stranger.read_text()) == (0, ORIGINAL, "mine")
