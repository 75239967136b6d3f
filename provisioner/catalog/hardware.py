"""Vendors and hardware profiles."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from provisioner.catalog.versions import vendor_version
from provisioner.errors import unknown_name
from provisioner.tables import Table

ARCHES = ("x86_64", "aarch64")


@dataclass(frozen=True, kw_only=True)
class Vendor:
    name: str
    title: str
    driver: str  # the component that `--driver` names


@dataclass(frozen=True, kw_only=True)
class Chip:
    """What rules can ask about a device. None means that it is not known, or has no meaning for the vendor."""

    name: str | None = None
    capability: str | None = None


@dataclass(frozen=True, kw_only=True)
class Profile:
    name: str
    title: str
    vendor: str
    chips: tuple[Chip, ...]  # several on a machine with mixed cards; a stack must suit them all
    arch: str
    glibc: str
    source: str
    aliases: tuple[str, ...] = ()
    driver: str | None = None
    site: Mapping[str, str] = field(default_factory=dict)  # components installed on the machine, by version


@dataclass(frozen=True, kw_only=True)
class Hardware:
    vendors: Mapping[str, Vendor]
    profiles: Mapping[str, Profile]

    def profile(self, spelling: str) -> Profile:
        """Find a profile by its name, its title or an alias, in any letter case and spacing."""
        wanted = squashed(spelling)
        for names_of in (lambda p: (p.name,), lambda p: (p.title, *p.aliases)):
            for profile in self.profiles.values():
                if any(squashed(name) == wanted for name in names_of(profile)):  # type: ignore[no-untyped-call]
                    return profile
        raise unknown_name("profile", spelling, self.profiles)


def squashed(name: str) -> str:
    return re.sub(r"[\s._-]+", "", name.lower())


def read_hardware(files: Sequence[Table]) -> Hardware:
    """A later file replaces an earlier one's entry of the same name."""
    vendors = {
        name: Vendor(name=name, title=table.text("title"), driver=table.text("driver"))
        for file in files
        for name, table in file.named_tables("vendor").items()
    }
    profiles = {
        name: _profile(name, table, vendors) for file in files for name, table in file.named_tables("profile").items()
    }
    return Hardware(vendors=vendors, profiles=profiles)


def _profile(name: str, table: Table, vendors: Mapping[str, Vendor]) -> Profile:
    capability, glibc = table.optional_text("capability"), table.text("glibc")
    table.parsed("glibc", vendor_version, glibc)
    if capability:
        table.parsed("capability", vendor_version, capability)
    return Profile(
        name=name,
        title=table.text("title"),
        vendor=table.text("vendor", choices=vendors),
        chips=(Chip(name=table.optional_text("chip"), capability=capability),),
        arch=table.text("arch", choices=ARCHES),
        glibc=glibc,
        source=table.text("source"),
        aliases=table.texts("aliases"),
    )
