"""All that the checks look at: one snapshot, the catalog, and what the user wants."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from provisioner.catalog.hardware import Profile
from provisioner.catalog.known_issues import Harmless
from provisioner.catalog.model import Catalog
from provisioner.catalog.recipes import Recipes
from provisioner.environment.snapshot import Package, Snapshot
from provisioner.hardware.machine import read_machine
from provisioner.hardware.model import Detection
from provisioner.model.requirement import Requirement, parse_dependency

if TYPE_CHECKING:
    from provisioner.lockfile.model import Lock


@dataclass(frozen=True)
class Need:
    """`by` requires `name`. `extra` is set if it does so only because another package asks for that extra."""

    by: Package
    name: str
    requirement: Requirement
    extra: str


@dataclass(frozen=True, kw_only=True)
class Case:
    snapshot: Snapshot
    catalog: Catalog
    lock: Lock | None = None
    profile: Profile | None = None
    keep: tuple[str, ...] = ()
    deep: bool = False  # what the user asked for; a snapshot from elsewhere may not have it
    probe: bool = False

    @cached_property
    def detection(self) -> Detection:
        python = self.snapshot.interpreter
        return read_machine(self.catalog.hardware, self.snapshot.machine, arch=python.arch, glibc=python.glibc)

    @cached_property
    def vendor(self) -> str | None:
        """Whose hardware the environment is for: as given, else as found, else as its packages show."""
        named = self.profile.vendor if self.profile else self.lock.target.vendor if self.lock else None
        own = (c for name in self.snapshot.installed if (c := self.catalog.of_package(name, None)))
        vendors = {component.vendor for component in own if component.vendor}
        return named or self.detection.vendor or (vendors.pop() if len(vendors) == 1 else None)

    @cached_property
    def recipes(self) -> Recipes:
        """The catalog's recipes for this hardware."""
        hardware = self.profile or (self.lock.target if self.lock else self.detection.profile)
        chips = hardware.chips if hardware else ()
        return Recipes.on(self.catalog.recipes, vendor=self.vendor, arch=self.snapshot.interpreter.arch, chips=chips)

    @cached_property
    def needs(self) -> list[Need]:
        """The requirements in force here."""
        installed, markers = self.snapshot.installed, self._markers()
        asked = [(name, "") for name in installed]
        found: dict[tuple[str, str], Need] = {}
        for name, extra in asked:
            for line in installed[name].requires:
                requirement = _requirement(line)
                if (name, line) in found or not requirement or not _applies(requirement, markers | {"extra": extra}):
                    continue
                target = requirement.name
                found[name, line] = Need(installed[name], target, requirement, extra)
                extras = [(target, wanted) for wanted in requirement.extras]
                asked += [pair for pair in extras if target in installed and pair not in asked]
        return list(found.values())

    def required_by(self, name: str) -> list[str]:
        return sorted({need.by.name for need in self.needs if need.name == name} - {name})

    def needed_by(self, name: str, beyond: Collection[str] = ()) -> list[str]:
        """All that `name` requires, at any depth, without looking at what those in `beyond` require."""
        reached = [name]
        for current in reached:
            if current not in beyond:
                reached += {need.name for need in self.needs if need.by.name == current} - set(reached)
        return reached[1:]

    def harmless(self, path: str, *, edited: bool = False, missing: bool = False) -> Harmless | None:
        """The catalog's reason why the state of this file does not matter."""
        return self.catalog.known_issues.harmless_entry(path, edited=edited, missing=missing)

    def _markers(self) -> dict[str, str]:
        python = self.snapshot.interpreter
        return {
            "implementation_name": python.implementation,
            "implementation_version": python.version,
            "os_name": "posix",
            "platform_machine": python.arch,
            "platform_python_implementation": {"cpython": "CPython", "pypy": "PyPy"}.get(python.implementation, ""),
            "platform_release": "0",
            "platform_system": python.system,
            "platform_version": "",
            "python_full_version": python.version,
            "python_version": python.python,
            "sys_platform": python.system.lower(),
        }


def _requirement(line: str) -> Requirement | None:
    requirement = parse_dependency(line)
    is_standard = requirement and not (requirement.has_spaces or requirement.has_vendor_versions)
    return requirement if is_standard else None


def _applies(requirement: Requirement, markers: dict[str, str]) -> bool:
    try:
        return requirement.marker is None or requirement.marker.evaluate(markers)
    except (ValueError, KeyError):
        return False
