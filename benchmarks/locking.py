from __future__ import annotations

import shutil
from pathlib import Path

from benchmarks.solving import STACK
from benchmarks.timing import BIN, PIP, PROVISIONER, UV, Work, interleaved, row, run, within

PINS = """\
torch==2.15.0
transformer-engine[core-cu13,pytorch]==2.15.0
cuda-toolkit[curand]==13.2.2
nvidia-cutlass-dsl[cu13]==4.4.1
nvidia-cudnn-frontend[cutedsl]==1.23.0
"""
TARGETS = [("h100", "3.11"), ("h100", "3.12"), ("h200", "3.13"), ("a100", "3.12")]
TARGETS += [("b200", "3.12"), ("rtx-4090", "3.11"), ("gh200", "3.12"), ("gb200", "3.13")]
EMPTY_CACHE = {"PROVISIONER_CACHE_DIR": "empty-cache"}
UV_COMPILE = (
    UV,
    "pip",
    "compile",
    "--python-version=3.12",
    "--python-platform=x86_64-manylinux_2_35",
    "--generate-hashes",
)


def forget(*paths: str) -> None:
    for path in map(Path, paths):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def measure(rounds: int, *, with_pip_compile: bool) -> None:
    Path("pins.in").write_text(PINS)
    Path("more.in").write_text(PINS + "tabulate\n")
    run(PROVISIONER, "lock", *STACK, "--out", "first")
    run(*UV_COMPILE, "pins.in", "-o", "first.txt")

    # A request would fail, since no index is at this address.
    unchanged = Work([PROVISIONER, "lock", *STACK, "--out", "first", "--index-url", Path("nowhere").resolve().as_uri()])
    pip, ours = interleaved(rounds * 3, Work([PIP, "--version"]), unchanged)
    within("`lock`, nothing changed", ours, "`pip --version`", pip, 1.5)

    cold = Work([PROVISIONER, "lock", *STACK, "--out", "cold"], lambda: forget("cold", "empty-cache"), 0, EMPTY_CACHE)
    ours, uv = interleaved(rounds, cold, Work([*UV_COMPILE, "--no-cache", "pins.in"]))
    row("`lock`, empty cache", ours, "`uv pip compile`", uv, "the peer + 0.5 s", ours.seconds <= uv.seconds + 0.5)
    if with_pip_compile:
        plain = [
            BIN / "pip-compile",
            "--generate-hashes",
            "--cache-dir=pip-cache",
            "--pip-args=--no-cache-dir",
            "pins.in",
        ]
        ours, peer = interleaved(1, cold, Work(plain), warm_up=False)
        within("`lock`, empty cache", ours, "`pip-compile --generate-hashes`", peer, 1 / 20)

    ours, uv = interleaved(
        rounds,
        Work(
            [PROVISIONER, "lock", *STACK, "tabulate", "--out", "more"],
            lambda: (forget("more"), shutil.copytree("first", "more")),
        ),
        Work([*UV_COMPILE, "more.in", "-o", "more.txt"], lambda: shutil.copy("first.txt", "more.txt")),
    )
    within("`lock`, one more requirement", ours, "`uv pip compile`", uv, 1)

    targets = "".join(
        f'[targets.t{n}]\nprofile = "{p}"\npython = "{python}"\n' for n, (p, python) in enumerate(TARGETS)
    )
    Path("provisioner.toml").write_text('requirements = ["transformer-engine==2.15.0"]\n' + targets)
    every, one = (
        Work([PROVISIONER, "lock", *only], lambda: forget("locks", "empty-cache"), 0, EMPTY_CACHE)
        for only in ((), ("--target", "t1"))
    )
    eight, single = interleaved(rounds, every, one)
    within("`lock`, eight targets, empty cache", eight, "one target", single, 3)
