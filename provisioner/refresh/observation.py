"""What an index lists of a package: for each release and CPU, the Pythons and the glibc that have wheels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from provisioner.catalog.hardware import ARCHES
from provisioner.distributions.candidates import choose_files
from provisioner.index.pages import IndexFile
from provisioner.model.file_names import parse_file_name
from provisioner.model.platform import Platform
from provisioner.model.versions import package_version
from provisioner.solver import request

PYTHONS = tuple(sorted(request.PYTHONS, key=package_version))
_GLIBCS = tuple(f"2.{minor}" for minor in range(17, 46))
# A fixed choice, so that a wheel for a newer Python, uploaded later, does not change what was read.
_USUAL_PYTHON = "3.12"
_platform = cache(Platform)


@dataclass(frozen=True, kw_only=True)
class Observation:
    """The wheels of one release for one CPU."""

    version: str
    arch: str
    glibc_by_python: dict[str, str]  # each Python that has a wheel, and the oldest glibc that one installs on
    file: IndexFile  # the wheel that stands for all of them

    @property
    def is_pure(self) -> bool:
        """Whether the wheel is for any system."""
        return self.file.name.endswith("-any.whl")

    @property
    def glibc(self) -> str | None:
        """The oldest glibc on which some wheel installs, or None if the wheel is pure."""
        return None if self.is_pure else min(self.glibc_by_python.values(), key=_GLIBCS.index)


def files_by_version(package: str, files: Iterable[IndexFile]) -> dict[str, list[IndexFile]]:
    """Group a package's files by version, oldest first. Yanked files are left out."""
    grouped = defaultdict(list)
    for file in files:
        if not file.yanked and (name := parse_file_name(file.name, package)):
            grouped[name.version].append(file)
    return {version: grouped[version] for version in sorted(grouped, key=package_version)}


def observe(version: str, files: Sequence[IndexFile]) -> list[Observation]:
    """Describe the files of one release, once for each CPU that has a wheel."""
    wheels = sorted((file for file in files if file.name.endswith(".whl")), key=lambda file: file.name)
    observations = []
    for arch in ARCHES:
        best = {python: wheel for python in PYTHONS if (wheel := _best(wheels, python, arch, _GLIBCS[-1]))}
        if not best:
            continue
        floors = {python: next(glibc for glibc in _GLIBCS if _best(wheels, python, arch, glibc)) for python in best}
        file = best.get(_USUAL_PYTHON) or list(best.values())[-1]
        observations.append(Observation(version=version, arch=arch, glibc_by_python=floors, file=file))
    return observations


def _best(wheels: Sequence[IndexFile], python: str, arch: str, glibc: str) -> IndexFile | None:
    return next(iter(choose_files(wheels, _platform(python, arch, glibc)).files.values()), None)
