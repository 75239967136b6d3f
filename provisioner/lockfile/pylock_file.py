"""`pylock.toml` (PEP 751): the target's files and hashes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from provisioner._base.errors import InputError
from provisioner._base.tables import Table
from provisioner.lockfile.model import Lock, LockedFile, LockedPackage
from provisioner.lockfile.toml_text import toml_text
from provisioner.lockfile.validation import read_file, read_git
from provisioner.model.origin import GitSource


def render_pylock(lock: Lock) -> str:
    from packaging.pylock import Pylock

    target = lock.target
    document = {
        "lock-version": "1.0",
        "environments": [f"sys_platform == 'linux' and platform_machine == '{target.arch}'"],
        "requires-python": f"=={target.python}.*",
        "created-by": "provisioner",
        "packages": [_entry(package) for package in lock.packages if package.origin != "provided"],
    }
    Pylock.from_dict(document)
    return toml_text(document, sections=("packages",))


def _entry(package: LockedPackage) -> dict[str, Any]:
    if git := package.git:
        vcs = {"type": "git", "url": git.url, "commit-id": git.commit, "subdirectory": git.subdirectory}
        return {"name": package.name, "vcs": {key: value for key, value in vcs.items() if value}}
    assert package.file
    file = file_entry(package.file)
    where = {"wheels": [file]} if package.file.is_wheel else {"sdist": file}
    return {"name": package.name, "version": package.version, **where}


def file_entry(file: LockedFile) -> dict[str, Any]:
    entry = {"name": file.name, "url": file.url, "path": file.path, "size": file.size}
    return {key: value for key, value in entry.items() if value is not None} | {"hashes": {"sha256": file.sha256}}


def read_pylock(path: Path) -> dict[str, LockedFile | GitSource]:
    table = Table.read(path)
    if (version := table.text("lock-version")).partition(".")[0] != "1":
        raise InputError(f"{path} has lock-version {version}, and this provisioner reads 1.x", hint="Upgrade it.")
    found: dict[str, LockedFile | GitSource] = {}
    for entry in table.tables("packages"):
        if "vcs" in entry:
            found[entry.text("name")] = read_git(entry.table("vcs"))
        else:
            found[entry.text("name")] = read_file(next(iter(entry.tables("wheels")), None) or entry.table("sdist"))
    return found
