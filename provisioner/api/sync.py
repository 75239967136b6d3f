"""Create or update an environment from a lock or a bundle."""

from __future__ import annotations

import os
import platform
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from provisioner._base.errors import InputError, ProvisionerError
from provisioner._base.events import Event, Reporter, ignore
from provisioner.api._examining import look_at
from provisioner.catalog.loader import load_catalog
from provisioner.catalog.model import Catalog
from provisioner.doctor.drift import hardware_differences, misfits
from provisioner.doctor.findings import Finding, remedies_of
from provisioner.doctor.requirements import overridden_by_lock
from provisioner.environment.local import describe, find_interpreter
from provisioner.environment.snapshot import Interpreter
from provisioner.environment.state import state_folder
from provisioner.index.settings import Indexes, announce_index, beside_lock
from provisioner.lockfile.files import open_lock
from provisioner.lockfile.model import Lock
from provisioner.repair.boundary import Boundary
from provisioner.repair.changes import Changes
from provisioner.repair.creation import create_venv, find_python, is_vacant, remove_venv
from provisioner.repair.operation import ROLL_BACK, Operation, require_consent_for_system
from provisioner.repair.syncing import sync_work
from provisioner.repair.wheels import Wheels
from provisioner.repair.workspace import Workspace, held


def sync(
    lock: str | Path,
    env: str | Path,
    *,
    python: str | Path | None = None,
    prune: bool = False,
    system: bool = False,
    dry_run: bool = False,
    indexes: Indexes | None = None,
    catalogs: Sequence[str | Path] = (),
    report: Reporter = ignore,
) -> Changes:
    """All of the lock or nothing. `python` is the interpreter for a new environment.

    Packages that no sync installed stay, unless `prune` is set.
    """
    locked, folder = open_lock(lock)
    indexes = beside_lock(indexes, folder)
    announce_index(indexes, report)
    job = _Sync(locked, folder, load_catalog(catalogs), indexes, prune, report)
    place = Path(os.path.abspath(os.path.expanduser(env)))
    by_name = str(env).startswith("python") and "/" not in str(env) and not place.exists()
    if is_vacant(place) and not by_name and not (place.parent.name == "bin" and place.name.startswith("python")):
        return job.create(place, python, dry_run)
    if python is not None:
        raise InputError(f"`--python` is for a new environment, and `{env}` exists")
    interpreter = describe(find_interpreter(env))
    job.refuse_misfit(interpreter)
    require_consent_for_system(interpreter, system or dry_run)
    with nullcontext() if dry_run else held(Boundary(interpreter).state, report) as workspace:
        return job.update(interpreter, workspace, undoable=True)


@dataclass
class _Sync:
    lock: Lock
    folder: Path
    catalog: Catalog
    indexes: Indexes
    prune: bool
    report: Reporter

    def refuse_misfit(self, interpreter: Interpreter) -> None:
        if problems := misfits(self.lock, interpreter):
            raise ProvisionerError("; ".join(problems), hint="Lock again with this machine's `--python` and `--arch`.")

    def create(self, place: Path, python: str | Path | None, dry_run: bool) -> Changes:
        if (platform.system(), platform.machine()) != ("Linux", self.lock.target.arch):
            here = f"{platform.system()} on {platform.machine()}"
            raise ProvisionerError(f"the lock is for Linux on {self.lock.target.arch}, and this is {here}")
        base = find_interpreter(python) if python else find_python(self.lock.target.python)
        self.refuse_misfit(describe(base))
        shared = any(package.origin == "provided" for package in self.lock.packages)
        if dry_run:
            with tempfile.TemporaryDirectory(prefix="provisioner-") as trial:
                return self.update(describe(create_venv(base, Path(trial), system_site=shared)), None, undoable=False)
        existed = place.exists()
        try:
            with held(state_folder("venv", str(place), ""), self.report) as workspace:
                if not is_vacant(place):
                    raise InputError(f"something else made `{place}` just now", hint="Run this again.")
                try:
                    self.report(Event("status", f"creating {place}"))
                    return self.update(
                        describe(create_venv(base, place, system_site=shared)), workspace, undoable=False
                    )
                except BaseException:
                    remove_venv(place)
                    raise
        except BaseException:
            if not existed:
                with suppress(OSError):
                    place.rmdir()
            raise

    def update(self, interpreter: Interpreter, workspace: Workspace | None, *, undoable: bool) -> Changes:
        boundary, python = Boundary(interpreter), Path(interpreter.executable)
        if workspace:
            workspace.begin(boundary)
        case, findings = look_at(python, "careful", self.catalog, self.lock, held=bool(workspace), linking=False)
        if case.snapshot.interrupted:
            return Changes(actions=(ROLL_BACK,))
        if absent := [f.message for f in findings if f.code == "lock-drift" and not remedies_of(f)]:
            raise ProvisionerError(
                "; ".join(absent), hint="The lock expects the base image or the site to provide that."
            )
        wheels = Wheels(case, self.indexes, self.folder, self.report)
        operation = Operation(
            by="sync",
            case=case,
            findings=findings,
            boundary=boundary,
            wheels=wheels,
            workspace=workspace,
            look_again=lambda: look_at(python, "quick", self.catalog, self.lock, held=True, linking=False)[1],
            report=self.report,
            warnings=hardware_differences(case),
            undoable=undoable,
        )
        notes = replace(case.snapshot.notes, overridden=tuple(overridden_by_lock(case)), waivers=self.lock.waivers)
        changes = operation.run(sync_work(case, findings, wheels, prune=self.prune), notes, lambda c: not _blocker(c))
        if blocker := _blocker(changes):
            raise ProvisionerError(f"cannot sync: {blocker.message}", hint=f"{blocker.fix} Nothing was changed.")
        return changes


def _blocker(changes: Changes) -> Finding | None:
    return next((found for found in changes.blocked if found.severity == "error"), None)
