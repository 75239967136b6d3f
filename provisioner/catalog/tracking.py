"""Which packages `catalog refresh` reads, and what it keeps of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from provisioner._base.tables import Table
from provisioner.model.names import package_name
from provisioner.model.versions import package_version


@dataclass(frozen=True, kw_only=True)
class TrackedPackage:
    """A package whose wheels the catalog describes."""

    name: str
    since: str  # the oldest version
    start_only: bool = False  # its libraries are never read whole
    rows: bool = False  # its component's release rows are written too
    plain_build: str | None = None  # for rows: the build of a wheel that has no label and no GPU code
    pins_through: tuple[str, ...] = ()  # for rows: meta packages whose requirements count as its own
    exports: tuple[str, ...] = ()  # patterns for the paths of the libraries whose symbols are kept


@dataclass(frozen=True, kw_only=True)
class Tracking:
    """The tracked packages, and the patterns that choose which of their requirements are kept."""

    packages: Mapping[str, TrackedPackage]
    requirements: tuple[str, ...]  # a requirement is kept if it is on one of these, or on a tracked package


def read_tracking(files: Sequence[Table]) -> Tracking:
    """Read the `[track.PACKAGE]` tables, and add up the lists of the `[refresh]` tables."""
    packages = {}
    for file in files:
        for spelling, table in file.named_tables("track").items():
            package = _tracked_package(spelling, table)
            packages[package.name] = package
    settings = [file.table("refresh") for file in files]
    return Tracking(
        packages=dict(sorted(packages.items())),
        requirements=tuple(pattern for table in settings for pattern in table.texts("requirements")),
    )


def _tracked_package(spelling: str, table: Table) -> TrackedPackage:
    since = table.text("since")
    table.parsed("since", package_version, since)
    return TrackedPackage(
        name=table.parsed("", package_name, spelling),
        since=since,
        start_only=table.flag("start-only"),
        rows=table.flag("rows"),
        plain_build=table.optional_text("plain-build"),
        pins_through=tuple(table.parsed("pins-through", package_name, name) for name in table.texts("pins-through")),
        exports=table.texts("exports"),
    )
