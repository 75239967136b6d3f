"""The one file of each version that a target would install."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from provisioner._base.errors import InputError
from provisioner.index.pages import IndexFile
from provisioner.model.origin import GitSource, Origin
from provisioner.model.platform import Platform
from provisioner.model.versions import package_version

_SOURCE_NAME = re.compile(r".+?-(\d[^-]*)\.(?:tar\.gz|tgz|tar\.bz2|zip)")


@dataclass(frozen=True, kw_only=True)
class Candidate:
    name: str
    version: str
    origin: Origin
    index: str | None = None
    file: IndexFile | None = None
    git: GitSource | None = None

    @property
    def is_source(self) -> bool:
        return bool(self.git or (self.file and not self.file.name.endswith(".whl")))


@dataclass(frozen=True)
class Choice:
    files: dict[str, IndexFile]  # by version
    unfit: dict[str, IndexFile | None]  # versions whose wheels are all for other targets, and their source package


@cache
def normal_version(text: str) -> str | None:
    try:
        return str(package_version(text))
    except InputError:
        return None


def choose_files(files: Iterable[IndexFile], platform: Platform) -> Choice:
    best: dict[str, tuple[tuple[bool, int, int], IndexFile]] = {}
    sources: dict[str, IndexFile] = {}
    with_wheels = set()
    for file in files:
        if not (version := version_of(file.name)):
            continue
        if not file.name.endswith(".whl"):
            if platform.runs(file.requires_python):
                sources.setdefault(version, file)
            continue
        parts = file.name[:-4].split("-")
        with_wheels.add(version)
        rank = platform.rank("-".join(parts[-3:]))
        if rank is not None and platform.runs(file.requires_python):
            build = re.match(r"\d{1,18}", parts[2]) if len(parts) == 6 else None
            order = (file.yanked, rank, -int(build[0]) if build else 1)
            if version not in best or order < best[version][0]:
                best[version] = order, file
    chosen = {version: file for version, file in sources.items() if version not in with_wheels}
    chosen |= {version: file for version, (_, file) in best.items()}
    return Choice(chosen, {version: sources.get(version) for version in with_wheels - best.keys()})


def version_of(file_name: str) -> str | None:
    if file_name.endswith(".whl"):
        parts = file_name.split("-")
        return normal_version(parts[1]) if len(parts) in (5, 6) else None
    match = _SOURCE_NAME.fullmatch(file_name)
    return normal_version(match[1]) if match else None
