"""Makes the loop's drafts: runs the engine with the stack open, or under the stack that the solver picked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from provisioner._base.events import Event, Reporter
from provisioner.distributions.inspection import Depth
from provisioner.distributions.sources import Sources
from provisioner.model.reason import Reason
from provisioner.model.requirement import Requirement, parse_requirement, required_name
from provisioner.resolve.demands import StackDemand
from provisioner.resolve.draft import Draft
from provisioner.resolve.engines import Engine, NoSolutionError
from provisioner.resolve.job import Job
from provisioner.resolve.nearest import NearestResolver, loosened_pins
from provisioner.resolve.open_view import OpenView
from provisioner.resolve.priorities import Priorities
from provisioner.resolve.proposal import late_demands, stacks_for
from provisioner.resolve.resolution import Resolution
from provisioner.resolve.reuse import reuse
from provisioner.resolve.stacks import Chosen, StackChooser
from provisioner.resolve.view import View
from provisioner.resolve.wheels import WheelReader


class Drafter:
    """Knows which stack is being tried, and resolves one target's requirements under it."""

    first: Chosen  # the best stack before anything is known of the other packages; `start` sets it

    def __init__(
        self, job: Job, sources: Sources, engine: Engine, report: Reporter, priorities: Priorities, depth: Depth
    ) -> None:
        self._job, self._sources, self._engine, self._report = job, sources, engine, report
        self._priorities = priorities
        self._preferred = job.preferred_versions()
        self._loosened = loosened_pins(job)
        # While the stack is open and moves itself, its followers only have to go along.
        stack_moves = any(map(job.is_of_stack, self._loosened))
        self._nearest = NearestResolver(
            {n: r for n, r in self._loosened.items() if not (stack_moves and job.follows_stack(n))}
        )
        self.stacks = StackChooser(job, sources)
        wheels = WheelReader(job, sources, depth)
        self._new_draft = partial(Draft, job=job, stacks=self.stacks, wheels=wheels, engine=engine)
        self.proposal: Draft | None = None  # the last draft with an open stack
        self._chosen: Chosen | None = None
        self._other_stacks: Iterator[Chosen] = iter(())
        self._late: list[StackDemand] = []
        self._brought: list[str] = []  # what a stack adds by the catalog's rules, though nothing requires it
        self._offers_unknown = False
        self._open_view: OpenView | None = None
        self._absences_seen = 0

    def start(self) -> None:
        """Solve the user's own requirements. If they name nothing but the stack, start under that stack."""
        self.first = self.stacks.first()
        lines = self.first.resolver_input.user_lines
        View(self._sources, self.first.resolver_input.policy).prefetch(map(required_name, lines))
        staying = self._job.request.loosened if self._job.project.nearest else ()
        self._takes_other_python(
            [*(r for r in self._job.request.requirements if r.name in map(required_name, lines)), *staying]
        )
        self._check_named_sources()
        resolver_input = self.first.resolver_input
        if not resolver_input.user_lines and not any(one.file for one in resolver_input.policy.fixed.values()):
            self._chosen = self.stacks.choose(())

    def draft(self) -> Draft:
        """Resolve with all that is inferred so far, under the holds and floors."""
        if self._chosen:
            return self._draft_under(self._chosen)
        self._report(Event("status", "resolving the requirements", self._job.name))
        draft = self._open_draft()
        locked = draft.resolution.candidates
        if any(one.is_source for one in locked.values()):
            on_sources = (r for r in draft.resolution.requirements if r.name in locked and locked[r.name].is_source)
            if self.proposal is None and self._takes_other_python([replace(r, marker=None) for r in on_sources]):
                draft = self._open_draft()
        # A floor would push a loosened pin further. The lock of the moved pins will have its floors.
        self.proposal = draft if self._loosened else self._priorities.with_floors(draft, self._open_draft)
        return self.proposal

    def _takes_other_python(self, requirements: Sequence[Requirement]) -> bool:
        """Start again from the Python for which most pins have wheels. Return whether that is another one."""
        before = self.first
        if self.stacks.prefer_wheels(before.resolver_input.policy, requirements):
            self.first, self._open_view = self.stacks.first(), None
        return self.first.stack.python != before.stack.python

    @property
    def is_open(self) -> bool:
        """Whether the stack's versions are left to the engine."""
        return self._chosen is None

    def open_stack(self) -> None:
        """Leave the stack's versions to the engine again."""
        self._chosen, self._other_stacks, self._late = None, iter(()), []

    def pick_stack(self, proposal: Draft) -> None:
        """Let the solver pick the best stack for a draft whose stack is open."""
        self._other_stacks = stacks_for(proposal, tuple(self._late))
        self._chosen = next(self._other_stacks)

    def needs_other_stack(self, draft: Draft) -> bool:
        """Say whether the draft has components that its stack lacks. If so, pick a stack that has them."""
        late = late_demands(draft) if draft.chosen else []
        if late:
            self._late += late
            self.try_best_stack()
        return bool(late)

    def try_best_stack(self) -> None:
        """Go back to the best stack, if one was picked."""
        if self._chosen and self.proposal:
            self.pick_stack(self.proposal)
        elif self._chosen:
            self._chosen = self.stacks.choose(self._late)

    def try_next_stack(self) -> bool:
        """Leave a stack under which nothing resolves. Return False if there is nothing else to try."""
        failed = self._chosen
        if failed is None:
            return False
        if other := next(self._other_stacks, None):
            self._chosen = other
            return True
        # The engine can make room only for what it sees.
        seen = {*self._brought, *self._job.excludes, *(self.proposal.resolution.candidates if self.proposal else ())}
        unseen = [name for c, name, _ in failed.stack.packaged if not c.open and not c.is_part and name not in seen]
        if unseen or self.proposal is None:
            self._brought += unseen if self.proposal else ()
            self.open_stack()
            return True
        return False

    def offer_unknown_stacks(self) -> bool:
        """Show the engine every version of the stack, also those in no known stack. Return False if it saw them."""
        was_offered, self._offers_unknown = self._offers_unknown, True
        self._open_view = None
        return not was_offered

    def plain_draft(self, lines: Sequence[str]) -> Draft:
        """Resolve as a plain installer would, with none of our rules."""
        resolver_input = self.first.resolver_input
        view = OpenView(self._job, self._sources, resolver_input.policy, usable=None)
        resolution = self._engine.resolve(view, lines, resolver_input.constraints, self._preferred)
        return self._new_draft(resolution=resolution, resolver_input=resolver_input, chosen=None)

    def _open_draft(self, first_lines: Sequence[str] = ()) -> Draft:
        resolver_input = self.first.resolver_input
        view = self._view_with_open_stack().with_inferences(self._priorities.under(None))
        # The engine decides on what it meets first, so the stack makes room for the user's other packages.
        lines = [*first_lines, *resolver_input.user_lines, *resolver_input.asked_of_stack, *self._brought]
        limits = [*resolver_input.constraints, *self._priorities.limits(None)]
        premises = [*self._priorities.under(None), *limits, self._open_view]
        resolution = self._nearest.resolve(
            view, limits, partial(self._resolve, view, lines, limits, self._preferred), premises
        )
        return self._new_draft(resolution=resolution, resolver_input=resolver_input, chosen=None)

    def _view_with_open_stack(self) -> OpenView:
        """Return the view in which the stack is open. It is made again when the solver has learnt of an absence."""
        if self._open_view is None or self._absences_seen != len(self.stacks.absences):
            policy, self._absences_seen = self.first.resolver_input.policy, len(self.stacks.absences)
            usable = None if self._offers_unknown else partial(self.stacks.usable, policy)
            self._open_view = OpenView(self._job, self._sources, policy, usable=usable)
            self._open_view.prefetch([*map(required_name, self.first.resolver_input.user_lines), *self._preferred])
        return self._open_view

    def _draft_under(self, chosen: Chosen) -> Draft:
        summary = chosen.answer.summary if chosen.answer.stack else "the requirements"
        self._report(Event("status", f"resolving {summary}", self._job.name))
        resolver_input = chosen.resolver_input
        view = View(self._sources, resolver_input.policy).with_inferences(self._priorities.under(chosen.key))
        lines, limits = resolver_input.lines, [*resolver_input.limits, *self._priorities.limits(chosen.key)]
        resolution = (
            reuse(self.proposal.resolution, view, lines, limits) if self.proposal and not self._loosened else None
        )
        if resolution is None:
            # The stack's pins change the order in which the engine decides, which must not change the other packages.
            proposed = {one.name: one.version for one in (self.proposal.final_files if self.proposal else ())}
            run = partial(self._resolve, view, lines, limits, self._preferred | proposed)
            resolution = NearestResolver(self._loosened).resolve(view, limits, run)
        return self._new_draft(resolution=resolution, resolver_input=resolver_input, chosen=chosen)

    def _resolve(
        self,
        view: View,
        lines: Sequence[str],
        limits: Sequence[str],
        preferred: Mapping[str, str],
        more_limits: Sequence[str],
        nearest: Mapping[str, str],
    ) -> Resolution:
        return self._engine.resolve(view, lines, [*limits, *more_limits], {**preferred, **nearest})

    def _check_named_sources(self) -> None:
        """Refuse a named package whose newest release is a source package that states too little.

        The engine would quietly take its last release that had a wheel.
        """
        resolver_input = self.first.resolver_input
        view = View(self._sources, resolver_input.policy)
        for requirement in map(parse_requirement, resolver_input.user_lines):
            is_wanted = requirement.name not in (*view.policy.excludes, *view.policy.bound, *self._loosened)
            newest = view.newest(requirement.name, requirement.versions) if is_wanted else None
            if newest and view.is_undeclared(newest):
                reason = Reason(
                    rule="wheels-only",
                    message=view.undeclared[newest],
                    source="its source package",
                    packages=(newest.name,),
                )
                raise NoSolutionError(reason.message, reasons=(reason,))
