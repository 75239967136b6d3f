"""Two layers in turn: our solver picks a stack, the engine resolves the rest, and the rules audit the result."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from provisioner._base.errors import OutsideError
from provisioner._base.events import Event, Reporter
from provisioner.catalog.model import Catalog
from provisioner.distributions.sources import Sources
from provisioner.index.settings import DEFAULT_INDEX
from provisioner.locking.assembly import assemble
from provisioner.locking.audit import locked_request
from provisioner.locking.builds import Plan, kept_build_pins, resolve_with_builds
from provisioner.locking.engines import Engine, NoSolutionError, Resolution
from provisioner.locking.history import starting_request, upgrade_notes
from provisioner.locking.job import Job, Outcome
from provisioner.locking.policy import Order, order_for
from provisioner.locking.view import View
from provisioner.locking.warnings import idle_requests, silent_downgrades, undeclared_source
from provisioner.model.requirement import parse_requirement
from provisioner.solver.answer import Answer, Reason, Verdict
from provisioner.solver.request import YANKED_RULE
from provisioner.solver.stack import Stack
from provisioner.solver.verdict import solve_stack

MAX_TRIES = 12


class Locker:
    """Locks one target."""

    def __init__(self, catalog: Catalog, job: Job, sources: Sources, engine: Engine, report: Reporter) -> None:
        self._catalog, self._job, self._sources, self._engine, self._report = catalog, job, sources, engine, report
        self._request = starting_request(catalog, job)
        before = job.previous.packages if job.previous else ()
        self._preferred = {package.name: package.version for package in before if job.keeps(package.name)}
        self._setbacks: list[Reason] = []  # why each better stack was given up
        self._absent: OutsideError | None = None
        self._resolved: tuple[Order, Plan] | None = None

    def lock(self) -> Outcome:
        while len(self._setbacks) < MAX_TRIES:
            answer, stack = solve_stack(self._catalog, self._request, with_fixes=not self._setbacks)
            open_questions = stack and set(answer.reasons) - set(stack.findings["unjudged"])
            if stack is None or (open_questions and not self._job.project.allow_unknown):
                return self._dead_end(answer)
            self._report(
                Event("status", f"resolving {answer.summary if answer.stack else 'the requirements'}", self._job.name)
            )
            order = order_for(self._job, stack, self._sources)
            if not self._pins_exist(stack, order):
                continue
            if undeclared := undeclared_source(View(self._sources, order.policy), order):
                return _failed("refused", answer, [undeclared])
            try:
                plan = self._resolve(order)
            except NoSolutionError as failure:
                if hopeless := self._learn_from(failure, stack, order):
                    return _failed("refused", answer, [self._reason(hopeless)])
                continue
            if self._admit_newcomers(stack, plan.runtime):
                continue
            outcome = self._audited(assemble(self._job, answer, stack, plan), stack, order, plan.runtime)
            if outcome.answer.verdict != "refused" or not _closed_pins(stack):
                return outcome
            self._give_up(outcome.answer.reasons[-1], _closed_pins(stack))
        if self._absent:
            raise self._absent
        summary = (
            f"none of the {MAX_TRIES} best stacks fits the other requirements; pin its main component to try another"
        )
        return _failed("unknown", answer, self._setbacks[:1], summary)

    def _dead_end(self, answer: Answer) -> Outcome:
        if self._absent and self._setbacks[0].rule == "index":
            raise self._absent
        if not self._setbacks:
            return Outcome(answer)
        if answer.verdict == "unknown":
            return Outcome(replace(answer, reasons=(self._setbacks[0], *answer.reasons)))
        return _failed("refused", answer, self._setbacks[:1])

    def _give_up(self, reason: Reason, *pins: Mapping[str, str]) -> None:
        self._setbacks.append(reason)
        self._request = replace(self._request, rejected=(*self._request.rejected, *pins))

    def _reason(self, failure: NoSolutionError) -> Reason:
        source = f"the packages' own metadata, resolved by {self._engine.name}; `--override` and `--exclude` correct it"
        return Reason(rule="package-metadata", message=str(failure), source=source, known="read-in-wheel")

    def _pins_exist(self, stack: Stack, order: Order) -> bool:
        """A mirror may lack a release. That is no fault of the request's, so it is never a refusal."""
        view = View(self._sources, order.policy)
        self._prefetch(view, order)
        for component, package, release in stack.packaged:
            if package not in order.policy.pinned or package in self._job.excludes:
                continue
            offers = view.offers(package).values()
            if any(not (offer.file and offer.file.yanked) or YANKED_RULE in self._request.waivers for offer in offers):
                continue
            index = order.policy.bound.get(package, DEFAULT_INDEX)
            fault = (
                f"has yanked {package} {release.pin}"
                if offers
                else f"has no {package} {release.pin} for {view.policy.platform}"
            )
            error = OutsideError(f"{self._sources.client.urls[index]} {fault}")
            self._absent = self._absent or error
            if component.open:
                raise error
            there = self._sources.choice(package, index, order.policy.platform).files
            others = (r.pin for r in self._catalog.releases[component.name] if r.index == release.index)
            gone = {release.pin, *(pin for pin in others if pin not in there and release.index is None)}
            reason = Reason(rule="index", message=f"The index {fault}", source="the index")
            self._give_up(reason, *({component.name: pin} for pin in sorted(gone)))
            return False
        return True

    def _prefetch(self, view: View, order: Order) -> None:
        def first_metadata(name: str) -> None:
            for offer in view.offers(name).values():
                view.metadata(offer)

        for name in order.policy.pinned:
            self._sources.prefetch(partial(first_metadata, name))
        lines = (*order.lines, *(line for build in order.foreseen_builds.values() for line in build.build_requires))
        for name in {*(parse_requirement(line).name for line in lines), *self._preferred} - {
            *order.policy.pinned,
            *self._job.excludes,
        }:
            self._sources.prefetch(partial(view.offers, name))

    def _resolve(self, order: Order) -> Plan:
        if not (self._resolved and _still_holds(self._resolved[0], self._resolved[1].runtime, order)):
            view = View(self._sources, order.policy)
            plan = resolve_with_builds(self._engine, view, order, self._preferred, kept_build_pins(self._job))
            self._resolved = order, plan
        return self._resolved[1]

    def _admit_newcomers(self, stack: Stack, resolution: Resolution) -> bool:
        """A catalogued package that came in as a dependency becomes a demand."""
        triggers = {condition.variable for rule in self._catalog.rules if rule.needs for condition in rule.when}
        newcomers = {
            component.name: None if component.open else resolution.wished(name)
            for name in resolution.offers
            if (component := self._catalog.of_package(name, self._request.vendor))
            if component.name not in stack.values and (not component.open or component.name in triggers)
        }
        wishes = {name: wished for name, wished in newcomers.items() if wished}
        entered = (*self._request.entered, *newcomers)
        self._request = replace(self._request, entered=entered, wishes={**self._request.wishes, **wishes})
        return bool(newcomers)

    def _learn_from(self, failure: NoSolutionError, stack: Stack, order: Order) -> NoSolutionError | None:
        """Rule out the pin that is to blame. Returns the failure if no other stack could help."""
        pins = _closed_pins(stack)
        packages = {name: package for c, package, _ in stack.packaged if (name := c.name) in pins}

        def with_only(*kept: str, shallow: bool = False) -> Resolution:
            free = set(packages.values()) - set(kept)
            policy = replace(
                order.policy,
                pinned={name: pin for name, pin in order.policy.pinned.items() if name not in free},
                shallow={*order.policy.shallow, *free, *(kept if shallow else ())},
            )
            lines = [line for line in order.stack_lines if parse_requirement(line).name in kept]
            return self._engine.resolve(View(self._sources, policy), [*lines, *order.user_lines], order.constraints, {})

        if not pins:
            return failure
        try:
            alone = with_only()
        except NoSolutionError as hopeless:
            return hopeless
        wishes = {name: alone.wished(package) for name, package in packages.items() if package in alone.offers}
        self._request = replace(self._request, wishes={**self._request.wishes, **wishes})
        blamed_before = {name for rejected in self._request.rejected if len(rejected) == 1 for name in rejected}
        for name in sorted(pins, key=lambda name: (name not in blamed_before, name not in wishes)):
            builds = {r.pin for r in self._catalog.releases[name] if r.version == stack.releases[name].version}
            # If the bare version number clashes, no other build of it will do.
            for shallow, blamed in ((True, builds), (False, set())):
                try:
                    with_only(packages[name], shallow=shallow)
                except NoSolutionError as own:
                    self._give_up(self._reason(own), *({name: pin} for pin in sorted({pins[name], *blamed})))
                    return None
        self._give_up(self._reason(failure), pins)
        return None

    def _audited(self, outcome: Outcome, stack: Stack, order: Order, resolution: Resolution) -> Outcome:
        assert outcome.lock
        audit, _ = solve_stack(self._catalog, locked_request(self._catalog, outcome.lock), with_fixes=False)
        if audit.verdict == "refused":
            return Outcome(audit)
        answer, settled = outcome.answer, stack.findings["unjudged"]
        unknowns = _once_each(*(reason for reason in answer.reasons if reason not in settled), *audit.reasons)
        setbacks = [replace(r, message=f"A better stack was given up. {r.message}") for r in self._setbacks[:1]]
        remarks = [
            *silent_downgrades(order, resolution, kept=self._preferred),
            *idle_requests(stack, order, resolution),
        ]
        warnings = _once_each(
            *(w for w in answer.warnings if w not in settled), *audit.warnings, *outcome.lock.warnings
        )
        answer = replace(
            answer,
            verdict="unknown" if unknowns else "supported",
            summary=audit.summary,
            reasons=unknowns,
            fixes=answer.fixes if unknowns else (),
            warnings=(*(w for w in warnings if w.rule not in {u.rule for u in unknowns}), *setbacks, *remarks),
            notes=(*answer.notes, *upgrade_notes(self._job, stack)),
            not_judged=(),
        )
        if unknowns and not self._job.project.allow_unknown:
            return Outcome(answer)
        return replace(outcome, answer=answer, lock=replace(outcome.lock, unknowns=unknowns, warnings=warnings))


def _closed_pins(stack: Stack) -> dict[str, str]:
    return {c.name: release.pin for c, _, release in stack.packaged if not c.open and c.name not in stack.provided}


def _still_holds(before: Order, resolution: Resolution, now: Order) -> bool:
    """Whether a new stack only pins what the engine had chosen anyway."""
    chosen = {f"{name}=={offer.version}" for name, offer in resolution.offers.items()}
    return (
        set(before.stack_lines) <= set(now.stack_lines) <= chosen.union(before.stack_lines)
        and resolution.offers.keys().isdisjoint(before.policy.shallow)
        and before.stack_limits == now.stack_limits
        and replace(now.policy, pinned=before.policy.pinned, shallow=before.policy.shallow) == before.policy
    )


def _once_each(*reasons: Reason) -> tuple[Reason, ...]:
    return tuple({(reason.rule, reason.message): reason for reason in reasons}.values())


def _failed(verdict: Verdict, answer: Answer, reasons: list[Reason], summary: str | None = None) -> Outcome:
    summary = summary or "the requirements cannot be installed together on this target"
    return Outcome(Answer(verdict=verdict, summary=summary, target=answer.target, reasons=tuple(reasons)))
