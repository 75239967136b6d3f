"""`lock` beside `uv pip compile`, on PyPI and on a replay of it."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path

from benchmarks.replay import Replay
from benchmarks.timing import (
    EMPTY_CACHE,
    PIP,
    PROVISIONER,
    UV,
    Work,
    cpu_within,
    forget,
    interleaved,
    once,
    share_within,
    within,
)
from provisioner.lockfile.files import read_lock

VLLM = ("--profile", "h100", "--python", "3.12", "vllm")
VLLM_ON_AN_OLD_DRIVER = ("--profile", "a100", "--driver", "535", "--python", "3.12", "vllm")
TARGETS = [("h100", "3.11"), ("h100", "3.12"), ("h200", "3.13"), ("a100", "3.12")]
TARGETS += [("b200", "3.12"), ("rtx-4090", "3.11"), ("gh200", "3.12"), ("gb200", "3.13")]
UV_COMPILE = [UV, "pip", "compile", "--python-version=3.12", "--python-platform=x86_64-manylinux_2_35"]
# Else uv searches for a Python 3.12 and tries to download one, and that time would flatter us.
UV_COMPILE += [f"--python={sys.executable}", "--no-python-downloads"]


def measure(rounds: int, replay: Replay) -> None:
    Path("vllm.in").write_text("vllm\n")
    replayed = f"--index-url={replay.url}/simple"
    _beside_uv(rounds, "PyPI")
    _beside_uv(rounds, "replay", replayed)
    _bytes_read(replay, replayed)

    new, old = interleaved(rounds, _cold(*VLLM), _cold(*VLLM_ON_AN_OLD_DRIVER), warm_up=False)
    within("`lock --driver 535 vllm`, empty cache, PyPI", old, "with no driver", new, 2)

    # A request would fail, since no index is at this address.
    unchanged = Work([PROVISIONER, "lock", *VLLM, "--out", "warm", "--index-url", Path("nowhere").resolve().as_uri()])
    pip, ours = interleaved(rounds * 7, Work([PIP, "--version"]), unchanged)
    within("`lock vllm`, nothing changed", ours, "`pip --version`", pip, 1.5)
    _eight_targets(rounds)


def _cold(*arguments: str) -> Work:
    command = [PROVISIONER, "lock", *arguments, "--out", "cold"]
    return Work(command, lambda: forget("cold", "empty-cache"), variables=EMPTY_CACHE)


def _beside_uv(rounds: int, where: str, *index: str) -> None:
    peer = [*UV_COMPILE, "--generate-hashes", *index, "vllm.in"]
    warm = Work([PROVISIONER, "lock", *VLLM, *index, "--out", "warm"], lambda: forget("warm"))
    ours, uv = interleaved(rounds, warm, Work(peer))
    cpu_within(f"`lock vllm`, warm cache, {where}", ours, "`uv pip compile`", uv, 1.5, 200)
    # The first round fills the replay.
    ours, uv = interleaved(rounds, _cold(*VLLM, *index), Work([*peer, "--no-cache"]), warm_up=bool(index))
    within(f"`lock vllm`, empty cache, {where}", ours, "`uv pip compile`", uv, 2)


def _bytes_read(replay: Replay, index: str) -> None:
    def sent_for(work: Work) -> int:
        before = replay.file_bytes
        once(work)
        return replay.file_bytes - before

    first = sent_for(_cold(*VLLM, index))
    second = sent_for(Work([PROVISIONER, "lock", *VLLM, index, "--out", "second"], variables=EMPTY_CACHE))
    whole = sum(package.file.size or 0 for package in read_lock(Path("cold")).packages if package.file)
    share_within("`lock vllm`, empty cache, bytes of wheels read", first, "the lock's wheels", whole, 0.05)
    share_within("The same for a second project", second, "the lock's wheels", whole, 0)


def _eight_targets(rounds: int) -> None:
    targets = "".join(
        f'[targets.t{n}]\nprofile = "{p}"\npython = "{python}"\n' for n, (p, python) in enumerate(TARGETS)
    )
    Path("provisioner.toml").write_text('requirements = ["transformer-engine==2.15.0"]\n' + targets)
    for cache, stale in (("empty", ("locks", "empty-cache")), ("warm", ("locks",))):
        every, one = (
            Work([PROVISIONER, "lock", *only], partial(forget, *stale), 0, EMPTY_CACHE)
            for only in ((), ("--target", "t1"))
        )
        eight, single = interleaved(rounds, every, one, warm_up=cache == "warm")
        within(f"`lock` of Transformer Engine, eight targets, {cache} cache, PyPI", eight, "one target", single, 2.5)
    forget("provisioner.toml")
