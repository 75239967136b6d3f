"""`sync` beside `uv pip sync`, on torch with transformers. Imports are left out of both. It needs 15 GB of disk."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from benchmarks.timing import PROVISIONER, PYTHON, UV, Work, cpu_within, forget, interleaved, run, share_within, within

REQUIREMENTS = ("torch", "transformers")
OURS = (PROVISIONER, "sync", "sync-lock", "--env", "ours", "--no-probe")
PEER = ("sh", "-c", f'"$0" venv -p {sys.executable} theirs && "$0" pip sync -p theirs sync-lock/pylock.toml', UV)
OUR_CACHE, PEER_CACHE = {"PROVISIONER_CACHE_DIR": "sync-cache"}, {"UV_CACHE_DIR": "sync-uv"}


def measure(rounds: int) -> None:
    run(PROVISIONER, "lock", "--profile", "h100", "--python", PYTHON, *REQUIREMENTS, "--out", "sync-lock")
    numbers = count()

    def compare(work: str, times: int, before: Callable[[str, str], object], target: float) -> None:
        # From a mirror that sends no cache headers, uv would download each wheel again.
        offline = {} if before is forget else {"UV_OFFLINE": "1"}
        ours, peer = interleaved(
            times,
            Work(OURS, lambda: before("ours", "sync-cache"), variables=OUR_CACHE),
            Work(PEER, lambda: before("theirs", "sync-uv"), variables=PEER_CACHE | offline),
            warm_up=False,
        )
        within(work, ours, "`uv pip sync`", peer, target)
        cpu_within(work, ours, "`uv pip sync`", peer, target)

    compare("`sync`, empty cache", max(rounds // 3, 1), forget, 1.3)
    compare("`sync`, a further environment", rounds, lambda env, _: _set_aside(env, numbers), 3)
    whole, added = _kilobytes("ours")[0], _kilobytes("sync-cache", "ours")[1]
    share_within("Disk for a further environment", added * 1024, "its size", whole * 1024, 0.05)
    compare("`sync`, after an environment was deleted", 1, lambda env, _: forget(env), 3)
    forget("sync-cache", "sync-uv", *map(str, Path().glob("ours*")), *map(str, Path().glob("theirs*")))


def _set_aside(env: str, numbers: Iterator[int]) -> None:
    Path(env).rename(f"{env}-{next(numbers)}")


def _kilobytes(*folders: str) -> list[int]:
    """`du` counts a hard-linked file only in the first folder that has it."""
    lines = subprocess.check_output(["du", "-sk", *folders], text=True).splitlines()
    return [int(line.split()[0]) for line in lines]
