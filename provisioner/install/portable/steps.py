"""The step files and the manifest of a lock folder, and the ways to fail."""

from __future__ import annotations

import hashlib
import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from provisioner._base.errors import ExitStatus, ProvisionerError
from provisioner._base.masking import hide_secrets

FORMAT = 1
FAULT, BAD_INPUT, OUTSIDE_FAILURE = 1, 2, 3


class Failure(ProvisionerError):
    """What stops the installer, with the status that it exits with."""

    def __init__(self, message: str, status: int = FAULT) -> None:
        super().__init__(message)
        self.exit_status = ExitStatus(status)


@dataclass(frozen=True)
class Package:
    """One package of a step, and where its file is."""

    name: str
    version: str
    file: str  # for a checkout or a local project, the name that its archive would have
    sha256: str | None = None
    url: str | None = None  # a git repository, or the one address of a file that is on no index
    path: str | None = None  # relative to the lock folder
    commit: str | None = None
    subdirectory: str | None = None
    project: str | None = None  # the folder of a local project, from the lock folder
    editable: bool = False
    direct_url: dict[str, Any] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Step:
    """One pip call, or one build and the packages that it builds with."""

    folder: Path
    packages: list[Package]
    index: str | None = None  # a vendor's index; None is the main one
    index_url: str | None = None
    build_with: list[Step] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    path: list[str] = field(default_factory=list)
    builds: bool = False
    isolated: bool = False  # the build does not see the installed packages


def read_json(path: Path) -> dict[str, Any]:
    """Read the manifest or a step file."""
    try:
        data: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
        if data["format"] > FORMAT:
            raise Failure(f"{path} has format {data['format']}, and this installer reads up to {FORMAT}", BAD_INPUT)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise Failure(f"cannot read {path}: {error}. Copy the whole lock folder.", BAD_INPUT) from error
    return data


def read_step(folder: Path) -> Step:
    """Read the step in this folder."""

    def step(data: dict[str, Any]) -> Step:
        own = {key: value for key, value in data.items() if key not in ("format", "packages", "build_with")}
        packages = [Package(**package) for package in data["packages"]]
        return Step(folder, packages, build_with=[step(part) for part in data.get("build_with", [])], **own)

    try:
        return step(read_json(folder / "step.json"))
    except (KeyError, TypeError) as error:
        raise Failure(f"{folder / 'step.json'} is damaged ({error}). Lock again.", BAD_INPUT) from error


def canonical(name: str) -> str:
    """Return the spelling in which package names are compared."""
    return re.sub(r"[-_.]+", "-", name).lower()


def digest_of(path: Path, algorithm: str = "sha256") -> bytes:
    """Return the hash of a file."""
    digest = hashlib.new(algorithm)
    with path.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.digest()


def say(message: str) -> None:
    """Print a line on standard error, with secrets masked."""
    sys.stderr.write(hide_secrets(message) + "\n")
    sys.stderr.flush()
