"""Components and their releases."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from provisioner._base.tables import Table
from provisioner.catalog.hardware import ARCHES
from provisioner.model.names import normalize_name, package_name
from provisioner.model.versions import VersionRange, package_version, vendor_version, version_range

UNRECORDED = "unknown"
PART_RANK = 5
FORMS = ("wheel", "source", "manual", "none")


@dataclass(frozen=True, kw_only=True)
class Component:
    """A package, a toolkit or a driver that the rules speak of."""

    name: str
    title: str
    package: str | None = None  # None: it belongs to the site or to the base image
    aliases: tuple[str, ...] = ()
    vendor: str | None = None  # whose hardware it needs
    only_for: str | None = None  # with any other vendor, the package's name means a stranger's project
    open: bool = False  # any version is acceptable, and the engine picks it
    rank: int = 2  # among equally good stacks, the newest release of the lowest rank decides
    precision: int | None = None  # how many parts of a version matter
    from_wheels: bool = False  # made for one request, from what its wheels show
    default_build: str | None = None
    follows: str | None = None  # comes from the same index as that component
    other_index: Mapping[str, str] = field(default_factory=dict)  # that component's build: the index to use instead
    framework: bool = False  # it computes on the CPU unless its build or a plugin is for the accelerator
    extras: Mapping[str, str] = field(default_factory=dict)  # extra: the component that it asks for
    ruled_extras: tuple[str, ...] = ()  # extras that rules speak of as they do of features
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # build label: what it pins

    @property
    def is_part(self) -> bool:
        """It merely follows another component, as a library wheel follows its meta package."""
        return self.rank >= PART_RANK

    def index_beside(self, leader: Release) -> str | None:
        """Name the vendor's index that it comes from, beside this release of itself or of what it follows."""
        for pattern, index in self.other_index.items():
            if fnmatchcase(leader.build or "", pattern):
                return None if index == "default" else index
        return leader.index

    def range(self, text: str) -> VersionRange:
        if self.precision:
            text = re.sub(rf"(\d+(?:\.\d+){{{self.precision - 1}}})(?:\.[\d*]+)+", r"\1", text)
        return version_range(text, pep440=self.package is not None)

    def sort_key(self, version: str) -> Any:
        return package_version(version) if self.package else vendor_version(version)


@dataclass(frozen=True, kw_only=True, eq=False)
class Release:
    """One build of one version. The solver also makes them for versions that the catalog does not list."""

    version: str
    build: str | None = None
    listed: bool = True
    labelled: bool = False  # the published version ends in `+build`
    label_optional: bool = False  # people write this build's version without its label
    by_name_only: bool = False
    index: str | None = None
    form: str = "wheel"  # source: built; manual: the user brings it; none: not published
    arches: tuple[str, ...] = ARCHES
    python: VersionRange | None = None
    glibc: str | None = None
    pins: Mapping[str, str] = field(default_factory=dict)
    source: str = ""

    @cached_property
    def full(self) -> str:
        return f"{self.version}+{self.build}" if self.build else self.version

    @property
    def pin(self) -> str:
        """The version as the index spells it."""
        return self.full if self.labelled else self.version


def read_component(
    name: str, table: Table, names: Collection[str], vendors: Collection[str], indexes: Collection[str]
) -> Component:
    """Read one `[component.NAME]`. It may refer to the other components, the vendors and the indexes."""
    if name != normalize_name(name):
        raise table.error("", f"write the name as `{normalize_name(name)}`")
    package = table.optional_text("package")
    extras = table.table("extras")
    labels = table.table("labels")
    others = table.table("other-index")
    return Component(
        name=name,
        title=table.text("title", package or name),
        package=package and table.parsed("package", package_name, package),
        aliases=tuple(map(normalize_name, table.texts("aliases"))),
        vendor=table.optional_text("vendor", choices=vendors),
        only_for=table.optional_text("only-for", choices=vendors),
        open=table.flag("open"),
        rank=table.integer("rank", 2),
        precision=table.integer("precision", 0) or None,
        default_build=table.optional_text("default-build"),
        follows=table.optional_text("follows", choices=names),
        other_index={build: others.text(build, choices=("default", *indexes)) for build in others.names()},
        framework=table.flag("framework"),
        extras={normalize_name(extra): extras.text(extra, choices=names) for extra in extras.names()},
        ruled_extras=tuple(map(normalize_name, table.texts("ruled-extras"))),
        labels={label: _pins(labels, label, names) for label in labels.names()},
    )


def _pins(table: Table, key: str, names: Collection[str]) -> dict[str, str]:
    return {table.as_text(key, name, names): wanted for name, wanted in table.mapping(key).items()}


def read_releases(
    group: Table, components: Mapping[str, Component], indexes: Collection[str]
) -> list[tuple[str, Release]]:
    """One `[[releases]]` group. A row takes what it leaves out from the group."""
    owners = [components[name] for name in group.texts("component", choices=components)]
    if not owners:
        raise group.missing("component")
    source = group.text("source")
    shared = _row_fields(group, components, indexes)
    releases = []
    for row in group.tables("rows"):
        fields = shared | _row_fields(row, components, indexes)
        versions, builds = row.texts("version"), row.texts("build") or group.texts("build")
        if not versions:
            raise row.missing("version")
        for owner in owners:
            for version in versions:
                if "+" in version:
                    raise row.error("version", "put the label after `+` in `build`")
                row.parsed("version", owner.sort_key, version)
                for build in builds or (owner.default_build,):
                    release = Release(version=version, build=build, source=source, **fields)  # type: ignore[arg-type]
                    row.parsed("build", owner.sort_key, release.full)
                    releases.append((owner.name, release))
    group.raw("build")
    return releases


def _row_fields(table: Table, components: Mapping[str, Component], indexes: Collection[str]) -> dict[str, object]:
    python, glibc = table.optional_text("python"), table.optional_text("glibc")
    pins = _pins(table, "pins", components)
    for name, wanted in pins.items():
        if wanted != UNRECORDED:
            table.parsed(f"pins.{name}", components[name].range, wanted)
    fields: dict[str, object] = {
        "index": table.optional_text("index", choices=indexes),
        "form": table.optional_text("form", choices=FORMS),
        "arches": table.texts("arch", choices=ARCHES) or None,
        "python": python and table.parsed("python", _python_range, python),
        "glibc": glibc and table.parsed("glibc", vendor_version, glibc).text,
        "pins": pins or None,
    }
    for key in ("labelled", "label-optional", "by-name-only"):
        value = table.flag(key)
        fields[key.replace("-", "_")] = value if key in table else None
    fields["listed"] = False if table.flag("unverified") else None
    return {key: value for key, value in fields.items() if value is not None}


def _python_range(text: str) -> VersionRange:
    return version_range(re.sub(r"^(3\.\d+)-(3\.\d+)$", r">=\1,<=\2", text), pep440=False)
