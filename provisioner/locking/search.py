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
from provisioner.binaries.audit import Audit, MissingLibraries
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
from provisioner.locking.view import View
from provisioner.locking.wheels import WheelJudge
from provisioner.model.reason import Reason
from provisioner.model.requirement import Requirement, parse_requirement, required_name, requirement_on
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
    binaries: Audit
    hidden: Mapping[Candidate, Reason]  # releases that fit no stack. Those that only miss this one are in the view.
    added: Mapping[str, str]  # package: why it was added, though nothing requires it

    def why_not(self, package: str, version: str) -> str:
        """Say why the stack does not have this version of one of its packages."""
        stack = self.chosen.stack
        # The parts of a package move with it.
        parts = {name for name, other in stack.catalog.packages.items() if other.is_part and not other.from_wheels}
        constraints = tuple(limit for limit in stack.request.constraints if limit.name not in parts)
        request = replace(stack.request, rejected=(), constraints=constraints)
        component = stack.catalog.of_package(package, request.vendor)
        assert component
        request = replace(request, requirements=(*request.requirements, requirement_on(component.name, f"=={version}")))
        answer, _ = solve_stack(stack.catalog, request, with_fixes=False)
        if answer.verdict != "supported":
            return f"{answer.summary}. {answer.reasons[0].message}"
        return "the chosen stack comes earlier in the order of preference"


@dataclass(frozen=True)
class _Lessons:
    """What earlier rounds have shown."""

    kept: tuple[PackageDemands, ...] = ()  # these hold, and other packages must make room for them
    suspects: frozenset[str] = field(default_factory=frozenset)  # each of their releases is put to the solver


class Search:
    """Finds one target's stack and packages. It raises `NoStackError` or `NoSolutionError` if there are none."""

    def __init__(self, job: Job, sources: Sources, engine: Engine, report: Reporter, *, is_trial: bool = False) -> None:
        self._wheels = WheelJudge(job, sources, is_trial=is_trial)
        self._job, self._catalog, self._sources, self._engine, self._report = job, job.catalog, sources, engine, report
        self._request = starting_request(job.catalog, job)
        self._vendor = job.request.vendor
        self.stacks = StackChooser(job, sources)
        self.preferred = job.preferred_versions()
        self.hidden: dict[Candidate, Reason] = {}  # releases that an engine wanted and could not have
        self.blamed: list[str] = []  # the named packages behind the last `NoStackError`

    def with_floors(self, floors: Sequence[Requirement]) -> Search:
        """Start the same search with these lower limits."""
        request = replace(self._job.request, constraints=(*self._job.request.constraints, *floors))
        return Search(replace(self._job, request=request), self._sources, self._engine, self._report)

    def trial(self, job: Job) -> Search:
        """Start a search that tries a fix. A refusal must be quick, so it downloads no whole library."""
        return Search(job, self._sources, self._engine, self._report, is_trial=True)

    @cached_property
    def first(self) -> Chosen:
        """The best stack before anything is known of the other packages."""
        return self.stacks.first(self._request)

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
                self._plain_survey([*order.user_lines, *order.asked_of_stack])  # A conflict is the deeper cause.
                reason = Reason(rule="wheels-only", message=view.undeclared[newest], source="its source package")
                raise NoSolutionError(reason.message, reasons=(reason,))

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
            self.stacks.look_for_new_releases(view.policy, component)
            request = self.stacks.as_on_index(base)
            return usable.get(component.name, lambda: usable_releases(self._catalog, request, component.name))

        def screen(candidate: Candidate) -> Reason | None:
            reason = self._wheels.rejection(view, candidate)
            if reason is None and candidate.name in lessons.suspects:
                return self._fits_no_stack(base, view, candidate)
            return reason

        view = SurveyView(
            self._sources,
            order.policy,
            self._catalog,
            self._vendor,
            usable=usable_of,
            screen=screen,
        )
        view.prefetch([*map(required_name, order.user_lines), *self.preferred])
        # The engine decides on what it meets first, so the stack makes room for the user's other packages.
        lines = [*order.user_lines, *order.asked_of_stack]
        while True:
            survey = self._engine.resolve(view, lines, order.constraints, view.preferences(self.preferred))
            chosen = [survey.offers[name] for name in _outside_stack(survey, order) if not view.follows_stack(name)]
            if not self._wheels.watch_failures(view, chosen):
                logger.debug("the survey chose %s", survey.versions)
                self.hidden |= view.rejected
                return survey

    def _fits_no_stack(self, base: Request, view: View, candidate: Candidate) -> Reason | None:
        demands = demands_of(
            self._catalog, self._vendor, candidate, view.requirements(candidate), self._wheels.needs(view, candidate)
        )
        return self.stacks.objection(with_demands(self._catalog, base, [demands], every_range=True))

    def _demands(self, survey: Resolution, order: Order) -> list[PackageDemands]:
        view = survey.view
        assert isinstance(view, SurveyView)
        found = []
        for name, requirements in _outside_stack(survey, order).items():
            candidate = survey.offers[name]
            needs = None if view.follows_stack(name) else self._wheels.needs(view, candidate, requirements)
            found.append(demands_of(self._catalog, self._vendor, candidate, requirements, needs))
        return [d for d in found if d.requirements or d.needs or d.candidate.name in self._catalog.shipped_packages]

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
        """Resolve with the real files. What turns up only now joins the stack, and missing libraries are added."""
        suppliers: dict[str, MissingLibraries] = {}
        without_suppliers: Found | None = None
        while True:
            try:
                chosen = self.stacks.choose(request)
                plan = self._resolve_pinned(chosen, tuple(suppliers))
                if newcomers := self._newcomers(chosen, plan.runtime):
                    request = with_demands(self._catalog, request, newcomers, every_range=False)
                    continue
                found = self._audited(chosen, plan, suppliers)
            except (NoSolutionError, NoStackError):
                if without_suppliers:  # The libraries may still come from the system, and the audit warns of them.
                    return without_suppliers
                raise
            wanted = self._suppliers_for(found.binaries)
            if wanted.keys() <= suppliers.keys():
                return found
            suppliers |= wanted
            without_suppliers = found

    def _resolve_pinned(self, chosen: Chosen, added: tuple[str, ...]) -> Plan:
        summary = chosen.answer.summary if chosen.answer.stack else "the requirements"
        self._report(Event("status", f"resolving {summary}", self._job.name))
        order = replace(chosen.order, stack_lines=(*chosen.order.stack_lines, *added))
        view: View = View(self._sources, order.policy, lambda one: self._wheels.rejection(view, one, chosen.stack))
        while True:
            plan = resolve_with_builds(self._engine, view, order, self.preferred, kept_build_pins(self._job))
            if not self._wheels.watch_failures(view, plan.runtime.offers.values(), chosen.stack):
                return plan

    def _suppliers_for(self, binaries: Audit) -> dict[str, MissingLibraries]:
        """Return the requirements that supply missing libraries. An image with its own stack has those itself."""
        if self._request.provided:
            return {}
        lines = ((line, missing) for missing in binaries.missing for line in missing.requirements)
        return {line: missing for line, missing in lines if required_name(line) not in self._job.excludes}

    def _audited(self, chosen: Chosen, plan: Plan, suppliers: Mapping[str, MissingLibraries]) -> Found:
        binaries = self._wheels.audit(plan.runtime, chosen.stack)
        if binaries.refusals:
            raise NoSolutionError(binaries.refusals[0].message, reasons=binaries.refusals)
        added: dict[str, str] = {
            required_name(line): f"supplies a library that {missing.package} needs and does not declare"
            for line, missing in suppliers.items()
        }
        return Found(chosen, plan, self._audit(chosen, plan.runtime), binaries, self.hidden, added)

    def _audit(self, chosen: Chosen, resolution: Resolution) -> Answer:
        stack, answer = chosen.stack, chosen.answer
        target = replace(self._job.request.target, python=stack.python, arch=stack.arch, glibc=stack.glibc)
        base = self.stacks.with_new_releases(replace(self._job.request, target=target))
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
                self.stacks.look_for_new_releases(chosen.order.policy, component)
                wanted = [PackageDemands(parent, (asked,)) for parent, asked in resolution.requirements_on(name)]
                found += wanted or [PackageDemands(resolution.offers[name], (requirement_on(name),))]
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
        view = SurveyView(self._sources, order.policy, self._catalog, self._vendor, usable=None, screen=None)
        return self._engine.resolve(view, lines, order.constraints, view.preferences(self.preferred))


def _outside_stack(survey: Resolution, order: Order) -> dict[str, tuple[Requirement, ...]]:
    """Return the user's packages and their dependencies. The solver knows what the stack's own packages require."""
    view = survey.view
    assert isinstance(view, SurveyView)
    return survey.dependencies_from(order.user_lines, stop_at=lambda name: bool(view.stack_component(name)))
