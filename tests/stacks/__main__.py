"""Locks, installs and imports the stacks of stacks.toml, and records in results.toml how far each got."""

import argparse
import datetime
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tomlkit
from filelock import FileLock
from platformdirs import user_cache_path

from provisioner.lockfile.files import read_lock
from tests.stacks.emulation import Emulator

HERE = Path(__file__).parent
LEVELS = ("locked", "installed", "imported")
PROVISIONER = (sys.executable, "-m", "provisioner")
SYSTEM_CUDA = "/usr/local/cuda*"
CUDA_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDNN_HOME", "CUDNN_PATH", "LD_LIBRARY_PATH")


class StepFailedError(Exception):
    """A command failed. The message is the end of its output."""


def main():
    stacks = tomlkit.parse((HERE / "stacks.toml").read_text()).unwrap()
    parser = argparse.ArgumentParser(prog="python -m tests.stacks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STACK", help=f"default: all of {', '.join(stacks)}")
    parser.add_argument("--until", choices=LEVELS, default=LEVELS[-1], help="stop each stack there")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this folder, and delete nothing")
    parser.add_argument("--emulator", type=Path, default=user_cache_path("provisioner-tests") / "aarch64")
    parser.add_argument("--mirror", action="append", default=[], metavar="NAME=URL", help="as for `lock`")
    options = parser.parse_args()
    if unknown := set(options.names) - stacks.keys():
        parser.error(f"there is no stack {', '.join(sorted(unknown))}")

    failed = False
    for name in options.names or stacks:
        with tempfile.TemporaryDirectory(prefix="stack-") as scratch:
            folder = options.keep.resolve() / name if options.keep else Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            result = prove(stacks[name], folder, options)
        record(name, result)
        print(f"{name}: {result['reached']}", result.get("failure", ""), flush=True)
        failed = failed or "failure" in result
    return int(failed)


def prove(stack, folder, options):
    result = {"date": datetime.date.today().isoformat(), "reached": "nothing"}
    try:
        mirrors = [f"--mirror={mirror}" for mirror in options.mirror]
        run([*PROVISIONER, "lock", *shlex.split(stack["lock"]), *mirrors, "--out", "lock"], folder)
        lock = read_lock(folder / "lock")
        result |= {"reached": "locked", "packages": len(lock.packages)}
        result["versions"] = [f"{package} {lock.pins[package]}" for package in stack["shows"]]
        if options.until == "locked":
            return result
        python = install(lock, folder, options.emulator, mirrors)
        result["reached"] = "installed"
        if options.until == "installed":
            return result
        run([*python, "-c", "import " + ", ".join(stack["imports"])], folder)
        return result | {"reached": "imported", "imports": stack["imports"], "emulated": lock.target.arch == "aarch64"}
    except StepFailedError as error:
        print(error, file=sys.stderr)
        lines = str(error).splitlines()
        cause = next((line for line in reversed(lines) if re.match(r"[\w.]*[Ee]rror:", line)), lines[-1])
        return result | {"failure": cause.replace(str(folder), "")[:200]}


def install(lock, folder, emulator_home, mirrors):
    """Install the lock, and return the command that starts its Python."""
    if lock.target.arch == "aarch64":
        emulator = Emulator(emulator_home, lock.target.python)
        for command in emulator.install_commands(lock, folder / "site"):
            run(command, folder)
        return emulator.python_command(folder / "site")
    run([*PROVISIONER, "sync", "lock", "--env", "env", "--no-probe", *mirrors], folder)
    return [folder / "env" / "bin" / "python"]


def run(command, folder):
    """Run a command where the system's CUDA cannot be seen, so that nothing works only because of it."""
    toolkits = sorted({str(path.resolve()) for path in Path("/").glob(SYSTEM_CUDA.lstrip("/"))})
    if toolkits:
        if not shutil.which("unshare"):
            raise SystemExit("hiding the system's CUDA needs `unshare`")
        mounts = "".join(f"mount -t tmpfs hidden {shlex.quote(toolkit)} && " for toolkit in toolkits)
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mounts + 'exec "$@"', "sh", *command]
    environ = {name: value for name, value in os.environ.items() if name not in CUDA_VARIABLES}
    done = subprocess.run(command, cwd=folder, env=environ, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with (folder / "log").open("a") as log:
        log.write(done.stdout)
    if done.returncode:
        raise StepFailedError(done.stdout.strip()[-3000:] or f"it ended with status {done.returncode}")


def record(name, result):
    path = HERE / "results.toml"
    with FileLock(user_cache_path("provisioner-tests", ensure_exists=True) / "results.lock"):
        results = tomlkit.parse(path.read_text()).unwrap() if path.exists() else {}
        ordered = dict(sorted({**results, name: result}.items()))
        path.write_text("# Written by `python -m tests.stacks`.\n\n" + tomlkit.dumps(ordered))


if __name__ == "__main__":
    sys.exit(main())
