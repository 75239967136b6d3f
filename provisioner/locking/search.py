"""The search for a stack and the packages around it.

1. The engine resolves the request with the stack left open (`survey.py`). Releases that cannot run are hidden.
2. The solver picks the best stack that the chosen packages accept.
3. The engine resolves again under that stack's pins, with the real files, unless its result still holds (`reuse.py`).

A step that finds a fault adds what it learnt to the first step's view. No stack is tried on the off chance.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from provisioner._base.events import Event, Reporter
from provisioner._base.parallel import Once
from provisioner.catalog.components import Component, Release
from provisioner.distributions.candidates import Candidate
from provisioner.distributions.sources import Sources
from provisioner.locking.completion import Completer, Found
from provisioner.locking.demands import PackageDemands, demands_of, with_demands
from provisioner.locking.engines import Engine, NoSolutionError
from provisioner.locking.history import starting_request
from provisioner.locking.job import Job
from provisioner.locking.policy import ResolverInput
from provisioner.locking.stacks import Chosen, NoStackError, StackChooser
from provisioner.locking.survey import Survey
from provisioner.locking.survey_view import SurveyView
from provisioner.locking.view import View
from provisioner.locking.wheels import WheelJudge
from provisioner.model.reason import Reason
from provisioner.model.requirement import Requirement, parse_requirement, required_name, requirement_on
from provisioner.model.versions import package_version
from provisioner.solver.request import Request
from provisioner.solver.usable import usable_releases

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Lessons:
    """What earlier rounds have shown."""

    kept: tuple[PackageDemands, ...] = ()  # these hold, and other packages must make room for them
    suspects: frozenset[str] = field(default_factory=frozenset)  # each of their releases is put to the solver
    brought: tuple[str, ...] = ()  # packages that the stack brings by the catalog's rules, though nothing requires them


class Search:
    """Finds one target's stack and packages. It raises `NoStackError` or `NoSolutionError` if there are none."""

    def __init__(self, job: Job, sources: Sources, engine: Engine, report: Reporter, *, is_trial: bool = False) -> None:
        self._wheels = WheelJudge(job, sources, is_trial=is_trial)
        self._job, self._catalog, self._sources, self._engine, self._report = job, job.catalog, sources, engine, report
        self._request = starting_request(job.catalog, job)
        self._vendor = job.request.vendor
        self.stacks = StackChooser(job, sources)
        self._preferred = job.preferred_versions()
        self._completer = Completer(job, sources, engine, self.stacks, self._wheels)
        self._first: Chosen | None = None
        self.blamed: list[str] = []  # the named packages behind the last `NoStackError`

    def with_floors(self, floors: Sequence[Requirement]) -> Search:
        """Start the same search with these lower limits."""
        request = replace(self._job.request, constraints=(*self._job.request.constraints, *floors))
        return Search(replace(self._job, request=request), self._sources, self._engine, self._report)

    def trial(self, job: Job) -> Search:
        """Start a search that tries a fix. A refusal must be quick, so it downloads no whole library."""
        return Search(job, self._sources, self._engine, self._report, is_trial=True)

    def floor_of_wheels(self, name: str) -> Requirement | None:
        """Return a limit that keeps a fix from the releases before a compiled package's first wheel for this target.

        Each of them would be downloaded as a source package, and few of them still build.
        """
        if self._first is None or self._catalog.find(name, self._vendor):
            return None
        view = View(self._sources, self._first.resolver_input.policy.without_stack())
        versions = (package_version(one.version) for one in view.candidates(name).values() if not one.is_source)
        oldest = min((version for version in versions if not version.is_prerelease), default=None)
        for_other_targets = self._sources.choice(name, view.index_of(name), view.policy.platform).unfit
        if oldest and any(package_version(version) < oldest for version in for_other_targets):
            return requirement_on(name, f">={oldest.public}")
        return None

    @property
    def first(self) -> Chosen:
        """The best stack before anything is known of the other packages."""
        # Before Python 3.12, `cached_property` would make all targets wait for one lock.
        self._first = self._first or self.stacks.first(self._request)
        return self._first

    def run(self) -> Found:
        """Return the best stack that has a resolution."""
        first = self.first
        self._check_named_sources(first.resolver_input)
        self._read_own_builds(first.resolver_input)
        if not first.resolver_input.user_lines:
            try:
                return self._completer.complete(self._request)
            except (NoSolutionError, NoStackError) as failure:
                logger.debug("the best stack does not resolve: %s", failure)
        try:
            return self._search(first.resolver_input, _Lessons())
        except NoSolutionError as failure:
            logger.debug("nothing resolves with the stacks that fit: %s", failure)
            return self._without_our_rules(first.resolver_input, failure)

    def _read_own_builds(self, resolver_input: ResolverInput) -> None:
        """A package of the stack that the user gave as a file steers the stack by its binaries."""
        view = View(self._sources, resolver_input.policy)
        own = filter(self._wheels.is_own_build, resolver_input.policy.fixed.values())
        wheels = tuple(self._wheels.needs(view, candidate) for candidate in own)
        self._request = replace(self._request, wheels=(*self._request.wheels, *wheels))

    def _check_named_sources(self, resolver_input: ResolverInput) -> None:
        """A package that the user named must not quietly become its last release that had a wheel."""
        view = View(self._sources, resolver_input.policy)
        view.prefetch(map(required_name, resolver_input.user_lines))
        for requirement in map(parse_requirement, resolver_input.user_lines):
            is_wanted = requirement.name not in view.policy.excludes and requirement.name not in view.policy.bound
            newest = view.newest(requirement.name, requirement.versions) if is_wanted else None
            if newest and view.is_undeclared(newest):
                # A conflict is the deeper cause.
                self._plain_survey([*resolver_input.user_lines, *resolver_input.asked_of_stack])
                reason = Reason(rule="wheels-only", message=view.undeclared[newest], source="its source package")
                raise NoSolutionError(reason.message, reasons=(reason,))

    def _search(self, resolver_input: ResolverInput, lessons: _Lessons) -> Found:
        self._report(Event("status", "resolving the requirements", self._job.name))
        survey = self._survey(resolver_input, lessons)
        demands = survey.demands(self._wheels)
        try:
            return self._complete(survey, demands)
        except NoSolutionError:
            unseen = tuple(name for name in self._unseen(survey) if name not in lessons.brought)
            if not unseen:
                raise
            return self._search(resolver_input, replace(lessons, brought=(*lessons.brought, *unseen)))
        except NoStackError:
            clashing = self._clashing(demands)
            if not clashing:
                raise
        # Packages named earlier come first in `demands`, so the last one gives way first.
        failure: Exception | None = None
        for loser in reversed(clashing):
            others = tuple(package for package in clashing if package is not loser and package not in lessons.kept)
            learnt = replace(lessons, kept=(*lessons.kept, *others), suspects=lessons.suspects | {loser.candidate.name})
            if learnt == lessons:
                continue
            logger.debug("%s %s fits no stack", loser.candidate.name, loser.candidate.version)
            try:
                return self._search(resolver_input, learnt)
            except NoSolutionError as error:
                failure = failure or error
        raise failure or NoSolutionError("No stack fits the chosen packages")

    def _unseen(self, survey: Survey) -> list[str]:
        """Return the main packages of the stack that just failed, where the survey did not look at them."""
        tried = self._completer.last_tried
        leading = (name for c, name, _ in tried.stack.packaged if not c.open and not c.is_part) if tried else ()
        return [name for name in leading if name not in survey.resolution.candidates and name not in self._job.excludes]

    def _survey(self, resolver_input: ResolverInput, lessons: _Lessons) -> Survey:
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
            resolver_input.policy,
            self._catalog,
            self._vendor,
            usable=usable_of,
            screen=screen,
        )
        view.prefetch([*map(required_name, resolver_input.user_lines), *self._preferred])
        # The engine decides on what it meets first, so the stack makes room for the user's other packages.
        lines = [*resolver_input.user_lines, *resolver_input.asked_of_stack, *lessons.brought]
        while True:
            survey = self._resolve(view, lines)
            if not self._wheels.watch_failures(view, survey.final_files):
                logger.debug("the survey chose %s", survey.resolution.versions)
                self._completer.hidden |= view.rejected
                return survey

    def _resolve(self, view: SurveyView, lines: Sequence[str]) -> Survey:
        resolver_input = self.first.resolver_input
        resolution = self._engine.resolve(view, lines, resolver_input.constraints, view.preferences(self._preferred))
        return Survey(self._job, view, resolution, resolver_input.user_lines)

    def _fits_no_stack(self, base: Request, view: View, candidate: Candidate) -> Reason | None:
        demands = demands_of(
            self._catalog, self._vendor, candidate, view.requirements(candidate), self._wheels.needs(view, candidate)
        )
        return self.stacks.objection(with_demands(self._catalog, base, [demands], every_range=True))

    def _complete(self, survey: Survey, demands: Sequence[PackageDemands]) -> Found:
        """Take the stack that the documented order prefers, unless it holds back a package that the user named."""
        second_best: Found | None = None
        failure: Exception | None = None
        for request in survey.stack_requests(self._request, demands):
            try:
                found = self._completer.complete(request, survey)
            except (NoSolutionError, NoStackError) as error:
                failure = error
                continue
            if not survey.has_newer_than(found.plan.runtime.versions):
                return found
            second_best = second_best or found
        if second_best:
            return second_best
        assert failure
        raise failure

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

    def _without_our_rules(self, resolver_input: ResolverInput, failure: NoSolutionError) -> Found:
        """Resolve as a plain installer would, to learn whether the packages' metadata or our rules are in the way."""
        plain = self._plain_survey([*resolver_input.user_lines, *resolver_input.asked_of_stack])
        demands = plain.demands(self._wheels)
        if clashing := self._clashing(demands):
            names = {package.candidate.name for package in clashing}
            lines = (
                line for line in resolver_input.user_lines if names & plain.resolution.dependencies_from([line]).keys()
            )
            self.blamed = list(map(required_name, lines))
            self.stacks.choose(with_demands(self._catalog, self._request, clashing, every_range=True))
        if failure.reasons:
            raise failure
        # The survey judged each version by one build, and another build may still resolve.
        return self._complete(plain, demands)

    def plain_failure(self, lines: Sequence[str]) -> NoSolutionError | None:
        """Return why a plain installer could not resolve these requirements, or None if it could."""
        try:
            self._plain_survey(lines)
        except NoSolutionError as failure:
            return failure
        return None

    def _plain_survey(self, lines: Sequence[str]) -> Survey:
        policy = self.first.resolver_input.policy
        view = SurveyView(self._sources, policy, self._catalog, self._vendor, usable=None, screen=None)
        return self._resolve(view, lines)
