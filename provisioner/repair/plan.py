"""The smallest change that mends the findings. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from provisioner.doctor.case import Case
from provisioner.doctor.findings import (
    Choose,
    Discard,
    Finding,
    Install,
    Reinstall,
    Remedy,
    Remove,
    Restore,
    remedies_of,
)
from provisioner.doctor.precedence import preferred_owners
from provisioner.environment.records import SYSTEM_INSTALLERS
from provisioner.environment.snapshot import Package

_PLACES = {"user": "the user site", "base": "the base interpreter", "pythonpath": "PYTHONPATH", "pth": "a .pth folder"}


@dataclass(frozen=True)
class PlannedInstall:
    """A whole package: the locked one if there is one, else the build that `like` describes, else this version."""

    name: str
    version: str
    like: Package | None = None


@dataclass(kw_only=True)
class Plan:
    """What to restore, install, remove and discard, and which findings that mends."""

    restore: dict[Package, list[str]] = field(default_factory=dict)
    install: dict[str, PlannedInstall] = field(default_factory=dict)
    remove: list[Package] = field(default_factory=list)  # those that `install` replaces too
    discard: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)  # for the environment's notes
    mends: list[Finding] = field(default_factory=list)
    stuck: list[Finding] = field(default_factory=list)  # with the reason in `fix`


@dataclass(kw_only=True)
class Obstacles:
    """What trying showed, by package name. Planning is repeated until it shows nothing new."""

    unfetchable: dict[str, str] = field(default_factory=dict)
    untouchable: dict[str, str] = field(default_factory=dict)
    whole: set[str] = field(default_factory=set)  # single files cannot mend it

    def __len__(self) -> int:
        return sum(map(len, vars(self).values()))


def make_plan(case: Case, findings: Sequence[Finding], obstacles: Obstacles, *, replaces_any: bool = False) -> Plan:
    """`replaces_any`: the user asked for the locked packages, even in place of a build that cannot be fetched again."""
    planner = _Planner(case, obstacles, replaces_any)
    stuck: dict[int, str] = {}
    while True:
        chosen = [found for number, found in enumerate(findings) if remedies_of(found) and number not in stuck]
        plan = planner.combine([remedy for found in chosen for remedy in remedies_of(found)])
        reasons = {
            number: reason
            for number, found in enumerate(findings)
            if number not in stuck and (reason := planner.why_not(found, plan, any_stuck=bool(stuck)))
        }
        if not reasons:
            break
        stuck |= reasons
    plan.mends = chosen
    plan.stuck = [replace(findings[number], fix=reason) for number, reason in sorted(stuck.items())]
    return plan


class _Planner:
    def __init__(self, case: Case, obstacles: Obstacles, replaces_any: bool) -> None:
        self._case, self._snapshot, self._obstacles, self._replaces_any = case, case.snapshot, obstacles, replaces_any

    def combine(self, remedies: Sequence[Remedy]) -> Plan:
        plan = Plan(discard=[remedy.path for remedy in remedies if isinstance(remedy, Discard)])
        for remedy in remedies:
            if isinstance(remedy, Remove):
                plan.remove += [] if remedy.package in plan.remove else [remedy.package]
                if remedy.in_favour_of not in (remedy.package.name, ""):
                    plan.kept[remedy.package.name] = remedy.in_favour_of
        gone = {package.name for package in plan.remove if package is self._snapshot.installed[package.name]}
        for remedy in remedies:
            if isinstance(remedy, Install) and remedy.name not in gone:
                self._add(plan, PlannedInstall(remedy.name, remedy.version))
            elif isinstance(remedy, Reinstall) and remedy.package.name not in gone:
                self._add(plan, PlannedInstall(remedy.package.name, remedy.package.version, remedy.package))
        restores = [remedy for remedy in remedies if isinstance(remedy, Restore)]
        while True:
            plan.restore = self._share_out([*restores, *self._shared_files_to_restore(plan.remove)], plan.remove)
            whole = [package for package in plan.restore if package.name in self._obstacles.whole]
            if not whole:
                return plan
            for package in whole:
                self._add(plan, PlannedInstall(package.name, package.version, package))

    def why_not(self, found: Finding, plan: Plan, any_stuck: bool) -> str | None:
        for remedy in remedies_of(found):
            if isinstance(remedy, Choose):
                moot = any(package.name in remedy.names for package in plan.remove if package.name in plan.kept)
                reasons: list[str | None] = [None if moot else found.fix]
            elif isinstance(remedy, Discard):
                reasons = [
                    "They stay while other faults do, as they may be the only whole copy." if any_stuck else None
                ]
            elif isinstance(remedy, Restore):
                owners = [owner for owner in remedy.owners if owner not in plan.remove or owner.name in plan.install]
                reasons = [self._why_not_fetch(owner) for owner in owners]
                reasons = reasons if all(reasons) else []
            elif isinstance(remedy, Remove):
                reasons = self._why_not_remove([remedy.package], plan)
            else:
                name = remedy.name if isinstance(remedy, Install) else remedy.package.name
                reasons = [self._obstacles.unfetchable.get(name), self._obstacles.untouchable.get(name)]
                reasons += self._why_not_remove([old for old in plan.remove if old.name == name], plan)
                if (ahead := self._snapshot.installed.get(name)) and self._would_hide_a_new_copy(ahead):
                    reasons.append(self._why_not_touch(ahead))
            if reason := next(filter(None, reasons), None):
                return reason
        return None

    def _add(self, plan: Plan, planned: PlannedInstall) -> None:
        if self._case.lock and (locked := self._case.lock.by_name.get(planned.name)) and locked.origin != "provided":
            planned = PlannedInstall(locked.name, locked.version)
        plan.install.setdefault(planned.name, planned)
        for package in self._snapshot.copies_by_name.get(planned.name, ()):
            if self._kind(package) == "environment" and package not in plan.remove:
                plan.remove.append(package)

    def _shared_files_to_restore(self, leaving: Collection[Package]) -> Iterator[Restore]:
        """Contested files that a leaving package shared, and that those who stay must get back."""
        for group in self._snapshot.files:
            owners = [self._snapshot.packages[number] for number in group.owners]
            staying = {owner.name: owner for owner in owners if owner not in leaving}
            if group.contested and staying and any(owner in leaving for owner in owners):
                first = [staying[name] for name in preferred_owners(self._case, staying)]
                if not any(self._snapshot.packages[number] in first for number in group.holders):
                    paths = zip(group.paths, self._snapshot.full_paths(group), strict=True)
                    yield Restore((first[0],), tuple(full for shown, full in paths if not self._case.harmless(shown)))

    def _share_out(self, restores: Sequence[Restore], leaving: Collection[Package]) -> dict[Package, list[str]]:
        """Where several wheels would do, take one that is needed anyway."""
        shares: dict[Package, dict[str, None]] = {}
        for restore in sorted(restores, key=lambda restore: len(restore.owners)):
            staying = [owner for owner in restore.owners if owner not in leaving]
            if staying and restore.paths:
                owner = min(staying, key=lambda owner: (bool(self._why_not_fetch(owner)), owner not in shares))
                shares.setdefault(owner, {}).update(dict.fromkeys(restore.paths))
        return {owner: list(paths) for owner, paths in shares.items()}

    def _kind(self, package: Package) -> str:
        return self._snapshot.site_of(package).kind

    def _would_hide_a_new_copy(self, package: Package) -> bool:
        """The user site comes before a conda prefix's own packages, but after a venv's."""
        kinds = [site.kind for site in self._snapshot.sites[: package.site + 1]]
        return "environment" not in kinds and self._kind(package) != "base"

    def _why_not_touch(self, package: Package) -> str | None:
        if self._kind(package) != "environment":
            place = f"{_PLACES[self._kind(package)]} ({self._snapshot.site_of(package).path})"
            return f"{package} lies in {place}, outside this environment. Mend it there."
        if package.record == "unreadable":
            return f"This user may not read {self._snapshot.folder_of(package)}. Run this as the environment's owner."
        if package.installer in SYSTEM_INSTALLERS:
            return f"{package} belongs to {package.installer}. Change it with that."
        return self._obstacles.untouchable.get(package.name)

    def _is_built_by_lock(self, package: Package) -> bool:
        return bool(package.receipt and self._case.lock and package.name in self._case.lock.by_name)

    def _why_not_fetch(self, package: Package) -> str | None:
        return self._why_not_touch(package) or self._obstacles.unfetchable.get(package.name)

    def _why_not_remove(self, packages: Sequence[Package], plan: Plan) -> list[str | None]:
        reasons = [self._why_not_touch(package) for package in packages]
        for package in packages:
            asked = self._replaces_any or plan.kept.get(package.name) in self._case.keep
            if not package.folder.endswith(".dist-info"):
                reasons.append(f"{package} has no RECORD, so its files are not known. Uninstall it with pip.")
            elif package.origin in ("source", "editable") and not (asked or self._is_built_by_lock(package)):
                reasons.append(
                    f"{package} was built here, and cannot be fetched again. Rebuild or uninstall it yourself."
                )
        for restore in self._shared_files_to_restore(packages):
            reasons += [self._why_not_fetch(owner) for owner in restore.owners if owner not in plan.remove]
        return reasons


def chosen_overlays(case: Case, removed: Mapping[str, str]) -> dict[str, str]:
    """Twins that stay beneath a package chosen with `--keep`, because it needs them."""
    snapshot, pairs = case.snapshot, {}
    for group in snapshot.files:
        names = {snapshot.packages[number].name for number in group.owners} - removed.keys()
        if group.contested and group.kind == "file" and len(chosen := names.intersection(case.keep)) == 1:
            pairs.update(dict.fromkeys(names - chosen, min(chosen)))
    return pairs
