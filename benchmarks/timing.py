"""Whole commands, timed in turn so that the machine's and the index's moods fall on all alike."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

BIN = Path(sys.executable).parent
PROVISIONER, PIP, UV = (str(BIN / name) for name in ("provisioner", "pip", "uv"))
PYTHON = "{}.{}".format(*sys.version_info)
STOPWATCH = Path(__file__).with_name("stopwatch.py")
EMPTY_CACHE = {"PROVISIONER_CACHE_DIR": "empty-cache"}
Words = Sequence[str | Path]


@dataclass(frozen=True)
class Work:
    command: Words
    before: Callable[[], object] = lambda: None  # not timed
    status: int = 0
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    seconds: float  # the median
    spread: tuple[float, float]
    megabytes: float  # the peak of the largest process
    cpu_seconds: float  # the median, with its children

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.spread[0]:.2f} to {self.spread[1]:.2f}), {self.megabytes:.0f} MB"


def once(work: Work) -> tuple[float, float, float]:
    work.before()
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-IS", STOPWATCH, *work.command]
        report = subprocess.check_output(command, stderr=output, env={**os.environ, **work.variables})
        status, seconds, megabytes, cpu_seconds = map(float, report.split())
        if status != work.status:
            output.seek(0)
            raise SystemExit(f"{work.command} exited {status:.0f}:\n{output.read().decode()[-2000:]}")
    return seconds, megabytes, cpu_seconds


def run(*command: str | Path) -> None:
    once(Work(command))


def interleaved(rounds: int, *works: Work, warm_up: bool = True) -> list[Result]:
    for work in works if warm_up else ():
        once(work)
    samples = [[once(work) for work in works] for _ in range(rounds)]
    results = []
    for column in zip(*samples, strict=True):
        seconds = [sample[0] for sample in column]
        megabytes, cpu_seconds = max(s[1] for s in column), statistics.median(s[2] for s in column)
        results.append(Result(statistics.median(seconds), (min(seconds), max(seconds)), megabytes, cpu_seconds))
    return results


def row(work: str, ours: Result, peer_name: str, peer: Result, target: str, met: bool) -> None:
    ratio = ours.seconds / peer.seconds
    print(
        f"| {work} | {ours} | {peer_name}: {peer} | {ratio:.2f} | {target} | {'met' if met else 'missed'} |", flush=True
    )


def within(work: str, ours: Result, peer_name: str, peer: Result, factor: float, megabytes: int | None = None) -> None:
    target = f"{factor:.2g}" + (f"; {megabytes} MB" if megabytes else "")
    met = ours.seconds <= factor * peer.seconds and (not megabytes or ours.megabytes < megabytes)
    row(work, ours, peer_name, peer, target, met)


def cpu_within(
    work: str, ours: Result, peer_name: str, peer: Result, factor: float, megabytes: int | None = None
) -> None:
    """Compare CPU time, which the index's speed does not move."""
    ratio = ours.cpu_seconds / peer.cpu_seconds
    target = f"{factor:.2g}" + (f"; {megabytes} MB" if megabytes else "")
    met = ratio <= factor and (not megabytes or ours.megabytes < megabytes)
    times = f"{ours.cpu_seconds:.2f} s, {ours.megabytes:.0f} MB | {peer_name}: {peer.cpu_seconds:.2f} s"
    print(f"| {work}, CPU | {times} | {ratio:.2f} | {target} | {'met' if met else 'missed'} |", flush=True)


def share_within(work: str, part: int, whole_name: str, whole: int, limit: float) -> None:
    """Compare two sizes in bytes."""
    sizes = f"{part / 1e6:.0f} MB | {whole_name}: {whole / 1e6:.0f} MB"
    verdict = "met" if part <= limit * whole else "missed"
    print(f"| {work} | {sizes} | {part / whole:.1%} | {limit:.0%} | {verdict} |", flush=True)


def forget(*paths: str) -> None:
    for path in map(Path, paths):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def scales(work: str, large: Result, small: Result) -> None:
    met = large.seconds <= 12 * small.seconds and large.megabytes <= 12 * small.megabytes
    row(work, large, "a tenth", small, "12, memory too", met)
