"""What a base image or a site already has, from a freeze or a snapshot."""

from __future__ import annotations

from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.events import Event, Reporter
from provisioner._base.text import read_text
from provisioner.environment.snapshot import MARKER
from provisioner.environment.snapshot_files import parse_snapshots
from provisioner.inputs.listings import read_listing
from provisioner.model.requirement import parse_requirement


def provided_versions(path: Path, report: Reporter) -> dict[str, str]:
    text = "" if path.name == "-" or path.is_dir() else read_text(path)
    versions = _from_snapshot(text, str(path)) if f'"{MARKER}"' in text else _from_listing(path, report)
    if not versions:
        raise InputError(f"`{path}` names no version, so it provides nothing")
    return versions


def _from_snapshot(text: str, origin: str) -> dict[str, str]:
    first, *others = parse_snapshots(text, origin)
    if others:
        raise InputError(f"`{origin}` holds {len(others) + 1} snapshots, and a lock is made around one")
    return {package.name: package.full_version for package in first.packages if package.state == "active"}


def _from_listing(path: Path, report: Reporter) -> dict[str, str]:
    listing = read_listing(path)
    versions: dict[str, str] = {}
    for line in listing.requirements:
        requirement = parse_requirement(line.text, line.place)
        version = requirement.versions.lstrip("=")
        if not requirement.versions.startswith("==") or set(version) & set("*,"):
            raise requirement.error("what is provided has one exact version")
        versions[requirement.name] = version
    for skipped in listing.skipped:
        report(
            Event("warning", f"{skipped}, so it is not taken as provided; `pip list --format=freeze` gives versions")
        )
    return versions
