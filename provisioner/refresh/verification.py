"""The catalog, held against what the indexes really have."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

from provisioner.catalog.components import UNRECORDED, Component, Release
from provisioner.catalog.hardware import ARCHES
from provisioner.catalog.model import Catalog
from provisioner.distributions.candidates import choose_files
from provisioner.index.pages import IndexFile
from provisioner.index.settings import DEFAULT_INDEX
from provisioner.model.file_names import parse_file_name
from provisioner.model.platform import Platform
from provisioner.model.versions import package_version

_PYTHONS = tuple(f"3.{minor}" for minor in range(8, 16))
_ANY_GLIBC = "2.45"
_platform = cache(Platform)


@dataclass(frozen=True)
class Claim:
    """What the catalog says of one package on one index."""

    package: str
    index: str
    rows: tuple[Release, ...] = ()
    pinned: tuple[str, ...] = ()  # versions that other releases pin
    complete: bool = False  # the rows are meant to reach the newest release


def claims_of(catalog: Catalog) -> list[Claim]:
    rows: dict[tuple[str, str], list[Release]] = defaultdict(list)
    pinned: dict[tuple[str, str], set[str]] = defaultdict(set)
    from_git = {(build.package, build.version) for build in catalog.source_builds if build.git}
    for name, releases in catalog.releases.items():
        package = catalog.components[name].package
        for release in releases:
            if release.form == "manual" or (release.form == "source" and (package, release.version) in from_git):
                continue
            index = release.index or DEFAULT_INDEX
            if package:
                rows[package, index].append(release)
            for other, version in _exact_pins(catalog, release):
                pinned[other.package or "", index].add(version)
    closed = {component.package for component in catalog.components.values() if not component.open}
    return [
        Claim(package, index, tuple(rows[package, index]), tuple(sorted(pinned[package, index])), package in closed)
        for package, index in sorted({*rows, *pinned})
    ]


def _exact_pins(catalog: Catalog, release: Release) -> Iterator[tuple[Component, str]]:
    """Of open components; the others' versions are rows of their own."""
    for name, pin in release.pins.items():
        other = catalog.components[name]
        if other.open and other.package and pin != UNRECORDED and (version := other.range(pin).exact):
            yield other, version


def compare(claim: Claim, files: Sequence[IndexFile]) -> tuple[list[str], list[str]]:
    """Where the catalog is wrong, and the releases that are newer than it."""
    by_version: dict[str, list[IndexFile]] = defaultdict(list)
    for file in files:
        if not file.yanked and (name := parse_file_name(file.name)) and (version := name.version):
            by_version[version].append(file)
    by_pin: dict[str, list[Release]] = defaultdict(list)
    for release in claim.rows:
        by_pin[release.pin].append(release)

    def files_of(pin: str) -> list[IndexFile]:
        wanted = package_version(pin)
        exact = [f for version, found in by_version.items() if package_version(version) == wanted for f in found]
        labelled = (f for version, found in by_version.items() if version.startswith(f"{pin}+") for f in found)
        return exact or ([] if claim.index == DEFAULT_INDEX else list(labelled))

    problems = [f"{pin} is pinned, and not on the index" for pin in claim.pinned if not files_of(pin)]
    problems += [f"{pin} {problem}" for pin, rows in by_pin.items() for problem in _row_problems(rows, files_of(pin))]
    newer: list[str] = []
    if claim.complete and claim.rows:
        newest = max(package_version(release.version) for release in claim.rows)
        later = {package_version(version.partition("+")[0]) for version in by_version}
        newer = [str(v) for v in sorted(later) if v > newest and (newest.is_prerelease or not v.is_prerelease)]
    return problems, newer


def _row_problems(rows: Sequence[Release], files: Sequence[IndexFile]) -> Iterator[str]:
    if rows[0].form == "none":
        yield from ["is listed as unpublished, and is on the index"] if files else []
        return
    if not files:
        yield "is not on the index, or is yanked"
        return
    wheels = [file for file in files if file.name.endswith(".whl")]
    if rows[0].form == "source":
        yield from ["has no source package"] if len(wheels) == len(files) else []
        return
    if not any(row.python for row in rows):
        return
    # A pure wheel's row may state the narrower limits of the libraries that it requires.
    pure = all(file.name.endswith("-any.whl") for file in wheels)
    for arch, python in product(ARCHES, _PYTHONS):
        stated = next((r for r in rows if arch in r.arches and r.python and r.python.contains(python)), None)
        glibc = stated.glibc if stated and stated.glibc else _ANY_GLIBC
        exists = bool(choose_files(wheels, _platform(python, arch, glibc)).files)
        if stated and not exists:
            yield f"has no wheel for {_platform(python, arch, glibc)}"
        elif exists and not stated and not pure:
            yield f"has a wheel for Python {python} on {arch}, which the catalog lacks"
        elif stated and not pure and int(glibc[2:]) > 17:
            older = _platform(python, arch, f"2.{int(glibc[2:]) - 1}")
            if stated.glibc and choose_files(wheels, older).files:
                yield f"has a wheel for {older}, below the stated floor"
