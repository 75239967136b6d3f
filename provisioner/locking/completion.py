"""From a request for a stack to every package under it, resolved with the real files and audited."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from provisioner._base.events import Event
from provisioner.binaries.audit import Audit, MissingLibraries
from provisioner.distributions.candidates import Candidate
from provisioner.distributions.sources import Sources
from provisioner.locking.audit import audit_request
from provisioner.locking.builds import Plan, kept_build_pins, resolve_with_builds
from provisioner.locking.demands import PackageDemands, enters_stack, with_demands
from provisioner.locking.engines import Engine, NoSolutionError
from provisioner.locking.job import Job
from provisioner.locking.resolution import Resolution
from provisioner.locking.stacks import Chosen, NoStackError, StackChooser
from provisioner.locking.survey import Survey
from provisioner.locking.view import View
from provisioner.locking.wheels import WheelJudge
from provisioner.model.reason import Reason
from provisioner.model.requirement import required_name, requirement_on
from provisioner.solver.answer import Answer
from provisioner.solver.request import Request
from provisioner.solver.verdict import solve_stack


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
        return "the chosen stack is preferred"


class Completer:
    """Resolves under one stack at a time."""

    def __init__(self, job: Job, sources: Sources, engine: Engine, stacks: StackChooser, wheels: WheelJudge) -> None:
        self._job, self._catalog = job, job.catalog
        self._sources, self._engine, self._stacks, self._wheels = sources, engine, stacks, wheels
        self._preferred = job.preferred_versions()
        self.hidden: dict[Candidate, Reason] = {}  # releases that fit no stack
        self.last_tried: Chosen | None = None

    def complete(self, request: Request, survey: Survey | None = None) -> Found:
        """Resolve with the real files. What turns up only now joins the stack, and missing libraries are added.

        The survey's versions are kept where they fit. Else the stack's pins would change the order in which the
        engine decides, and with it the result.
        """
        preferred = {**self._preferred, **{one.name: one.version for one in (survey.final_files if survey else ())}}
        earlier = survey.resolution if survey else None
        suppliers: dict[str, MissingLibraries] = {}
        without_suppliers: Found | None = None
        while True:
            try:
                chosen = self.last_tried = self._stacks.choose(request)
                plan = self._resolve_pinned(chosen, tuple(suppliers), preferred, earlier)
                earlier = plan.runtime
                if newcomers := self._newcomers(chosen, plan.runtime):
                    request = with_demands(self._catalog, request, newcomers, every_range=False)
                    continue
                audit = self._audit(chosen, plan.runtime)
                if better := self._request_that_avoids(audit, request, plan.runtime):
                    request = better
                    continue
                found = self._audited(chosen, plan, suppliers, audit)
            except (NoSolutionError, NoStackError):
                if without_suppliers:  # The libraries may still come from the system, and the audit warns of them.
                    return without_suppliers
                raise
            wanted = self._suppliers_for(found.binaries)
            if wanted.keys() <= suppliers.keys():
                return found
            suppliers |= wanted
            without_suppliers = found

    def _resolve_pinned(
        self, chosen: Chosen, added: tuple[str, ...], preferred: Mapping[str, str], earlier: Resolution | None
    ) -> Plan:
        summary = chosen.answer.summary if chosen.answer.stack else "the requirements"
        self._sources.report(Event("status", f"resolving {summary}", self._job.name))
        resolver_input = replace(chosen.resolver_input, stack_lines=(*chosen.resolver_input.stack_lines, *added))
        view: View = View(
            self._sources, resolver_input.policy, lambda one: self._wheels.rejection(view, one, chosen.stack)
        )
        while True:
            plan = resolve_with_builds(
                self._engine, view, resolver_input, preferred, kept_build_pins(self._job), earlier
            )
            if not self._wheels.watch_failures(view, plan.runtime.candidates.values(), chosen.stack):
                return plan

    def _suppliers_for(self, binaries: Audit) -> dict[str, MissingLibraries]:
        """Return the requirements that supply missing libraries. An image with its own stack has those itself."""
        if self._job.request.provided:
            return {}
        lines = ((line, missing) for missing in binaries.missing for line in missing.requirements)
        return {line: missing for line, missing in lines if required_name(line) not in self._job.excludes}

    def _audited(self, chosen: Chosen, plan: Plan, suppliers: Mapping[str, MissingLibraries], audit: Answer) -> Found:
        binaries = self._wheels.audit(plan.runtime, chosen.stack)
        if binaries.refusals:
            raise NoSolutionError(binaries.refusals[0].message, reasons=binaries.refusals)
        if audit.verdict == "refused":
            raise NoStackError(self._audit_request(chosen, plan.runtime), audit)
        added: dict[str, str] = {
            required_name(line): f"supplies a library that {missing.package} needs and does not declare"
            for line, missing in suppliers.items()
        }
        return Found(chosen, plan, audit, binaries, self.hidden, added)

    def _audit(self, chosen: Chosen, resolution: Resolution) -> Answer:
        return solve_stack(self._catalog, self._audit_request(chosen, resolution), with_fixes=False)[0]

    def _audit_request(self, chosen: Chosen, resolution: Resolution) -> Request:
        stack, answer = chosen.stack, chosen.answer
        target = replace(self._job.request.target, python=stack.python, arch=stack.arch, glibc=stack.glibc)
        base = self._stacks.with_new_releases(replace(self._job.request, target=target))
        return audit_request(self._catalog, base, resolution.versions, answer.stack, answer.builds)

    def _request_that_avoids(self, audit: Answer, request: Request, resolution: Resolution) -> Request | None:
        """Tell the solver which releases the engine chose, if those broke a rule and another stack takes them."""
        components = (self._catalog.find(part.name, request.vendor) for part in audit.conflict_parts)
        by_engine = [one for one in components if one and one.open and one.package in resolution.versions]
        pins = (requirement_on(one.name, f"=={resolution.versions[one.package or '']}") for one in by_engine)
        new_pins = [pin for pin in pins if pin not in request.constraints]
        if not new_pins:
            return None
        entered = (*request.entered, *(one.name for one in by_engine))
        informed = replace(request, constraints=(*request.constraints, *new_pins), entered=entered)
        return None if self._stacks.objection(informed) else informed

    def _newcomers(self, chosen: Chosen, resolution: Resolution) -> list[PackageDemands]:
        found = []
        for name in resolution.candidates:
            component = self._catalog.of_package(name, self._job.request.vendor)
            if component and component.name not in chosen.stack.values and enters_stack(self._catalog, component.name):
                self._stacks.look_for_new_releases(chosen.resolver_input.policy, component)
                wanted = [PackageDemands(parent, (asked,)) for parent, asked in resolution.requirements_on(name)]
                found += wanted or [PackageDemands(resolution.candidates[name], (requirement_on(name),))]
        return found
