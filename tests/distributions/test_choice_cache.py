import pytest

from provisioner._base.storage import cache_folder
from provisioner.distributions.sources import Sources
from provisioner.index import client
from provisioner.model.indexes import DEFAULT_INDEX, Indexes
from provisioner.model.platform import Platform
from tests.support.wheels import sdist, wheel

PLATFORM = Platform("3.12", "x86_64", "2.35")


def choose(index, platform=PLATFORM):
    return Sources(client.IndexClient(Indexes(index.url), {})).choice("pkg", DEFAULT_INDEX, platform)


@pytest.mark.parametrize("html_only", [False, True])
def test_an_unchanged_page_gives_the_same_choice_and_is_not_parsed_again(index, monkeypatch, html_only):
    index.html_only = html_only
    index.add(wheel("pkg", "1.0"), wheel("pkg", "2.0", tag="cp39-cp39-win_amd64"), sdist("pkg", "2.0"))
    first = choose(index)
    monkeypatch.setattr(client, "parse_page", None)

    assert choose(index) == first
    assert (list(first.files), first.unfit["2.0"].name) == (["1.0"], "pkg-2.0.tar.gz")


def test_a_new_release_a_yank_and_another_target_are_seen_at_once(index):
    old = wheel("pkg", "1.0")
    index.add(old)
    assert list(choose(index).files) == ["1.0"]

    index.add(wheel("pkg", "2.0", tag="cp312-cp312-linux_x86_64"))
    index.yanked.add(old.name)

    assert {version: file.yanked for version, file in choose(index).files.items()} == {"1.0": True, "2.0": False}
    assert list(choose(index, Platform("3.11", "x86_64", "2.35")).files) == ["1.0"]


@pytest.mark.parametrize(("setting", "form"), [("signature", "sig={}"), ("prefix", "/{}")])
def test_no_token_is_written_to_the_cache(index, setting, form):
    token = "9fK2mQ7xLp4Rz8Vw1Nc6Tb3Y"
    setattr(index, setting, form.format(token))
    index.add(wheel("pkg", "1.0"))

    assert token in choose(index).files["1.0"].url
    assert not [path for path in cache_folder("").rglob("*") if path.is_file() and token.encode() in path.read_bytes()]
