"""A lock in memory. `sync`, `install.sh` and the Dockerfile all derive from its `steps`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from provisioner.catalog.hardware import Chip
from provisioner.model.origin import GitSource, Origin


@dataclass(frozen=True, kw_only=True)
class LockTarget:
    profile: str
    vendor: str
    chips: tuple[Chip, ...]
    python: str  # X.Y
    arch: str
    glibc: str
    driver: str | None = None
    features: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class LockedFile:
    name: str
    sha256: str
    size: int | None = None
    url: str | None = None  # where it was found, without credentials
    path: str | None = None  # relative to the lock folder

    @property
    def is_wheel(self) -> bool:
        return self.name.endswith(".whl")


@dataclass(frozen=True, kw_only=True)
class LockedPackage:
    name: str  # canonical
    version: str
    origin: Origin
    index: str | None = None
    file: LockedFile | None = None  # None for git and provided
    git: GitSource | None = None
    why: str = ""


@dataclass(frozen=True, kw_only=True)
class Step:
    """One installer call, without dependencies and replacing what is there. Order matters.

    `install` takes wheels that all come from one `index` (None: urls and files). `build` makes a wheel of its one
    package without build isolation, against what earlier steps installed plus `Lock.build_packages`, and installs it.
    """

    name: str  # unique; letters, digits and `-`
    kind: Literal["install", "build"]
    layer: Literal["stack", "app"]  # the heavy accelerator stack, or the user's own packages
    packages: tuple[str, ...]
    reason: str
    index: str | None = None
    # Packages of earlier steps that write some of the same files; this step's bytes must end up on disk.
    overwrites: tuple[str, ...] = ()
    # For `build` alone. `{site}` stands for the build's site-packages, which holds both sets of packages in one tree.
    variables: Mapping[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()  # put before PATH
    tools: tuple[str, ...] = ()  # programs that the system must have (`g++`, `git`); `Python.h` means the headers


@dataclass(frozen=True, kw_only=True)
class ImageSettings:
    """The user's wishes for the Dockerfile."""

    base: str | None = None
    system_packages: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    template: str | None = None  # the text of the user's own template


@dataclass(frozen=True, kw_only=True)
class Lock:
    digest: str  # `sha256:...` of the inputs
    target: LockTarget
    stack: Mapping[str, str]  # component: version
    packages: tuple[LockedPackage, ...]
    steps: tuple[Step, ...]
    builds: Mapping[str, str] = field(default_factory=dict)  # component: build label, such as `cu130` or `cpu`
    build_packages: tuple[LockedPackage, ...] = ()  # wheels that only `build` steps need; none is in `packages`
    indexes: Mapping[str, str] = field(default_factory=dict)  # vendors' indexes by name, at their own addresses
    variables: Mapping[str, str] = field(default_factory=dict)  # to set at run time
    needs: Mapping[str, str] = field(default_factory=dict)  # what the site must supply: component: range
    imports: tuple[str, ...] = ()  # modules that import without a device or a driver
    image: ImageSettings = field(default_factory=ImageSettings)
    requirements: tuple[str, ...] = ()
    entered: tuple[str, ...] = ()  # components that came in as dependencies of the requirements
    waivers: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    unknowns: tuple[str, ...] = ()  # what `--allow-unknown` let through
    warnings: tuple[str, ...] = ()

    @cached_property
    def by_name(self) -> Mapping[str, LockedPackage]:
        return {package.name: package for package in self.packages}

    @property
    def pins(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages}

    @property
    def glibc_needed(self) -> str:
        """The oldest glibc on which every locked wheel installs; it may be older than the target's."""
        files = (package.file.name for package in (*self.packages, *self.build_packages) if package.file)
        floors = (min(map(int, re.findall(r"manylinux_2_(\d+)_", name)), default=17) for name in files)
        return f"2.{max(floors, default=17)}"
