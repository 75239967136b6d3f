from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks import locking, mending, solving, syncing
from benchmarks.solving import STACK
from benchmarks.timing import PROVISIONER, run

PARTS = ("solve", "lock", "sync", "repair", "growth")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Prints the table of docs/performance.md.")
parser.add_argument("--only", action="append", choices=PARTS)
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--env", type=Path, help="a venv with the Transformer Engine stack; else one is built (15 minutes)")
parser.add_argument("--pip-compile", action="store_true", help="also time plain pip-compile (minutes, and gigabytes)")
options = parser.parse_args()
parts = options.only or PARTS
env = options.env and options.env.absolute()

# The copy of the environment is made of hard links, so it must lie on the same disk.
with tempfile.TemporaryDirectory(prefix="provisioner-benchmarks-", dir=env and env.parent) as scratch:
    os.chdir(scratch)
    for name in ("PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "PIP_CONSTRAINT"):
        os.environ.pop(name, None)
    os.environ.update(
        PIP_CONFIG_FILE=os.devnull, PROVISIONER_CACHE_DIR=f"{scratch}/cache", UV_CACHE_DIR=f"{scratch}/uv"
    )
    print("| Work | provisioner | Peer | Ratio | Target | |\n|---|---|---|---|---|---|")
    if "solve" in parts:
        solving.measure(options.rounds)
    if "lock" in parts:
        locking.measure(options.rounds, with_pip_compile=options.pip_compile)
    if "sync" in parts:
        syncing.measure(options.rounds)
    if "repair" in parts:
        if env is None:
            env = Path(scratch, "stack")
            run(PROVISIONER, "lock", *STACK, "pip", "--out", "stack-lock")
            run(PROVISIONER, "sync", "stack-lock", "--env", env)
        mending.measure(options.rounds, env)
    if "growth" in parts:
        mending.measure_growth(options.rounds)
