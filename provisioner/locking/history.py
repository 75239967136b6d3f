"""What the previous lock means for the next: pins to keep, what changed, and the vendor's upgrade notes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from provisioner.catalog.components import Release
from provisioner.catalog.model import Catalog
from provisioner.errors import unknown_name
from provisioner.locking.job import Job, recorded
from provisioner.locking.model import Lock
from provisioner.solver.answer import Reason
from provisioner.solver.request import Request
from provisioner.solver.stack import Stack
from provisioner.solver.verdict import solve_stack


@dataclass(frozen=True)
class Change:
    name: str  # a package, or a component that is not one
    before: str | None
    after: str | None


def starting_request(catalog: Catalog, job: Job) -> Request:
    request, previous = job.request, job.previous
    if previous is None or job.upgrade_all:
        return request
    if set(previous.requirements) <= set(map(recorded, request.requirements)) and previous.excludes == job.excludes:
        request = replace(request, entered=tuple(name for name in previous.entered if name in catalog.components))
    versions = {"python": previous.target.python}
    for name, version in previous.stack.items():
        if name in catalog.components:
            build = previous.builds.get(name) or catalog.components[name].default_build
            versions[name] = f"{version}+{build}" if build else version
    components = (catalog.find(name, request.vendor) for name in job.upgrade)
    upgraded = tuple(component.name for component in components if component and not component.open)
    if upgraded and (best := solve_stack(catalog, request, with_fixes=False)[1]):
        versions |= {name: best.releases[name].full for name in upgraded if name in best.releases}
    return replace(request, previous=versions, upgraded=upgraded)


def check_upgrades(catalog: Catalog, jobs: list[Job]) -> None:
    locks = [job.previous for job in jobs if job.previous]
    known = {package.name for lock in locks for package in (*lock.packages, *lock.build_packages)}
    known |= {r.name for job in jobs for r in job.request.requirements}
    for name in jobs[0].upgrade if locks else ():
        if name not in known and name not in catalog.spellings:
            raise unknown_name("package to upgrade", name, known)


def upgrade_notes(job: Job, stack: Stack) -> Iterator[Reason]:
    before = job.previous.stack if job.previous else {}
    for rule in stack.catalog.rules:
        was = (c.variable in before and c.holds(Release(version=before[c.variable])) for c in rule.previously)
        if rule.previously and all(was) and all(map(stack.satisfies, rule.when)):
            yield Reason(rule=rule.id, message=rule.message, source=rule.source, known=rule.known)


def changes_between(catalog: Catalog, before: Lock | None, after: Lock) -> tuple[Change, ...]:
    def versions(lock: Lock) -> dict[str, str]:
        site = {n: v for n, v in lock.stack.items() if n in catalog.components and not catalog.components[n].package}
        commits = {p.name: f"{p.version} at {p.git.commit[:12]}" for p in lock.packages if p.git}
        return {"python": lock.target.python} | site | lock.pins | commits

    if before is None:
        return ()
    old, new = versions(before), versions(after)
    return tuple(Change(n, old.get(n), new.get(n)) for n in sorted(old | new) if old.get(n) != new.get(n))
