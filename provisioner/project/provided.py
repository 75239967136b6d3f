"""What a base image or a site already has, from a freeze or a snapshot."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.events import Event, Reporter
from provisioner._base.text import read_text
from provisioner.catalog.hardware import ARCHES
from provisioner.catalog.model import Catalog
from provisioner.environment.snapshot import MARKER
from provisioner.environment.snapshot_files import parse_snapshots
from provisioner.hardware.machine import read_machine
from provisioner.inputs.listings import read_listing
from provisioner.model.requirement import parse_requirement
from provisioner.solver.request import Request


@dataclass(frozen=True, kw_only=True)
class Provided:
    """The packages that are there, and what their source says of the system. None means that it does not say."""

    versions: Mapping[str, str]  # with the build label, even where only the package's files state it
    metadata_versions: Mapping[str, str] = field(default_factory=dict)  # of those packages, as pip sees them
    toolkits: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by vendor: component and version
    python: str | None = None
    arch: str | None = None
    glibc: str | None = None


def read_provided(catalog: Catalog, path: Path, report: Reporter) -> Provided:
    """Read a snapshot, or any list of versions."""
    text = "" if path.name == "-" or path.is_dir() else read_text(path)
    if f'"{MARKER}"' in text:
        return _from_snapshot(catalog, text, str(path))
    provided = _from_listing(path, report)
    if not provided.versions:
        raise InputError(f"`{path}` names no version, so it provides nothing")
    return provided


def with_system(request: Request, provided: Provided) -> Request:
    """Take the Python, the CPU, the glibc and the vendor's toolkit from what is provided."""
    target = request.target
    for name, title in (("python", "Python"), ("arch", "the CPU")):
        asked, found = getattr(target, name), getattr(provided, name)
        if asked and found and asked != found:
            problem = f"the provided packages are for {title} {found}, and the target has {asked}"
            raise InputError(problem, hint=f"Leave out `--{name}`, or provide another image.")
    target = replace(
        target,
        python=target.python or provided.python,
        arch=target.arch or provided.arch,
        glibc=target.glibc or provided.glibc,
    )
    versions = {**provided.toolkits.get(request.vendor or "", {}), **provided.versions}
    return replace(request, target=target, provided=versions, provided_metadata=provided.metadata_versions)


def _from_snapshot(catalog: Catalog, text: str, origin: str) -> Provided:
    snapshot, *others = parse_snapshots(text, origin)
    if others:
        raise InputError(f"`{origin}` holds {len(others) + 1} snapshots, and a lock can use only one")
    python, packages = snapshot.interpreter, snapshot.installed.values()
    toolkits = {
        vendor: read_machine(
            catalog.hardware, snapshot.machine, arch=python.arch, glibc=python.glibc, vendor=vendor
        ).site
        for vendor in catalog.hardware.vendors
    }
    return Provided(
        versions={package.name: package.full_version for package in packages},
        metadata_versions={p.name: p.version for p in packages if p.version != p.full_version},
        toolkits=toolkits,
        python=python.python,
        arch=python.arch if python.arch in ARCHES else None,
        glibc=python.glibc,
    )


def _from_listing(path: Path, report: Reporter) -> Provided:
    listing = read_listing(path)
    versions: dict[str, str] = {}
    for line in listing.requirements:
        requirement = parse_requirement(line.text, line.place)
        version = requirement.versions.lstrip("=")
        if not requirement.versions.startswith("==") or set(version) & set("*,"):
            raise requirement.error("a provided package needs one exact version")
        versions[requirement.name] = version
    for skipped in listing.skipped:
        report(
            Event("warning", f"{skipped}, so it is not taken as provided; `pip list --format=freeze` gives versions")
        )
    return Provided(
        versions=versions,
        python=listing.python and ".".join(listing.python.split(".")[:2]),
        arch=listing.arch if listing.arch in ARCHES else None,
        glibc=listing.glibc,
    )
