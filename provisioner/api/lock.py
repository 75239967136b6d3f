"""`lock`: write a lock folder for each target."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from provisioner._base.errors import InputError, unknown_name
from provisioner._base.events import Reporter, ignore
from provisioner.catalog.loader import load_catalog
from provisioner.catalog.model import Catalog
from provisioner.lockfile.changes import Change, changes_between
from provisioner.lockfile.files import STACK_FILE, read_lock
from provisioner.lockfile.folder import altered_files
from provisioner.lockfile.model import Lock
from provisioner.locking.digest import digest_of
from provisioner.locking.job import Job
from provisioner.model.names import package_name
from provisioner.project.manifest import folder_name
from provisioner.project.model import Project, request_of
from provisioner.project.request import profile_of
from provisioner.solver.answer import Answer, Reason

if TYPE_CHECKING:
    from provisioner.locking.job import Outcome

ENGINES = ("uv", "pip-tools")
BAKE_FILE = "docker-bake.json"


@dataclass(frozen=True, kw_only=True)
class LockResult:
    """`refused` and `unknown` are the answer's verdict. `held`: it locked, but another target did not."""

    status: Literal["written", "unchanged", "stale", "refused", "unknown", "held"]
    folder: Path
    answer: Answer | None = None  # None for a stale lock
    pins: Mapping[str, str] | None = None  # of every locked package
    changes: tuple[Change, ...] = ()
    stale_because: str | None = None


def lock(
    project: Project,
    out: str | Path | None = None,
    *,
    engine: str = "uv",
    check: bool = False,
    upgrade: bool = False,
    upgrade_packages: Sequence[str] = (),
    report: Reporter = ignore,
) -> LockResult:
    """Lock one target into `out`, by default `locks/<profile>`. With `check`, only say whether it is current."""
    profile = profile_of(load_catalog(project.catalogs), project.target)
    name = folder_name(profile.name) if profile else ""
    folders = {name: Path("locks", name) if out is None else Path(out)}
    return _lock({name: project}, folders, engine, check, upgrade, upgrade_packages, report)[name]


def lock_all(
    projects: Mapping[str, Project],
    out: str | Path = "locks",
    *,
    engine: str = "uv",
    check: bool = False,
    upgrade: bool = False,
    upgrade_packages: Sequence[str] = (),
    report: Reporter = ignore,
) -> dict[str, LockResult]:
    """Lock each target into `out/<name>`, side by side. If one fails, none is written."""
    folders = {name: Path(out, name) for name in projects}
    results = _lock(projects, folders, engine, check, upgrade, upgrade_packages, report)
    statuses = {result.status for result in results.values()}
    if not check and statuses <= {"written", "unchanged"}:
        _write_bake_file(Path(out), fresh="written" in statuses)
    return results


def _write_bake_file(out: Path, *, fresh: bool) -> None:
    """It lists every lock in the folder, so that locking one target keeps the others in it."""
    if fresh or not (out / BAKE_FILE).exists():
        from provisioner._base.storage import write_atomically
        from provisioner.images.bake import render_bake

        locks = {path.parent.name: read_lock(path.parent) for path in sorted(out.glob(f"*/{STACK_FILE}"))}
        if len(locks) > 1:
            write_atomically(out / BAKE_FILE, render_bake(locks).encode())


def _lock(
    projects: Mapping[str, Project],
    folders: Mapping[str, Path],
    engine: str,
    check: bool,
    upgrade: bool,
    upgrade_packages: Sequence[str],
    report: Reporter,
) -> dict[str, LockResult]:
    if check and (upgrade or upgrade_packages):
        raise InputError("`--check` is offline, so it cannot be combined with an upgrade")
    results: dict[str, LockResult] = {}
    pending: list[tuple[Catalog, Job, Project]] = []
    for name, project in projects.items():
        catalog, folder = load_catalog(project.catalogs), folders[name]
        job = _job(catalog, name, project, engine, report)
        if folder.exists() and not folder.is_dir():
            raise InputError(f"`{folder}` is a file, and a lock is a folder")
        previous, stale = _previous(folder, job)
        job = replace(job, previous=previous, upgrade_all=upgrade, upgrade=tuple(map(package_name, upgrade_packages)))
        if previous and not (stale or upgrade or upgrade_packages):
            answer = _recorded_answer(previous)
            results[name] = LockResult(status="unchanged", folder=folder, answer=answer, pins=previous.pins)
        elif check:
            results[name] = LockResult(status="stale", folder=folder, stale_because=stale)
        else:
            pending.append((catalog, job, project))
    if pending:
        from provisioner.api._locking import resolve_all, write_locks
        from provisioner.locking.history import check_upgrades

        check_upgrades(pending[0][0], [job for _, job, _ in pending])
        outcomes = resolve_all(pending, engine, report)
        complete = all(outcome.lock for outcome in outcomes)
        if complete:
            write_locks(
                [(c, folders[job.name], outcome) for (c, job, _), outcome in zip(pending, outcomes, strict=True)]
            )
        for (catalog, job, _), outcome in zip(pending, outcomes, strict=True):
            results[job.name] = _result(catalog, job, outcome, folders[job.name], written=complete)
    return {name: results[name] for name in projects}


def _job(catalog: Catalog, name: str, project: Project, engine: str, report: Reporter) -> Job:
    if engine not in ENGINES:
        raise unknown_name("engine", engine, ENGINES)
    if project.target.profile is None:
        hint = "Pass `--profile`: `provisioner profiles` lists them, and `provisioner detect` finds this machine's."
        raise InputError(f"a lock is for certain hardware, and {f'`{name}`' if name else 'this'} names none", hint=hint)
    request = request_of(catalog, project, report)
    if not request.requirements and not request.target.features:
        hint = "Name requirements. For a target of provisioner.toml, pass `--target NAME` in place of `--profile`."
        raise InputError(f"there is nothing to lock for `{name}`", hint=hint)
    if engine == "pip-tools":
        from provisioner.api._locking import on_this_machine

        request = on_this_machine(request)
    job = Job(
        name=name,
        request=request,
        excludes=tuple(sorted({_package(catalog, text, request.vendor) for text in project.excludes})),
        source_builds=tuple(project.source_builds),
        allow_unknown=project.allow_unknown,
        image=project.image,
    )
    return replace(job, digest=digest_of(catalog, job))


def _package(catalog: Catalog, text: str, vendor: str | None) -> str:
    component = catalog.find(text, vendor)
    return component.package if component and component.package else package_name(text.strip())


def _previous(folder: Path, job: Job) -> tuple[Lock | None, str | None]:
    """The lock that is there, and why it is stale. An unreadable one is an error, or its pins would be lost."""
    if not (folder / STACK_FILE).exists():
        return None, "there is no lock"
    try:
        previous = read_lock(folder)
    except InputError as error:
        if "Upgrade" not in (error.hint or ""):
            error.hint = f"Restore `{folder}` from version control, or delete it to lock afresh."
        raise
    if previous.digest != job.digest:
        return previous, "the requirements, the target, the settings or the catalog have changed"
    altered = altered_files(folder, previous)
    return previous, f"edited or missing: {', '.join(altered)}" if altered else None


def _recorded_answer(locked: Lock) -> Answer:
    def reasons(lines: Sequence[str]) -> tuple[Reason, ...]:
        parts = (line.removesuffix(")").rpartition(" (") for line in lines)
        return tuple(Reason(rule=rule, message=message, source="as recorded in the lock") for message, _, rule in parts)

    facts = {name: getattr(locked.target, name) for name in ("profile", "python", "arch", "glibc", "driver")}
    return Answer(
        verdict="unknown" if locked.unknowns else "supported",
        summary="as locked before",
        target={name: value for name, value in facts.items() if value},
        stack=locked.stack,
        builds=locked.builds,
        needs=locked.needs,
        variables=locked.variables,
        reasons=reasons(locked.unknowns),
        warnings=reasons(locked.warnings),
    )


def _result(catalog: Catalog, job: Job, outcome: Outcome, folder: Path, *, written: bool) -> LockResult:
    if outcome.lock is None:
        status: Literal["refused", "unknown"] = "refused" if outcome.answer.verdict == "refused" else "unknown"
        return LockResult(status=status, folder=folder, answer=outcome.answer)
    return LockResult(
        status="written" if written else "held",
        folder=folder,
        answer=outcome.answer,
        pins=outcome.lock.pins,
        changes=changes_between(catalog, job.previous, outcome.lock),
    )
