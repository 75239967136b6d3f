import random

import pytest

from tests.support.environments import torch_wheel
from tests.support.lock_folders import locked, make_lock, step, write_lock
from tests.support.wheels import wheel

BIG = wheel(
    "big",
    "1.0",
    files={"big/small.py": "VALUE = 1\n", "big/library.bin": random.Random(0).randbytes(14_000_000)},
)
SMALL = wheel("small", "1.0")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setenv("PROVISIONER_HTTP_RETRIES", "1")


@pytest.fixture
def repair(cli, env, index):
    (env.install(BIG).site / "big/small.py").unlink()
    index.add(BIG)
    return lambda *options: cli("repair", "--env", env, "--index-url", index.url, "--json", *options)


@pytest.mark.parametrize("html", [False, True])
def test_one_file_of_a_large_wheel_comes_by_range(env, index, repair, html):
    index.html_only = html
    assert repair("--yes").json["actions"][0]["description"] == "restore 1 file of big 1.0 by range request"
    assert env.value("big.small", "big.small.VALUE") == "1"
    assert index.bytes_sent < len(BIG.data) / 100


def test_without_ranges_the_plan_states_the_whole_wheel(env, index, repair):
    index.ranges = False
    assert repair("--dry-run").json["download_bytes"] == len(BIG.data)
    assert repair("--yes").status == 0
    assert env.value("big.small", "big.small.VALUE") == "1"


def test_a_wrong_range_falls_back_to_the_whole_wheel(env, index, repair):
    index.fail(None, path="/files/", times=1)  # The wheel's directory.
    index.fail("wrong-bytes", path="/files/", times=1)
    assert repair("--yes").status == 0
    assert env.value("big.small", "big.small.VALUE") == "1"
    assert index.bytes_sent > len(BIG.data)


def test_an_index_without_hashes_and_a_yanked_file_will_do(env, index, repair):
    index.lists_hashes = index.ranges = False
    index.yanked.add(BIG.name)
    assert repair("--yes").status == 0


@pytest.mark.parametrize("fault", [429, 503, "cut"])
def test_a_passing_fault_is_retried(index, repair, fault):
    index.fail(fault, path="/files/", times=1)
    assert repair("--yes").status == 0


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (401, "401"),
        (403, "403"),
        (429, "429"),
        (503, "503"),
        ("hang", "timed out"),
        ("cut", "cut"),
        ("wrong-bytes", "wrong bytes"),
    ],
)
@pytest.mark.long
def test_a_lasting_fault_is_named_and_changes_nothing(cli, env, index, monkeypatch, fault, cause):
    monkeypatch.setenv("PROVISIONER_HTTP_TIMEOUT", "1" if fault == "hang" else "60")
    (env.install(SMALL).site / "small/__init__.py").unlink()
    newer = wheel("small", "2.0")
    index.add(SMALL, newer).fail(fault, path="/files/")
    before, lock = env.tree(), write_lock(make_lock(step("all", locked(newer))))
    for command in (("repair", "--yes"), ("sync", lock)):
        outcome = cli(*command, "--env", env, "--index-url", index.url.replace("//", "//me:hunter2@"))
        assert (outcome.status, env.tree()) == (3, before)
        assert cause in outcome.err
        assert "hunter2" not in outcome.out + outcome.err


def test_credentials_are_used_and_not_kept(cli, env, index):
    index.add(SMALL).login = "me:hunter2"
    lock = write_lock(make_lock(step("all", locked(SMALL))))
    assert cli("sync", lock, "--env", env, "--index-url", index.url.replace("//", "//me:hunter2@")).status == 0
    assert not [
        file
        for file in env.folder.rglob("*")
        if not file.is_symlink() and file.is_file() and b"hunter2" in file.read_bytes()
    ]


def test_a_labelled_build_comes_from_its_vendors_index(cli, env, index, vendor_index):
    torch = torch_wheel("2.10.0+cpu", "cpu")
    (env.install(torch).site / "torch/__init__.py").unlink()
    mirror = f"pytorch-cpu={vendor_index.add(torch).url}"
    assert cli("repair", "--env", env, "--yes", "--index-url", index.url, "--mirror", mirror).status == 0
    assert (env.site / "torch/__init__.py").exists()
    assert index.requests == []


def test_a_vendors_package_is_not_looked_for_among_strangers(cli, env, index, vendor_index):
    mate = wheel("mate", "0.2.5")
    (env.install(mate).site / "mate/__init__.py").unlink()
    mirror = f"musa={vendor_index.add(mate).url}"
    assert cli("repair", "--env", env, "--yes", "--index-url", index.url, "--mirror", mirror).status == 0
    assert (env.value("mate", "mate.__version__"), index.requests) == ("0.2.5", [])


def test_a_build_that_turns_out_to_be_another_does_not_stop_the_rest(env, index, repair):
    (env.install(wheel("small", "1.0", files={"small.py": "ours"})).site / "small.py").unlink()
    index.add(wheel("small", "1.0", files={"small.py": "them"})).ranges = False
    outcome = repair("--yes")
    assert (outcome.status, outcome.json["blocked"][0]["packages"]) == (1, ["small"])
    assert env.value("big.small", "big.small.VALUE") == "1"
