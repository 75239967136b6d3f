"""The text files that state a lock: writing them byte for byte alike, and reading them back."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from provisioner._base.errors import InputError
from provisioner.lockfile.model import Lock, LockedPackage
from provisioner.lockfile.pylock_file import read_pylock, render_pylock
from provisioner.lockfile.stack_reader import read_stack

STACK_FILE = "stack.toml"
PYLOCK_FILE = "pylock.toml"
_GENERATED = "# Written by provisioner. Change the inputs and lock again; edits here are lost."


def open_lock(path: str | Path) -> tuple[Lock, Path]:
    """Return the lock and its folder. `path` is a lock folder, a bundle, or a lock file inside either."""
    folder = Path(path)
    if folder.name in (STACK_FILE, PYLOCK_FILE):
        folder = folder.parent
    if not (folder / STACK_FILE).is_file():
        inner = sorted(str(found.parent) for found in folder.glob(f"*/{STACK_FILE}"))
        hint = f"Name one of: {', '.join(inner)}." if inner else "Write one with `provisioner lock`."
        raise InputError(f"`{folder}` is not a lock: it has no {STACK_FILE}", hint=hint)
    return read_stack(folder / STACK_FILE, lambda: read_pylock(folder / PYLOCK_FILE)), folder


def read_lock(path: str | Path) -> Lock:
    """Return the lock alone, for a caller that needs no other file of its folder."""
    return open_lock(path)[0]


def render_lock(lock: Lock) -> dict[str, str]:
    """Return the files that state the lock, by name."""
    from provisioner.lockfile.stack_writer import render_stack

    return {
        STACK_FILE: f"{_GENERATED}\n{render_stack(lock)}",
        PYLOCK_FILE: f"{_GENERATED}\n{render_pylock(lock)}",
        "requirements.txt": _requirements(lock.packages, _beyond_pins(lock)),
        **_build_requirements(lock),
    }


def _build_requirements(lock: Lock) -> dict[str, str]:
    """One file serves all builds, unless two of them need different versions of a package."""
    names = [package.name for package in lock.build_packages]
    if len(set(names)) == len(names):
        return {"build-requirements.txt": _requirements(lock.build_packages, [])} if names else {}
    steps = (step for step in lock.steps if step.build_packages)
    return {f"build-requirements-{step.packages[0]}.txt": _requirements(step.build_packages, []) for step in steps}


def _line(package: LockedPackage) -> str:
    if package.git:
        folder = f"#subdirectory={package.git.subdirectory}" if package.git.subdirectory else ""
        return f"{package.name} @ git+{package.git.url}@{package.git.commit}{folder}"
    if package.project:
        # pip takes no hash for a folder, and then refuses the whole file.
        return f"# {package.name} is the local project in {quote(package.project.path)}"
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
        lines += ["#", "# This file alone is not enough: use install.sh."]
        lines += [f"#   {why}" for why in beyond_pins]
    provided = [package for package in packages if package.origin == "provided"]
    if provided:
        lines += ["#", "# Already there, and not listed (install with --no-deps):"]
        lines += [f"#   {_line(package)}" for package in provided]
    if any(package.origin == "file" for package in packages):
        lines.append("--find-links wheels")
    lines += [_line(package) for package in packages if package.origin != "provided"]
    return "\n".join(lines) + "\n"
