"""The search for a stack and the packages around it.

1. The engine resolves the request with the stack left open (`survey.py`). Releases that cannot run are hidden.
2. The solver picks the best stack that the chosen packages accept.
3. The engine resolves again under that stack's pins, with the real files.

A step that finds a fault adds what it learnt to the first step's view. No stack is tried on the off chance.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from provisioner._base.events import Event, Reporter
from provisioner._base.parallel import Once
from provisioner.catalog.components import Component, Release
from provisioner.distributions.candidates import Candidate
from provisioner.distributions.sources import Sources
from provisioner.locking.audit import audit_request
from provisioner.locking.builds import Plan, kept_build_pins, resolve_with_builds
from provisioner.locking.demands import PackageDemands, demands_of, enters_stack, with_demands
from provisioner.locking.engines import Engine, NoSolutionError
from provisioner.locking.history import starting_request
from provisioner.locking.job import Job
from provisioner.locking.policy import Order
from provisioner.locking.resolution import Resolution
from provisioner.locking.stacks import Chosen, NoStackError, StackChooser
from provisioner.locking.survey import SurveyView
from provisioner.locking.view import STACK, View
from provisioner.model.reason import Reason
from provisioner.model.requirement import parse_requirement, required_name, requirement_on
from provisioner.model.versions import package_version
from provisioner.solver.answer import Answer
from provisioner.solver.request import Request
from provisioner.solver.usable import usable_releases
from provisioner.solver.verdict import solve_stack

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Found:
    """A stack, and every package under it."""

    chosen: Chosen
    plan: Plan
    audit: Answer  # of the rules that `check` uses
    hidden: Mapping[Candidate, Reason]  # releases that an engine wanted and could not have

    def why_not(self, package: str, version: str) -> str:
        """Say why the stack does not have this version of one of its packages."""
        stack = self.chosen.stack
        request = replace(stack.request, entered=(), constraints=(), rejected=())
        component = stack.catalog.of_package(package, request.vendor)
        assert component
        request = replace(request, requirements=(*request.requirements, requirement_on(component.name, f"=={version}")))
        answer, _ = solve_stack(stack.catalog, request, with_fixes=False)
        if answer.verdict != "supported":
            return answer.reasons[-1].message
        return "this stack comes first in the order of preference, or is the first that fits the other packages"


@dataclass(frozen=True)
class _Lessons:
    """What earlier rounds have shown."""

    kept: tuple[PackageDemands, ...] = ()  # these hold, and other packages must make room for them
    suspects: frozenset[str] = field(default_factory=frozenset)  # each of their releases is put to the solver


class Search:
    """Finds one target's stack and packages. It raises `NoStackError` or `NoSolutionError` if there are none."""

    def __init__(self, job: Job, sources: Sources, engine: Engine, report: Reporter) -> None:
        self._job, self._catalog, self._sources, self._engine, self._report = job, job.catalog, sources, engine, report
        self._request = starting_request(job.catalog, job)
        self._vendor = job.request.vendor
        self.stacks = StackChooser(job, sources)
        self.preferred = job.preferred_versions()
        self.hidden: dict[Candidate, Reason] = {}  # releases that an engine wanted and could not have
        self.blamed: list[str] = []  # the named packages behind the last `NoStackError`

    def for_job(self, job: Job) -> Search:
        """Start another search that shares this one's pages and metadata."""
        return Search(job, self._sources, self._engine, self._report)

    @cached_property
    def first(self) -> Chosen:
        """The best stack before anything is known of the other packages."""
        return self.stacks.choose(self._request)

    def run(self) -> Found:
        """Return the best stack that has a resolution."""
        first = self.first
        self._check_named_sources(first.order)
        if not first.order.user_lines:
            try:
                return self._resolve_under(self._request)
            except (NoSolutionError, NoStackError) as failure:
                logger.debug("the best stack does not resolve: %s", failure)
        try:
            return self._search(first.order, _Lessons())
        except NoSolutionError as failure:
            logger.debug("nothing resolves with the stacks that fit: %s", failure)
            return self._without_our_rules(first.order, failure)

    def _check_named_sources(self, order: Order) -> None:
        """A package that the user named must not quietly become its last release that had a wheel."""
        view = View(self._sources, order.policy)
        view.prefetch(map(required_name, order.user_lines))
        for requirement in map(parse_requirement, order.user_lines):
            is_wanted = requirement.name not in view.policy.excludes and requirement.name not in view.policy.bound
            newest = view.newest(requirement.name, requirement.versions) if is_wanted else None
            if newest and newest.is_source and view.metadata(newest) and newest in view.undeclared:
                failure = NoSolutionError(view.undeclared[newest])
                failure.reasons = (Reason(rule="wheels-only", message=str(failure), source="its source package"),)
                raise failure

    def _search(self, order: Order, lessons: _Lessons) -> Found:
        self._report(Event("status", "resolving the requirements", self._job.name))
        survey = self._survey(order, lessons)
        demands = self._demands(survey, order)
        try:
            return self._complete(survey, order, demands)
        except NoStackError:
            clashing = self._clashing(demands)
            if not clashing:
                raise
        # Packages named earlier come first in `demands`, so the last one gives way first.
        failure: Exception | None = None
        for loser in reversed(clashing):
            others = tuple(package for package in clashing if package is not loser and package not in lessons.kept)
            learnt = _Lessons((*lessons.kept, *others), lessons.suspects | {loser.candidate.name})
            if learnt == lessons:
                continue
            logger.debug("%s %s fits no stack", loser.candidate.name, loser.candidate.version)
            try:
                return self._search(order, learnt)
            except NoSolutionError as error:
                failure = failure or error
        raise failure or NoSolutionError("The packages that were chosen fit no stack")

    def _survey(self, order: Order, lessons: _Lessons) -> Resolution:
        base = with_demands(self._catalog, self._request, lessons.kept, every_range=True)
        usable: Once[list[Release]] = Once()

        def usable_of(component: Component) -> list[Release]:
            request = self.stacks.without_absent(base)
            return usable.get(component.name, lambda: usable_releases(self._catalog, request, component.name))

        def screen(candidate: Candidate) -> Reason | None:
            reason = self._fits_no_stack(base, view, candidate) if candidate.name in lessons.suspects else None
            if reason:
                self.hidden[candidate] = reason
            return reason

        view = SurveyView(
            self._sources,
            order.policy,
            self._catalog,
            self._vendor,
            stack_lines=order.asked_of_stack,
            usable=usable_of,
            screen=screen,
        )
        view.prefetch([*map(required_name, order.user_lines), *self.preferred])
        # The engine decides on what it meets first. One step down, the stack comes after the user's own packages.
        lines = [*order.user_lines, STACK]
        return self._engine.resolve(view, lines, order.constraints, view.preferences(self.preferred))

    def _fits_no_stack(self, base: Request, view: View, candidate: Candidate) -> Reason | None:
        demands = demands_of(self._catalog, self._vendor, candidate, view.requirements(candidate))
        return self.stacks.objection(with_demands(self._catalog, base, [demands], every_range=True))

    def _demands(self, survey: Resolution, order: Order) -> list[PackageDemands]:
        """The solver knows what the stack's own packages require, so only the others count."""
        view = survey.view
        assert isinstance(view, SurveyView)
        dependencies = survey.dependencies_from(order.user_lines, stop_at=lambda name: bool(view.stack_component(name)))
        demands = (
            demands_of(self._catalog, self._vendor, survey.offers[n], wanted) for n, wanted in dependencies.items()
        )
        return [package for package in demands if package.requirements]

    def _complete(self, survey: Resolution, order: Order, demands: Sequence[PackageDemands]) -> Found:
        """Take the stack that the documented order prefers, unless it holds back a package that the user named."""
        second_best: Found | None = None
        failure: Exception | None = None
        for request in self._stack_requests(survey, demands):
            try:
                found = self._resolve_under(request)
            except (NoSolutionError, NoStackError) as error:
                failure = error
                continue
            if not self._holds_back(found, survey, order):
                return found
            second_best = second_best or found
        if second_best:
            return second_best
        assert failure
        raise failure

    def _stack_requests(self, survey: Resolution, demands: Sequence[PackageDemands]) -> Iterator[Request]:
        """First what the packages accept, and then what the survey chose."""
        view = survey.view
        assert isinstance(view, SurveyView)
        versions = {
            component.name: candidate.version.partition("+")[0]
            for name, candidate in survey.offers.items()
            if (component := view.stack_component(name))
        }
        # A follower has a release for each version of the stack, so its newest one must not decide the stack.
        loose = [
            package.without_ranges() if view.follows_stack(package.candidate.name) else package for package in demands
        ]
        request = with_demands(self._catalog, self._request, loose, every_range=False)
        yield replace(request, wishes={name: f"<={version}" for name, version in versions.items()})
        request = with_demands(self._catalog, self._request, demands, every_range=True)
        previous = {name: version for name, version in request.previous.items() if name not in versions}
        yield replace(request, wishes=versions, previous=previous)

    def _holds_back(self, found: Found, survey: Resolution, order: Order) -> bool:
        view, final = survey.view, found.plan.runtime.versions
        assert isinstance(view, SurveyView)
        return any(
            package_version(final[name]) < package_version(survey.offers[name].version.partition("+")[0])
            for name in map(required_name, order.user_lines)
            if name in final and name in survey.offers and not view.follows_stack(name)
        )

    def _resolve_under(self, request: Request) -> Found:
        """Resolve with the real files. A catalogued package that comes in only now joins the stack."""
        while True:
            chosen = self.stacks.choose(request)
            summary = chosen.answer.summary if chosen.answer.stack else "the requirements"
            self._report(Event("status", f"resolving {summary}", self._job.name))
            view = View(self._sources, chosen.order.policy)
            plan = resolve_with_builds(self._engine, view, chosen.order, self.preferred, kept_build_pins(self._job))
            newcomers = self._newcomers(chosen, plan.runtime)
            if not newcomers:
                return Found(chosen, plan, self._audit(chosen, plan.runtime), self.hidden)
            request = with_demands(self._catalog, request, newcomers, every_range=False)

    def _audit(self, chosen: Chosen, resolution: Resolution) -> Answer:
        stack, answer = chosen.stack, chosen.answer
        target = replace(self._job.request.target, python=stack.python, arch=stack.arch, glibc=stack.glibc)
        base = replace(self._job.request, target=target)
        request = audit_request(self._catalog, base, resolution.versions, answer.stack, answer.builds)
        audit, _ = solve_stack(self._catalog, request, with_fixes=False)
        if audit.verdict == "refused":
            raise NoStackError(request, audit)
        return audit

    def _newcomers(self, chosen: Chosen, resolution: Resolution) -> list[PackageDemands]:
        found = []
        for name in resolution.offers:
            component = self._catalog.of_package(name, self._vendor)
            if component and component.name not in chosen.stack.values and enters_stack(self._catalog, component.name):
                found += [PackageDemands(parent, (wanted,)) for parent, wanted in resolution.requirements_on(name)]
        return found

    def _clashing(self, demands: Sequence[PackageDemands]) -> list[PackageDemands]:
        """Return packages whose demands fit no stack, and do without any one of them."""

        def clash(packages: Sequence[PackageDemands]) -> bool:
            request = with_demands(self._catalog, self._request, packages, every_range=True)
            return self.stacks.objection(request) is not None

        core = list(demands) if clash(demands) else []
        for package in reversed(core):
            rest = [other for other in core if other is not package]
            if clash(rest):
                core = rest
        return core

    def _without_our_rules(self, order: Order, failure: NoSolutionError) -> Found:
        """Resolve as a plain installer would, to learn whether the packages' metadata or our rules are in the way."""
        plain = self._plain_survey([*order.user_lines, *order.asked_of_stack])
        demands = self._demands(plain, order)
        if clashing := self._clashing(demands):
            names = {package.candidate.name for package in clashing}
            lines = (line for line in order.user_lines if names & plain.dependencies_from([line]).keys())
            self.blamed = list(map(required_name, lines))
            self.stacks.choose(with_demands(self._catalog, self._request, clashing, every_range=True))
        if failure.reasons:
            raise failure
        # The survey judged each version by one build, and another build may still resolve.
        return self._complete(plain, order, demands)

    def plain_failure(self, lines: Sequence[str]) -> NoSolutionError | None:
        """Return why a plain installer could not resolve these requirements, or None if it could."""
        try:
            self._plain_survey(lines)
        except NoSolutionError as failure:
            return failure
        return None

    def _plain_survey(self, lines: Sequence[str]) -> Resolution:
        order = self.first.order
        view = SurveyView(
            self._sources, order.policy, self._catalog, self._vendor, stack_lines=(), usable=None, screen=None
        )
        return self._engine.resolve(view, lines, order.constraints, view.preferences(self.preferred))
