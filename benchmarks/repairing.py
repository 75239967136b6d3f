from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.timing import EMPTY_CACHE, PROVISIONER, PYTHON, UV, Work, forget, interleaved, run, scales, within
from tests.support.wheels import wheel

HASH_ALL = """
import hashlib, os, sys
from concurrent.futures import ThreadPoolExecutor
def digest(path):
    total = hashlib.sha256()
    with open(path, "rb") as stream:
        while chunk := stream.read(1 << 20):
            total.update(chunk)
paths = [os.path.join(d, n) for d, _, names in os.walk(sys.argv[1]) for n in names if not n.endswith(".pyc")]
list(ThreadPoolExecutor(os.cpu_count()).map(digest, paths))
"""
CUTE_DSL = "nvidia-cutlass-dsl[cu13]==4.4.1"
FRONTEND = "nvidia-cudnn-frontend[cutedsl]==1.23.0"
VENDORS_COMMANDS = f"""
$0 -m pip uninstall -y cutlass nvidia-cutlass nvidia-cutlass-dsl nvidia-cutlass-dsl-libs-base \
    nvidia-cutlass-dsl-libs-cu13 nvidia-cudnn-frontend
$0 -m pip install -U pip setuptools wheel
$0 -m pip install --no-cache-dir '{CUTE_DSL}'
$0 -m pip install --no-cache-dir '{FRONTEND}'
"""


def measure_doctor(rounds: int) -> None:
    env = _synced("vllm-env", "--profile", "h100", "vllm")
    pip_check = [env / "bin" / "python", "-m", "pip", "check"]
    doctor = [PROVISIONER, "doctor", "--env", env]
    first, second, pip = interleaved(
        rounds,
        Work(doctor, lambda: forget("empty-cache"), variables=EMPTY_CACHE),
        Work(doctor),
        Work(pip_check, status=subprocess.run(pip_check, capture_output=True).returncode),
    )
    within("`doctor`, first run", first, "`pip check`", pip, 3)
    within("`doctor`, second run", second, "`pip check`", pip, 1)
    hashing = Work([sys.executable, "-c", HASH_ALL, env / "lib"])
    ours, floor = interleaved(1, Work([*doctor, "--deep"]), hashing)
    within("`doctor --deep`", ours, "hashing every file", floor, 1.5)


def measure_repair() -> None:
    python = _synced("broken", "--profile", "b200", "torch==2.15.0", CUTE_DSL, FRONTEND) / "bin" / "python"

    def damage() -> None:
        forget("empty-cache")
        run(python, "-m", "pip", "install", "--force-reinstall", "--no-deps", "nvidia-cutlass-dsl-libs-base==4.4.1")

    ours, vendor = interleaved(
        3,
        Work([PROVISIONER, "repair", "--env", "broken", "--yes"], damage, 0, EMPTY_CACHE),
        Work(["sh", "-ec", VENDORS_COMMANDS, python], damage),
        warm_up=False,
    )
    within("`repair` of CuTe DSL, empty cache", ours, "the vendor's commands", vendor, 1 / 3)


def _synced(env: str, *request: str) -> Path:
    run(PROVISIONER, "lock", "--python", PYTHON, *request, "pip", "--out", f"{env}-lock")
    run(PROVISIONER, "sync", f"{env}-lock", "--env", env, "--no-probe")
    return Path(env).absolute()


def measure_growth(rounds: int) -> None:
    doctors = [Work([PROVISIONER, "doctor", "--env", _environment(count)]) for count in (580, 58)]
    scales("`doctor`, 232,000 files", *interleaved(rounds, *doctors))

    Path("collector.py").write_bytes(subprocess.check_output([PROVISIONER, "collector"]))
    snapshot = json.loads(subprocess.check_output(["env-58/bin/python", "collector.py"]))
    for count in (1000, 100):
        Path(f"nodes-{count}").mkdir()
        for number in range(count):
            # Every tenth node differs, each in its own way.
            snapshot["packages"][0]["version"] = f"1.{number if number % 10 == 0 else 0}"
            Path(f"nodes-{count}/{number}.json").write_text(json.dumps(snapshot | {"host": f"node-{number}"}))
    clusters = [Work([PROVISIONER, "doctor", "--snapshot", f"nodes-{count}"]) for count in (1000, 100)]
    scales("`doctor --snapshot`, 1,000 nodes", *interleaved(rounds, *clusters))


def _environment(packages: int) -> str:
    env, wheels = f"env-{packages}", Path(f"wheels-{packages}")
    for number in range(packages):
        wheel(f"p{number}", "1.0", files={f"p{number}/m{file}.py": "" for file in range(400)}).save(wheels)
    run(sys.executable, "-m", "venv", "--without-pip", env)
    run(UV, "pip", "install", "--no-cache", "--python", Path(env).absolute(), *wheels.iterdir())
    return env
