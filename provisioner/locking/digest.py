"""The digest of all that decides a lock. Mirrors, the engine and the order of requirements do not."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from urllib.parse import unquote, urlsplit

from provisioner._base.storage import data_folder, sha256_of
from provisioner._base.text import hide_secrets
from provisioner.catalog.model import Catalog
from provisioner.locking.job import Job, recorded
from provisioner.model.requirement import Requirement


def digest_of(catalog: Catalog, job: Job) -> str:
    request, profile = job.request, job.request.profile
    assert profile
    templates = sorted((path for path in data_folder("templates").rglob("*") if path.is_file()), key=Path.as_posix)
    inputs = {
        "catalog": catalog.digest,
        "templates": [path.read_text(encoding="utf-8") for path in templates],
        "profile": [profile.name, profile.vendor, [asdict(chip) for chip in profile.chips], dict(profile.site)],
        "target": [request.target.python, request.arch, request.glibc, request.driver, sorted(request.target.features)],
        "requirements": sorted(set(map(_identity, request.requirements))),
        "constraints": sorted(set(map(recorded, request.constraints))),
        "overrides": sorted(set(map(recorded, request.overrides))),
        "excludes": job.excludes,
        "provided": dict(request.provided),
        "waivers": request.waivers,
        "allow-unknown": job.allow_unknown,
        "source-builds": [asdict(build) | {"git": hide_secrets(build.git or "")} for build in job.source_builds],
        "image": asdict(job.image),
    }
    return "sha256:" + hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def _identity(requirement: Requirement) -> str:
    url = requirement.url or ""
    path = Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None
    return recorded(requirement) + (f" {sha256_of(path)}" if path and path.is_file() else "")
