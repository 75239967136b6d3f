"""The text files of a lock folder: writing them byte for byte alike, and reading them back."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.tables import Table
from provisioner.lockfile.model import Lock, LockedPackage
from provisioner.lockfile.pylock_file import read_pylock, render_pylock
from provisioner.lockfile.stack_file import read_stack, render_stack

STACK_FILE = "stack.toml"
PYLOCK_FILE = "pylock.toml"
_GENERATED = "# Written by provisioner. Change the inputs and lock again; edits here are lost."


def read_lock(folder: Path) -> Lock:
    """`folder` may also be the `stack.toml` or the `pylock.toml` inside it."""
    folder = folder.parent if folder.name in (STACK_FILE, PYLOCK_FILE) else folder
    if not (folder / STACK_FILE).is_file():
        inner = sorted(str(path.parent) for path in folder.glob(f"*/{STACK_FILE}"))
        hint = f"Name one of: {', '.join(inner)}." if inner else "Write one with `provisioner lock`."
        raise InputError(f"`{folder}` is not a lock: it has no {STACK_FILE}", hint=hint)
    return read_stack(Table.read(folder / STACK_FILE), lambda: read_pylock(folder / PYLOCK_FILE))


def render_lock(lock: Lock) -> dict[str, str]:
    files = {
        STACK_FILE: f"{_GENERATED}\n{render_stack(lock)}",
        PYLOCK_FILE: f"{_GENERATED}\n{render_pylock(lock)}",
        "requirements.txt": _requirements(lock.packages, _beyond_pins(lock)),
    }
    if lock.build_packages:
        files["build-requirements.txt"] = _requirements(lock.build_packages, [])
    return files


def requirement_line(package: LockedPackage) -> str:
    if git := package.git:
        folder = f"#subdirectory={git.subdirectory}" if git.subdirectory else ""
        return f"{package.name} @ git+{git.url}@{git.commit}{folder}"
    if package.file is None:
        return f"{package.name}=={package.version}"
    where = f" @ {package.file.url}" if package.origin == "url" else f"=={package.version}"
    return f"{package.name}{where} --hash=sha256:{package.file.sha256}"


def _beyond_pins(lock: Lock) -> list[str]:
    return [
        f"{', '.join(step.packages)}: {step.reason}"
        for step in lock.steps
        if step.kind == "build" or step.overwrites or step.index in lock.indexes
    ]


def _requirements(packages: Sequence[LockedPackage], beyond_pins: list[str]) -> str:
    lines = [_GENERATED]
    if beyond_pins:
        lines += ["#", "# This file alone is not enough: use install.sh.", *(f"#   {why}" for why in beyond_pins)]
    if provided := [requirement_line(package) for package in packages if package.origin == "provided"]:
        lines += ["#", "# Already there, and not listed (install with --no-deps):", *(f"#   {p}" for p in provided)]
    if any(package.origin == "file" for package in packages):
        lines.append("--find-links wheels")
    lines += [requirement_line(package) for package in packages if package.origin != "provided"]
    return "\n".join(lines) + "\n"
