"""The one file of each version that a target would install."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property

from packaging.tags import compatible_tags, cpython_tags, parse_tag

from provisioner.catalog.versions import package_version, version_range
from provisioner.errors import InputError
from provisioner.index.pages import IndexFile
from provisioner.locking.model import GitSource, Origin

_OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_SOURCE_NAME = re.compile(r".+?-(\d[^-]*)\.(?:tar\.gz|tgz|tar\.bz2|zip)")


@dataclass(frozen=True)
class Platform:
    python: str
    arch: str
    glibc: str
    _ranks: dict[str, int | None] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return f"Python {self.python} on {self.arch} with glibc {self.glibc}"

    @cached_property
    def _tags(self) -> dict[str, int]:
        version = (3, int(self.python.partition(".")[2]))
        platforms = [
            f"{name}_{self.arch}"
            for minor in range(int(self.glibc.partition(".")[2]), 4, -1)
            for name in filter(None, (f"manylinux_2_{minor}", _OLD_MANYLINUX.get(minor)))
        ] + [f"linux_{self.arch}"]
        interpreter = f"cp3{version[1]}"
        tags = (*cpython_tags(version, [interpreter], platforms), *compatible_tags(version, interpreter, platforms))
        return {str(tag): rank for rank, tag in reversed(list(enumerate(tags)))}

    def rank(self, tags: str) -> int | None:
        """How well a wheel with these tags fits; lower is better, and None is not at all."""
        if tags not in self._ranks:
            try:
                ranks = [self._tags[str(tag)] for tag in parse_tag(tags) if str(tag) in self._tags]
            except ValueError:
                ranks = []
            self._ranks[tags] = min(ranks, default=None)
        return self._ranks[tags]

    def runs(self, requires_python: str | None) -> bool:
        return not requires_python or _admits(requires_python, self.python)


@cache
def _admits(requires_python: str, python: str) -> bool:
    try:
        return version_range(requires_python, pep440=True).contains(f"{python}.0")
    except InputError:
        return True  # pip and uv also pass over a range that they cannot read.


@dataclass(frozen=True, kw_only=True)
class Offer:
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
