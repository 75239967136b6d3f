"""Asks the solver for a stack, and makes sure that the indexes have its packages."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from provisioner._base.errors import OutsideError, ProvisionerError
from provisioner._base.parallel import map_in_threads
from provisioner._base.text import listed
from provisioner.catalog.components import Component, Release
from provisioner.distributions.sources import Sources
from provisioner.locking.job import Job
from provisioner.locking.new_releases import new_releases, prebuilt_release
from provisioner.locking.policy import ResolverInput, resolver_input_for
from provisioner.locking.view import Policy, View
from provisioner.model.indexes import DEFAULT_INDEX
from provisioner.model.reason import Reason
from provisioner.solver.answer import Answer
from provisioner.solver.request import YANKED_RULE, Request
from provisioner.solver.stack import Stack
from provisioner.solver.verdict import solve_stack


class NoStackError(ProvisionerError):
    """The solver refuses `request`, or does not know."""

    def __init__(self, request: Request, answer: Answer) -> None:
        super().__init__(answer.summary)
        self.request, self.answer = request, answer


@dataclass(frozen=True)
class Chosen:
    """A stack, the solver's answer about it, and what it asks of an engine."""

    answer: Answer
    stack: Stack
    resolver_input: ResolverInput


@dataclass(frozen=True)
class Absence:
    """A release of the catalog that the user's index does not offer."""

    package: str
    url: str
    fault: str
    is_too_new: bool  # `--exclude-newer` hides it


class StackChooser:
    """Remembers which releases the indexes lack, and which they have beyond the catalog."""

    def __init__(self, job: Job, sources: Sources) -> None:
        self._job, self._catalog, self._sources = job, job.catalog, sources
        self._absent_pins: list[Mapping[str, str]] = []
        self._new_releases: dict[str, tuple[Release, ...]] = {}
        self.absences: list[Absence] = []

    def first(self, request: Request) -> Chosen:
        """Return the best stack for the request alone. A refusal is raised before any index is asked."""
        answer, stack = solve_stack(self._catalog, request, with_fixes=False)
        if stack is None:
            raise NoStackError(request, answer)
        resolver_input = resolver_input_for(self._job, stack, self._sources)
        settled = [component for component, package, _ in stack.packaged if package in resolver_input.policy.pinned]
        map_in_threads(lambda component: self.look_for_new_releases(resolver_input.policy, component), settled)
        if any(self._new_releases.values()):
            answer, stack = solve_stack(self._catalog, self.as_on_index(request), with_fixes=False)
        if stack is None or not self._accepted(answer, stack):
            raise NoStackError(self.as_on_index(request), answer)
        return Chosen(answer, stack, resolver_input_for(self._job, stack, self._sources))

    def look_for_new_releases(self, policy: Policy, component: Component) -> None:
        """Add the releases of this component that the catalog lacks, from the default index or the user's own file."""
        if component.open or component.name in self._new_releases:
            return
        view = View(self._sources, policy.without_stack())
        if given := policy.fixed.get(component.package or ""):
            self._new_releases[component.name] = prebuilt_release(self._job, view, component, given)
        elif component.package not in policy.bound:
            self._new_releases[component.name] = new_releases(self._job, view, component)

    def choose(self, request: Request) -> Chosen:
        """Return the best stack that can be downloaded, or raise `NoStackError`."""
        while True:
            answer, stack = self._solve(request)
            if stack is None:
                raise NoStackError(self.with_new_releases(request), answer)
            resolver_input = resolver_input_for(self._job, stack, self._sources)
            if not self._note_absences(stack, resolver_input):
                return Chosen(answer, stack, resolver_input)

    def objection(self, request: Request) -> Reason | None:
        """Say in one reason why this request has no stack, or return None if it has one."""
        answer, stack = self._solve(request)
        if stack:
            return None
        causes = ". ".join(reason.message for reason in answer.reasons)
        if answer.conflict:
            causes = f"No stack has {listed(answer.conflict, 'and')}. {causes}"
        return replace(answer.reasons[0], message=causes)

    def as_on_index(self, request: Request) -> Request:
        """Rule out the releases that the indexes are known to lack, and add the new ones."""
        return replace(self.with_new_releases(request), rejected=(*request.rejected, *self._absent_pins))

    def with_new_releases(self, request: Request) -> Request:
        """Add the releases that are newer than the catalog."""
        found = sorted(self._new_releases.items())
        return replace(request, extra_releases={name: rows for name, rows in found if rows})

    def blame_index(self, request: Request) -> Absence | None:
        """Return an absent release if the request would have a stack but for those."""
        is_solvable = self.absences and self._accepted(*solve_stack(self._catalog, request, with_fixes=False))
        return self.absences[0] if is_solvable else None

    def _solve(self, request: Request) -> tuple[Answer, Stack | None]:
        answer, stack = solve_stack(self._catalog, self.as_on_index(request), with_fixes=False)
        return answer, stack if self._accepted(answer, stack) else None

    def _accepted(self, answer: Answer, stack: Stack | None) -> bool:
        """Some doubts only wait for a version that the finished lock will show."""
        if stack is None:
            return False
        return self._job.project.allow_unknown or set(answer.reasons) <= set(stack.findings["unjudged"])

    def _note_absences(self, stack: Stack, resolver_input: ResolverInput) -> bool:
        view = View(self._sources, resolver_input.policy)
        view.prefetch(resolver_input.policy.pinned)
        keeps_yanked = YANKED_RULE in self._job.request.waivers
        for component, package, release in stack.packaged:
            if package not in resolver_input.policy.pinned or package in self._job.excludes:
                continue
            candidates = view.candidates(package).values()
            if any(keeps_yanked or not (candidate.file and candidate.file.yanked) for candidate in candidates):
                continue
            absence = self._absence(view, package, release)
            if component.open and not absence.is_too_new:
                raise OutsideError(f"{absence.url} {absence.fault}")
            self.absences.append(absence)
            self._absent_pins += ({component.name: pin} for pin in self._absent_like(view, component, release))
            return True
        return False

    def _absence(self, view: View, package: str, release: Release) -> Absence:
        is_too_new = bool(View(self._sources, replace(view.policy, exclude_newer=None)).candidates(package))
        if view.candidates(package):
            fault, is_too_new = f"has yanked {package} {release.pin}", False
        elif is_too_new:
            fault = f"got {package} {release.pin} after the date of `--exclude-newer`"
        else:
            fault = f"has no {package} {release.pin} for {view.policy.platform}"
        url = self._sources.client.urls[view.policy.bound.get(package, DEFAULT_INDEX)]
        return Absence(package, url, fault, is_too_new)

    def _absent_like(self, view: View, component: Component, release: Release) -> list[str]:
        """Return this release's pin, and those of the others that the same page lacks."""
        if release.index or not component.package:
            return [release.pin]
        there = View(self._sources, replace(view.policy, pinned={})).candidates(component.package)
        others = (row.pin for row in self._catalog.releases[component.name] if row.index is None)
        return sorted({release.pin, *(pin for pin in others if pin not in there)})
