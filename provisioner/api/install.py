"""Add packages to an environment, in versions that work on this machine."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.events import Reporter, ignore
from provisioner.catalog.hardware import ARCHES
from provisioner.doctor.collecting import examine_environment
from provisioner.environment.local import describe, find_interpreter
from provisioner.fleet.policy import require_allowed
from provisioner.lockfile.files import render_lock
from provisioner.lockfile.folder import write_folder
from provisioner.lockfile.model import Lock
from provisioner.locking.staleness import with_inputs
from provisioner.locking.targets import lock_side_by_side
from provisioner.project.model import Project
from provisioner.project.request import AUTO
from provisioner.repair.operation import require_consent_for_system
from provisioner.resolve.job import Job, LockOptions, job_for
from provisioner.solver.answer import Answer
from provisioner.solver.request import PythonLimit
from provisioner.syncing.adding import Addition
from provisioner.syncing.creation import DEFAULT_ENV, find_python, is_new
from provisioner.syncing.run import Sync
from provisioner.transaction.changes import Changes


@dataclass(frozen=True, kw_only=True)
class Installation:
    """What `install` chose, and what it did. `changes` is None if no versions were found."""

    env: str
    answer: Answer
    changes: Changes | None = None
    _lock: Lock | None = field(default=None, repr=False)  # for the command line, and no part of the API


def add_packages(
    project: Project,
    env: str | Path | None = None,
    *,
    approve: bool | Callable[[Installation], bool] = False,
    system: bool = False,
    report: Reporter = ignore,
) -> Installation:
    """Plan to add a project's requirements to `env`, and do it if `approve` is true or returns true for the plan.

    `env` is by default the active environment, else `.venv`, and is made if it is absent. The target is by default
    this machine. An import that fails afterwards is an error in the result's `changes.remaining`.
    """
    if sys.platform != "linux":
        raise InputError("`install` works only on Linux", hint="Use `provisioner lock`, and install that with uv.")
    place = str(env or _active_environment() or DEFAULT_ENV)
    is_made, wanted = is_new(place), project.target.python
    python = describe((find_python(wanted) if wanted else Path(sys.executable)) if is_made else find_interpreter(place))
    if wanted not in (None, python.python):
        raise InputError(f"`{place}` has Python {python.python}, not {wanted}", hint="Name a new folder with `--env`.")
    require_consent_for_system(python, system or is_made or approve is False)
    target = replace(
        project.target,
        profile=project.target.profile or AUTO,
        python=None if is_made and project.nearest and not wanted else python.platform.full_python,
        arch=python.arch if python.arch in ARCHES else None,
        glibc=python.glibc,
    )
    job = job_for("", replace(project, target=target), LockOptions(), report)
    if not is_made:
        job = replace(job, pythons=())
    elif project.nearest:
        job = _with_installed_pythons(job)
    with tempfile.TemporaryDirectory(prefix="provisioner-") as scratch:
        job = with_inputs(replace(job, out=Path(scratch, "lock")))
        if is_made:
            addition, (outcome,) = None, lock_side_by_side([job], report)
        else:
            executable, profile = Path(python.executable), job.request.profile
            context, _ = examine_environment(
                executable, "quick", job.catalog, None, profile=profile, owns_journal=False, linking=False
            )
            addition = Addition(job, context, report)
            outcome = addition.outcome()
        planned, lock = Installation(env=place, answer=outcome.answer, _lock=outcome.lock), outcome.lock
        if lock is None:
            return planned
        executable = find_python(lock.target.python) if lock.target.python != python.python else Path(python.executable)
        require_allowed(lock, job.catalog, project.catalogs)
        write_folder(job.out, render_lock(lock), outcome.local_files, render_lock, report)
        changes = Sync(
            by="install",
            lock=lock,
            folder=job.out,
            catalog=job.catalog,
            indexes=job.project.indexes,
            dry_run=approve is False,
            approve=lambda plan: approve(replace(planned, changes=plan)) if callable(approve) else approve,
            leaving=addition.orphans(lock) if addition else (),
            imports=job.imports,
            report=report,
        ).run(place, python=str(executable) if is_made else None, system=system)
    return replace(planned, changes=changes)


def _with_installed_pythons(job: Job) -> Job:
    """Let the lock for a new environment choose among the Pythons that this machine has."""
    installed = []
    for version in job.pythons:
        with suppress(InputError):
            find_python(version)
            installed.append(version)
    request = job.request
    limit = request.python_limit or PythonLimit(versions=tuple(installed), text="the Pythons on this machine")
    usable = tuple(version for version in limit.versions if version in installed)
    if usable and not request.target.python:
        request = replace(request, python_limit=replace(limit, versions=usable))
    return replace(job, request=request, pythons=installed)


def _active_environment() -> str | None:
    """conda's base environment is active in every shell, and is no place for a project's packages."""
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    return os.environ.get("VIRTUAL_ENV") or (None if is_base else os.environ.get("CONDA_PREFIX"))
