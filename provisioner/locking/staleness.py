"""Whether a lock is still what its inputs, today's rules and today's installer would give. It needs no network."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from urllib.parse import unquote, urlsplit

from provisioner._base.errors import InputError
from provisioner._base.masking import recordable_url
from provisioner._base.storage import sha256_of
from provisioner._base.text import hide_secrets, listed
from provisioner.catalog.model import Catalog
from provisioner.lockfile.files import STACK_FILE
from provisioner.lockfile.folder import altered_files
from provisioner.lockfile.model import Lock
from provisioner.locking.audit import locked_request
from provisioner.locking.job import Job, local_folder, recorded
from provisioner.model.requirement import Requirement
from provisioner.solver.verdict import solve_stack

Renderer = Callable[[Lock, Catalog], Mapping[str, str]]  # gives the texts of a lock folder, by path


def why_stale(job: Job, folder: Path, render: Renderer) -> str | None:
    """Say why the job's previous lock must be made again, or return None."""
    lock = job.previous
    if lock is None:
        return "there is no lock"
    if lock.digest != job.digest:
        return "the requirements, the target or the settings have changed, or an older provisioner wrote it"
    if altered := altered_files(folder, lock):
        return f"edited or missing: {', '.join(altered)}"
    if lock.answer_digest != answer_digest(job.catalog, lock):
        return "the catalog's rules now answer differently for it"
    if outdated := _outdated_files(folder, render(lock, job.catalog)):
        return f"this provisioner writes another {listed(outdated, 'and')}"
    return None


def inputs_digest(job: Job) -> str:
    """Hash all that the user asked for. Mirrors, the engine and the order of requirements do not count."""
    request, project, profile = job.request, job.project, job.request.profile
    assert profile
    target = request.target
    inputs = {
        "profile": [profile.name, profile.vendor, [str(chip) for chip in profile.chips], dict(profile.site)],
        "python": [target.python, request.python_patch],
        "target": [request.arch, request.glibc, request.driver, sorted(target.features)],
        "requirements": sorted(set(map(_identity, request.requirements))),
        "constraints": sorted(set(map(_identity, request.constraints))),
        "overrides": sorted(set(map(recorded, request.overrides))),
        "excludes": job.excludes,
        "provided": dict(request.provided),
        "waivers": request.waivers,
        "allow-unknown": project.allow_unknown,
        "source-builds": [asdict(build) | {"git": hide_secrets(build.git or "")} for build in project.source_builds],
        "image": asdict(project.image),
        "exclude-newer": job.exclude_newer and job.exclude_newer.isoformat(),
        "inspect": job.inspect,
        "allow-build": job.allow_build,
        "projects": {r.name: _project(job, r, folder) for r in request.requirements if (folder := local_folder(r))},
        "git": sorted({hide_secrets(line.text) for line in job.unnamed}),
        "pythons": request.python_limit and request.python_limit.versions,
        "builds": {choice.component: choice.build for choice in request.builds},
        "bound": {package: recordable_url(job.catalog.indexes[index]) for package, index in request.bound.items()},
        "searched": [recordable_url(job.catalog.indexes[index]) for index in job.searched],
    }
    return _digest(inputs)


def answer_digest(catalog: Catalog, lock: Lock) -> str:
    """Hash what the catalog's rules say of a lock. Rules count by their ids, so their wording does not matter."""
    try:
        answer, stack = solve_stack(catalog, locked_request(catalog, lock), with_fixes=False)
    except InputError as error:  # such as a waiver of a rule that is gone
        return _digest(type(error).__name__)
    required = {requirement.name for requirement in stack.requirements} if stack else set()
    facts: dict[str, object] = {
        "verdict": answer.verdict,
        "rules": sorted({reason.rule for reason in (*answer.reasons, *answer.warnings)}),
        "needs": {name: need.groups for name, need in stack.needs.items()} if stack else {},
        "variables": dict(answer.variables),
        "imports": stack.imports if stack else (),
        "missing": sorted(required - lock.by_name.keys()),
        "write-order": [(order.winner, order.losers) for order in catalog.known_issues.write_order(lock.by_name)],
    }
    if recipes := lock.recipes(catalog.recipes):
        facts["recipes"] = [[dict(r.overrides), r.excludes, r.adds, dict(r.variables), r.imports] for r in recipes]
    return _digest(facts)


def _digest(value: object) -> str:
    return "sha256:" + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _identity(requirement: Requirement) -> str:
    """A local file counts by its bytes too."""
    url = requirement.url or ""
    path = Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None
    if path and path.is_file():
        return f"{recorded(requirement)} {sha256_of(path)}"
    return recorded(requirement)


def _project(job: Job, requirement: Requirement, folder: Path) -> list[object]:
    """A local project counts by its place and by what it states. Its other files may change freely."""
    from provisioner.distributions.folder import folder_metadata, read_project_file
    from provisioner.inputs.folders import PROJECT_FILES

    stated = folder_metadata(folder)
    traits = stated.traits
    build = [stated.build_requires, traits.backend, traits.compiles and traits.suffixes, traits.imports]
    scripts = [read_project_file(folder / name, None) for name in PROJECT_FILES if stated.obstacle]
    return [job.way_to(folder), requirement.editable, stated.version, stated.requires, build, scripts]


def _outdated_files(folder: Path, texts: Mapping[str, str]) -> list[str]:
    def is_current(name: str) -> bool:
        path = folder / name
        return path.is_file() and path.read_text(encoding="utf-8-sig", errors="replace") == texts[name]

    return [name for name in sorted(texts) if name != STACK_FILE and not is_current(name)]
