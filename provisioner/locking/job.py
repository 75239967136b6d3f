"""One target's inputs to `lock`, and what comes of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from provisioner._base.text import hide_secrets
from provisioner.catalog.source_builds import SourceBuild
from provisioner.lockfile.model import ImageSettings, Lock
from provisioner.model.requirement import Requirement
from provisioner.solver.answer import Answer
from provisioner.solver.request import Request


@dataclass(frozen=True, kw_only=True)
class Job:
    name: str
    request: Request
    excludes: tuple[str, ...] = ()
    source_builds: tuple[SourceBuild, ...] = ()
    allow_unknown: bool = False
    image: ImageSettings = field(default_factory=ImageSettings)
    digest: str = ""
    previous: Lock | None = None
    upgrade_all: bool = False
    upgrade: tuple[str, ...] = ()

    def keeps(self, package: str) -> bool:
        return not self.upgrade_all and package not in self.upgrade


@dataclass(frozen=True)
class Outcome:
    answer: Answer
    lock: Lock | None = None
    local_files: Mapping[str, Path] = field(default_factory=dict)  # path in the lock folder: where to copy it from


def recorded(requirement: Requirement) -> str:
    """In one spelling, with no credentials and no path of this machine."""
    if not requirement.url:
        return requirement.written()
    is_local = requirement.url.startswith("file:")
    where = requirement.url.rpartition("/")[2] if is_local else hide_secrets(requirement.url)
    return requirement.written(versions=f" @ {where}")
