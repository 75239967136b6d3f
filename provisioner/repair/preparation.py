"""Trying a plan against the disk and the indexes, without changing or downloading anything."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from provisioner._base.text import counted
from provisioner.distributions.store import Download
from provisioner.doctor.case import Case
from provisioner.doctor.findings import Finding
from provisioner.environment.snapshot import Package
from provisioner.repair.boundary import Boundary
from provisioner.repair.builds import cached_build
from provisioner.repair.changes import Action
from provisioner.repair.members import Restoration, plan_restoration, read_record, vouched_for
from provisioner.repair.plan import Addition, Obstacles, Plan, make_plan
from provisioner.repair.wheels import OtherBuildError, Wheels

_FIND_IT = "Give a folder that holds its wheel with `--find-links`, or its index with `--index-url`."


@dataclass(frozen=True)
class Arrival:
    addition: Addition
    file: Download | None  # None: built from a commit, or built before
    built: bool = False


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    restorations: list[Restoration]
    arrivals: list[Arrival]  # in the order of installation

    def actions(self) -> Iterator[Action]:
        replaced = {package.name: package for package in self.plan.remove if package.name in self.plan.install}
        for package in self.plan.remove:
            if package.name not in replaced:
                yield Action(kind="remove", package=package.name, description=f"remove {package}")
        for arrival in self.arrivals:
            name, file = arrival.addition.name, arrival.file
            words = f"{'build and install' if arrival.built else 'install'} {name} {arrival.addition.version}"
            words += f" in place of {old.full_version}" if (old := replaced.get(name)) else ""
            size = file.size if file and not file.local_path else 0
            yield Action(kind="install", package=name, description=words, download_bytes=size)
        for entry in self.restorations:
            words = f"restore {counted(len(entry.wanted), 'file')} of {entry.package}"
            words += " by range request" if entry.spans else ""
            yield Action(
                kind="restore", package=entry.package.name, description=words, download_bytes=entry.download_bytes
            )
        for path in self.plan.discard:
            yield Action(kind="discard", description=f"remove {path}")


class Preparer:
    def __init__(self, case: Case, boundary: Boundary, wheels: Wheels, *, replaces_any: bool) -> None:
        self._case, self._snapshot, self._boundary, self._wheels = case, case.snapshot, boundary, wheels
        self._replaces_any = replaces_any
        self._obstacles = Obstacles()
        self.other_builds: set[str] = set()  # addresses of wheels that turned out not to be the installed one

    def prepare(self, findings: Sequence[Finding]) -> Prepared:
        obstacles = self._obstacles
        while True:
            known = len(obstacles)
            plan = make_plan(self._case, findings, obstacles, replaces_any=self._replaces_any)
            if self._find_untouchable(plan):
                continue
            restorations = self._wheels.each(lambda entry: self._restoration(*entry), list(plan.restore.items()))
            arrivals = self._wheels.each(self._arrival, self._in_order(plan))
            if known == len(obstacles):
                return Prepared(plan, list(filter(None, restorations)), list(filter(None, arrivals)))

    def _in_order(self, plan: Plan) -> list[Addition]:
        order = [name for step in self._case.lock.steps for name in step.packages] if self._case.lock else []
        return [plan.install[name] for name in dict.fromkeys([*order, *plan.install]) if name in plan.install]

    def _find_untouchable(self, plan: Plan) -> bool:
        found = {}
        for package in (*plan.restore, *plan.remove):
            folder = self._snapshot.folder_of(package)
            paths = [f"{folder}/METADATA", *plan.restore.get(package, ())]
            if outside := next((path for path in paths if not self._boundary.holds(path)), None):
                found[package.name] = f"{outside} leads out of the environment. Take away the link, or mend it there."
            for tool in self._boundary.system_owned(paths).values():
                found[package.name] = f"{package} belongs to a system package. Reinstall that with {tool}'s tools."
        new = found.keys() - self._obstacles.untouchable.keys()
        self._obstacles.untouchable |= found
        return bool(new)

    def _candidates(self, name: str, version: str, like: Package | None) -> Iterator[Download]:
        return (wheel for wheel in self._wheels.candidates(name, version, like) if wheel.url not in self.other_builds)

    def _restoration(self, package: Package, paths: list[str]) -> Restoration | None:
        record, site = read_record(self._snapshot, package), self._snapshot.site_of(package).path
        wanted = {path: record[path] for path in paths if path in record}
        for wheel in self._candidates(package.name, package.version, package):
            try:
                return plan_restoration(self._wheels, package, site, wheel, wanted)
            except OtherBuildError:
                continue
        locked = self._case.lock and self._case.lock.by_name.get(package.name)
        # A launcher is in no wheel; the installer writes it.
        launchers = any(os.path.dirname(path) == self._boundary.python.paths["scripts"] for path in paths)
        if launchers or (locked and locked.origin != "provided"):
            self._obstacles.whole.add(package.name)
        else:
            self._obstacles.unfetchable[package.name] = f"This build of {package} cannot be fetched again. {_FIND_IT}"
        return None

    def _arrival(self, addition: Addition) -> Arrival | None:
        lock, name, like = self._case.lock, addition.name, addition.like
        if lock and (locked := lock.by_name.get(name)) and locked.origin != "provided":
            if locked.file and locked.file.is_wheel:
                return Arrival(addition, self._wheels.locked(locked))
            if cached_build(lock, name, self._snapshot):
                return Arrival(addition, None)
            return Arrival(addition, self._wheels.locked(locked) if locked.file else None, built=True)
        if like and not vouched_for(read_record(self._snapshot, like), self._snapshot.site_of(like).path):
            self._obstacles.unfetchable[name] = (
                f"Nothing says which build of {like} it was. Give `--lock`, or delete "
                f"{self._snapshot.folder_of(like)} and install the build that you want."
            )
            return None
        if wheel := next(self._candidates(name, addition.version, like), None):
            directory = None if wheel.size or wheel.local_path else self._wheels.peek(wheel)
            return Arrival(addition, replace(wheel, size=directory.size) if directory else wheel)
        what = (
            f"This build of {like} cannot be fetched again"
            if like
            else f"There is no wheel of {name} {addition.version}"
        )
        self._obstacles.unfetchable[name] = f"{what}. {_FIND_IT}"
        return None
