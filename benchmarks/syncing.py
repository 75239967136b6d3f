"""`sync` beside `uv pip sync`, on torch with transformers. Imports are left out of both. It needs 15 GB of disk."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from benchmarks.locking import forget
from benchmarks.timing import PROVISIONER, UV, Result, Work, interleaved, run, within

REQUIREMENTS = ("torch", "transformers")
PYTHON = "{}.{}".format(*sys.version_info)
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
        _cpu_row(work, ours, peer, target)

    compare("`sync`, empty cache", max(rounds // 3, 1), forget, 1.3)
    compare("`sync`, a further environment", rounds, lambda env, _: _set_aside(env, numbers), 3)
    whole, added = _kilobytes("ours")[0], _kilobytes("sync-cache", "ours")[1]
    peer_added = _kilobytes("sync-uv", "theirs")[1]
    verdict = "met" if added < 0.05 * whole else "missed"
    sizes = f"{added / 1024:.0f} MB, {added / whole:.1%} of it | uv: {peer_added / 1024:.0f} MB"
    print(f"| Disk for a further environment | {sizes} | | 5% | {verdict} |", flush=True)
    compare("`sync`, after an environment was deleted", rounds, lambda env, _: forget(env), 3)


def _set_aside(env: str, numbers: Iterator[int]) -> None:
    Path(env).rename(f"{env}-{next(numbers)}")


def _kilobytes(*folders: str) -> list[int]:
    """`du` counts a hard-linked file only in the first folder that has it."""
    lines = subprocess.check_output(["du", "-sk", *folders], text=True).splitlines()
    return [int(line.split()[0]) for line in lines]


def _cpu_row(work: str, ours: Result, peer: Result, target: float) -> None:
    ratio = ours.cpu_seconds / peer.cpu_seconds
    times = f"{ours.cpu_seconds:.2f} s | `uv pip sync`: {peer.cpu_seconds:.2f} s"
    verdict = "met" if ratio <= target else "missed"
    print(f"| {work}, CPU | {times} | {ratio:.2f} | {target:.2g} | {verdict} |", flush=True)
