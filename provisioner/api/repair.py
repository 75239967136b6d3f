"""Mend an environment, or take back the last change."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from provisioner._base.errors import InputError, ProvisionerError, did_you_mean
from provisioner._base.events import Reporter, ignore
from provisioner.api._examining import look_at
from provisioner.catalog.loader import load_catalog
from provisioner.doctor.case import Case
from provisioner.doctor.drift import misfits
from provisioner.doctor.examination import examine
from provisioner.doctor.findings import Choose, Finding, remedies_of
from provisioner.environment.local import describe, find_interpreter
from provisioner.hardware.profile_file import load_profile
from provisioner.index.settings import Indexes, beside_lock
from provisioner.lockfile.files import open_lock
from provisioner.repair.boundary import Boundary
from provisioner.repair.changes import Changes
from provisioner.repair.operation import ROLL_BACK, Operation, require_consent_for_system
from provisioner.repair.wheels import Wheels
from provisioner.repair.workspace import held


def mend(
    env: str | Path,
    *,
    lock: str | Path | None = None,
    profile: str | Path | None = None,
    keep: Sequence[str] = (),
    system: bool = False,
    deep: bool = False,
    approve: bool | Callable[[Changes], bool] = False,
    choose: Callable[[Finding, Sequence[str]], str | None] | None = None,
    indexes: Indexes | None = None,
    catalogs: Sequence[str | Path] = (),
    report: Reporter = ignore,
) -> Changes:
    """Plan a repair, and make it if `approve` is true or returns true for the plan.

    `choose` is asked which of some packages to keep where that is not clear, and may return None.
    """
    python = find_interpreter(env)
    boundary = Boundary(describe(python))
    agree = approve if callable(approve) else lambda _: bool(approve)
    if approve is not False:
        require_consent_for_system(boundary.python, system)
    catalog, (locked, folder) = load_catalog(catalogs), open_lock(lock) if lock else (None, None)
    if locked and (problems := misfits(locked, boundary.python)):
        raise ProvisionerError(f"the lock does not fit `{env}`: {'; '.join(problems)}")
    named = None if profile is None else load_profile(catalog.hardware, profile)
    kept = tuple(dict.fromkeys(canonicalize_name(name.strip()) for name in keep))
    with nullcontext() if approve is False else held(boundary.state, report) as workspace:
        if workspace:
            if workspace.interrupted and not agree(Changes(actions=(ROLL_BACK,))):
                return Changes(actions=(ROLL_BACK,))
            workspace.begin(boundary)
        case, findings = look_at(
            python, "deep" if deep else "careful", catalog, locked, profile=named, keep=kept, held=bool(workspace)
        )
        if case.snapshot.interrupted:
            return Changes(actions=(ROLL_BACK,))
        _check_kept(case)
        case, findings = _settle_choices(case, findings, choose) if choose else (case, findings)
        operation = Operation(
            by="repair",
            case=case,
            findings=findings,
            boundary=boundary,
            wheels=Wheels(case, beside_lock(indexes, folder), folder, report),
            workspace=workspace,
            look_again=lambda: look_at(python, "deep" if deep else "quick", catalog, locked, profile=named, held=True)[
                1
            ],
            report=report,
        )
        return operation.run(findings, case.snapshot.notes, agree)


def undo(env: str | Path, *, system: bool = False, dry_run: bool = False, report: Reporter = ignore) -> tuple[str, ...]:
    """Take back the last repair or sync, finished or not, offline. Returns what that run did, if any."""
    boundary = Boundary(describe(find_interpreter(env)))
    require_consent_for_system(boundary.python, system or dry_run)
    if not Path(boundary.state).exists():
        return ()
    with held(boundary.state, report) as workspace:
        return workspace.undo(boundary, dry_run=dry_run)


def _check_kept(case: Case) -> None:
    snapshot = case.snapshot
    for name in case.keep:
        if name not in snapshot.installed:
            raise InputError(f"`--keep {name}`: it is not installed", hint=did_you_mean(name, snapshot.installed))
    for group in (group for group in snapshot.files if group.kind == "file"):
        owners = {snapshot.packages[number].name for number in group.owners}
        chosen = sorted(owners.intersection(case.keep))
        if group.contested and len(chosen) > 1:
            raise InputError(f"`--keep` names both {chosen[0]} and {chosen[1]}, which claim the same files")
        locked = sorted(owners & case.lock.by_name.keys()) if case.lock else []
        if group.contested and chosen and locked and chosen[0] not in locked:
            raise InputError(f"`--keep {chosen[0]}` goes against the lock, which has {locked[0]}")


def _settle_choices(
    case: Case, findings: list[Finding], choose: Callable[[Finding, Sequence[str]], str | None]
) -> tuple[Case, list[Finding]]:
    asked: set[Choose] = set()
    while True:
        questions = ((f, r) for f in findings for r in remedies_of(f) if isinstance(r, Choose) and r not in asked)
        found, question = next(questions, (None, None))
        if found is None or question is None:
            return case, findings
        asked.add(question)
        if (answer := choose(found, question.names)) in question.names:
            case = replace(case, keep=(*case.keep, str(answer)))
            findings = examine(case)
