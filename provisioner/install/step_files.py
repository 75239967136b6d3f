"""The data that the installer reads: one file for each step, and a manifest of the whole."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from provisioner._base.errors import InputError
from provisioner.catalog.images import ContainerNeeds
from provisioner.index.settings import DEFAULT_INDEX
from provisioner.lockfile.model import Lock, LockedFile, LockedPackage, Step
from provisioner.model.origin import GitSource
from provisioner.model.versions import package_version

FORMAT = 1
# Files that lie inside the folder, by `file_name`: a bundle's, which the lock itself knows only by their origin.
Bundled = Mapping[str, LockedFile]


def file_name(package: LockedPackage) -> str:
    """The locked file; for a git package, the archive of its checkout."""
    if package.git:
        return f"{package.name}-{package.git.commit}.git.tar"
    if not package.file:
        raise InputError(f"the lock has no file for `{package.name}`")
    return package.file.name


def installed_packages(lock: Lock) -> list[LockedPackage]:
    return [package for package in (*lock.packages, *lock.build_packages) if package.origin != "provided"]


def needed_by(lock: Lock, step: Step) -> list[LockedPackage]:
    return [*(lock.by_name[name] for name in step.packages), *step.build_packages]


def local_path(package: LockedPackage, bundled: Bundled) -> str | None:
    file = bundled.get(file_name(package)) or package.file
    return file.path if file and file.path else None


def git_entry(git: GitSource) -> dict[str, str | None]:
    return {"url": git.url, "commit": git.commit, "subdirectory": git.subdirectory}


def render_step(lock: Lock, step: Step, bundled: Bundled) -> str:
    """Holds nothing about other steps, so that a change to them keeps this one's image layer."""
    packages = [lock.by_name[name] for name in step.packages]
    data = {"format": FORMAT, **_group(lock, step.index or packages[0].index, packages, bundled)}
    if step.kind == "build":
        groups: dict[str | None, list[LockedPackage]] = {}
        for package in step.build_packages:
            groups.setdefault(package.index, []).append(package)
        data |= {
            "builds": True,
            "variables": dict(sorted(step.variables.items())),
            "path": step.path,
            "build_with": [_group(lock, index, members, bundled) for index, members in groups.items()],
        }
    return _json(data)


def render_manifest(lock: Lock, needs: Sequence[ContainerNeeds], bundled: Bundled) -> str:
    installs = [lock.by_name[name] for step in lock.steps for name in step.packages]
    tools = {tool for step in lock.steps for tool in tools_of(lock, step, bundled)}
    files = [entry.version_file for entry in needs if entry.version_file]
    return _json(
        {
            "format": FORMAT,
            "digest": lock.digest,
            "python": lock.target.python,
            "arch": lock.target.arch,
            "glibc": lock.glibc_needed,
            "tools": sorted(tools),
            "indexes": sorted(lock.indexes),
            "base_brings": [
                {"component": f.component, "version": lock.stack[f.component], "paths": f.paths, "pattern": f.pattern}
                for f in files
                if f.component in lock.stack
            ],
            "provided": {package.name: package.version for package in lock.packages if package.origin == "provided"},
            # A build from git may call itself by another version.
            "installs": {package.name: None if package.git else package.version for package in installs},
            "winners": [name for step in lock.steps if step.overwrites for name in step.packages],
            "imports": lock.imports,
            "variables": dict(sorted(lock.variables.items())),
        }
    )


def tools_of(lock: Lock, step: Step, bundled: Bundled) -> list[str]:
    clones = any(package.git and not local_path(package, bundled) for package in needed_by(lock, step))
    return list(dict.fromkeys([*step.tools, *(["git"] if clones else [])]))


def _group(lock: Lock, index: str | None, packages: Sequence[LockedPackage], bundled: Bundled) -> dict[str, Any]:
    entries = {"packages": [_entry(package, bundled) for package in packages]}
    if index in (None, DEFAULT_INDEX):
        return entries
    return {"index": index, "index_url": lock.indexes[index], **entries}


def _entry(package: LockedPackage, bundled: Bundled) -> dict[str, str]:
    file = bundled.get(file_name(package)) or package.file
    entry = {
        "name": package.name,
        "version": str(package_version(package.version)),
        "file": file_name(package),
        "sha256": file and file.sha256,
        "path": local_path(package, bundled),
        "url": file.url if file and file.url and package.origin == "url" else None,
        **(git_entry(package.git) if package.git else {}),
    }
    return {key: value for key, value in entry.items() if isinstance(value, str)}


def _json(data: Mapping[str, Any]) -> str:
    return json.dumps(data, indent=2) + "\n"
