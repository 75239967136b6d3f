"""The smallest change of versions that fixes an environment's faults.

Each fault is tried in three widening scopes, and the first that has a fix wins:

1. One of the fault's packages moves, or one is added. All else is frozen.
2. Its dependencies and dependents may move too. The stack's own packages are frozen.
3. The stack may move too: first within its index, and then to a vendor's build.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from provisioner._base.parallel import map_in_threads
from provisioner._base.text import listed
from provisioner.doctor.context import CheckContext
from provisioner.doctor.findings import Finding, VersionFault, version_fault_of
from provisioner.doctor.version_faults import why_it_stays
from provisioner.model.file_names import normal_version
from provisioner.model.requirement import parse_requirement
from provisioner.repair.versions.prediction import FaultKey, InstalledFiles, Prediction
from provisioner.repair.versions.provenance import Provenance
from provisioner.repair.versions.resolving import Limits, Scope, is_stack_package
from provisioner.repair.versions.trials import Trials, VersionFix, outside_series, public_version, series_of, with_limit

_NEAR_ATTEMPTS = 2  # After so many failures of one package's nearest releases, its newest is tried.
_MOST_ATTEMPTS = 4  # for one package, before another takes the lead
_MOST_FIXES = 50  # in one plan; fixes that undo each other would go on for ever


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """The fixes that were found, the environment after them, and why each other fault has none."""

    fixes: tuple[VersionFix, ...]
    after: Prediction
    unfixable: dict[FaultKey, str]


class Planner:
    """Plans for one environment, and learns from each plan that fails its check."""

    def __init__(self, context: CheckContext, trials: Trials, provenance: Provenance) -> None:
        self._trials, self._provenance = trials, provenance
        self._start = Prediction(context, InstalledFiles(context.snapshot), {})
        self._limits: Limits = {}
        self._failures: Counter[str] = Counter()

    def plan(self) -> Proposal:
        """Fix one fault after the other. A fix may reveal a fault, or make way for another fix."""
        state = self._start
        fixes: list[VersionFix] = []
        unfixable: dict[FaultKey, str] = {}
        while len(fixes) < _MOST_FIXES:
            waiting = [(key, f) for key, f in state.faults.items() if version_fault_of(f) and key not in unfixable]
            if not waiting:
                break
            key, fault = waiting[0]
            self._trials.obstacles.clear()
            fix = self._fix(state, fault)
            if fix:
                fixes.append(fix)
                state = fix.after
                unfixable = {key: why for key, why in unfixable.items() if key[1].isdisjoint(fix.moves)}
            else:
                unfixable[key] = self._why_unfixable(fault)
        return Proposal(fixes=tuple(fixes), after=state, unfixable=unfixable)

    def rule_out(self, proposal: Proposal, failure: Finding) -> None:
        """Keep later plans from the releases that are the likeliest cause of a failed check."""
        involved = [fix for fix in proposal.fixes if {*fix.moves, *fix.scope.fault.packages} & {*failure.packages}]
        for fix in involved or proposal.fixes:
            releases = {name: release for name, release in fix.moves.items() if release}
            order = (*failure.packages, fix.scope.lead, *releases)
            name = next(name for name in order if name and name in releases)
            release, old = releases[name], self._start.context.snapshot.installed.get(name)
            # If an upgrade does not bring the fix, the releases before it do not either.
            earlier = self._trials.lower_series(release, old.version) if old else []
            clauses = map(outside_series, (*earlier, series_of(release.candidate.version)))
            self._limits = with_limit(self._limits, name, *clauses)
            self._failures[name] += 1

    def _fix(self, state: Prediction, fault: Finding) -> VersionFix | None:
        far = frozenset(name for name, count in self._failures.items() if count >= _NEAR_ATTEMPTS)
        for scopes in self._scopes(state.context, fault):
            fixes = []
            for scope in scopes:
                limits = self._starting_limits(state.context, scope)
                fix = self._trials.first_fix(state, scope, limits)
                if fix:
                    fixes.append(self._trials.nearest_fix(state, fix, limits, far))
            if fixes:
                return min(fixes, key=lambda fix: _cost(state.context, fix))
        return None

    def _starting_limits(self, context: CheckContext, scope: Scope) -> Limits:
        """Return the limits that a search in this scope starts with.

        The lead must move, unless the catalog knows it: then the fix may be another build of its version.
        """
        if scope.lead is None or context.catalog.of_package(scope.lead, context.vendor):
            return self._limits
        return with_limit(
            self._limits, scope.lead, f"!={public_version(context.snapshot.installed[scope.lead].version)}"
        )

    def _scopes(self, context: CheckContext, fault: Finding) -> Iterator[list[Scope]]:
        """Yield the scopes of each width. A wider one asks the index about more packages, so it is made late."""
        version_fault = version_fault_of(fault) or VersionFault()
        installed = context.snapshot.installed
        stack = {name for name in installed if is_stack_package(context, name)}
        additions = tuple(map(parse_requirement, version_fault.additions))
        suspects = [
            name for name in version_fault.suspects if name in installed and self._failures[name] < _MOST_ATTEMPTS
        ]
        movable = self._movable(context, suspects)
        leads: list[str | None] = [name for name in suspects if name in movable]
        if additions:
            leads.append(None)

        def scope(lead: str | None, roots: Collection[str], loose: Collection[str], free: Collection[str]) -> Scope:
            return Scope(
                fault=fault,
                lead=lead,
                additions=() if lead else additions,
                roots=frozenset(roots),
                loose=frozenset(loose),
                free=frozenset(free),
            )

        def alone(lead: str | None) -> Scope:
            only = [lead] if lead else []
            return scope(lead, only, only, only)

        def widened(lead: str | None, frozen: set[str], more_roots: Collection[str]) -> Scope:
            start = {*([lead] if lead else []), *(r.name for r in additions if r.name in installed), *more_roots}
            roots = _with_dependents(context, start) - frozen
            reached = {name for root in roots for name in (root, *context.needed_by(root, beyond=frozen))} - frozen
            loose = self._movable(context, reached & installed.keys())
            # A new release may need more of a package that the old one did not use.
            others = {name for name in installed.keys() - reached - frozen if _may_move(context, name)}
            return scope(lead, roots & loose, loose, loose | others)

        light = [lead for lead in leads if lead not in stack]
        yield [alone(lead) for lead in light]
        frozen = _with_pinned_dependencies(context, stack, fault)
        yield [widened(lead, frozen, ()) for lead in light if lead not in frozen]
        movable_stack = self._movable(context, stack) if leads else set()
        if movable_stack:
            frozen = _with_pinned_dependencies(context, stack - movable_stack, fault)
            widest = [widened(lead, frozen, movable_stack) for lead in leads if lead not in frozen]
            yield widest
            yield [replace(scope, other_indexes=True) for scope in widest]

    def _movable(self, context: CheckContext, names: Collection[str]) -> set[str]:
        candidates = [name for name in names if _may_move(context, name)]
        reasons = map_in_threads(self._provenance.why_it_stays, candidates)
        return {name for name, reason in zip(candidates, reasons, strict=True) if reason is None}

    def _why_unfixable(self, fault: Finding) -> str:
        suspects = (version_fault_of(fault) or VersionFault()).suspects
        why_each_stays = {name: self._provenance.why_it_stays(name) for name in suspects}
        reasons = [reason for reason in why_each_stays.values() if reason]
        movable = [name for name in suspects if not why_each_stays[name]]
        if movable:
            reasons.insert(
                0, f"No other release of {listed(movable)} was found that fixes this and fits the other packages."
            )
        return " ".join(dict.fromkeys([*reasons, *self._trials.obstacles[:1]]))


def _may_move(context: CheckContext, name: str) -> bool:
    package = context.snapshot.installed[name]
    return normal_version(package.version) is not None and why_it_stays(context, package) is None


def _with_dependents(context: CheckContext, names: Collection[str]) -> set[str]:
    reached = list(names)
    for name in reached:
        reached += set(context.required_by(name)).difference(reached)
    return set(reached)


def _with_pinned_dependencies(context: CheckContext, names: Collection[str], fault: Finding) -> set[str]:
    """Return these packages and all that they pin, at any depth.

    What a frozen package pins cannot move either, unless the fault is that it has another version.
    """
    reached = list(names)
    for name in reached:
        pinned = {need.name for need in context.needs if need.by.name == name and need.requirement.exact}
        if fault.code == "requirement-conflict" and name in fault.packages:
            pinned -= set(fault.packages)
        reached += (pinned & context.snapshot.installed.keys()).difference(reached)
    return set(reached)


def _cost(context: CheckContext, fix: VersionFix) -> tuple[int, int, int]:
    """Return the key by which the smallest fix is chosen.

    A downgrade of what the user asked for is the worst. Then come the number of packages, and their size.
    """
    installed = context.snapshot.installed
    releases = [release for release in fix.moves.values() if release]
    downgrades = 0
    for release in releases:
        old = installed.get(release.candidate.name)
        if old is None or context.required_by(old.name):
            continue
        if public_version(release.candidate.version) < public_version(old.version):
            downgrades += 1
    return downgrades, len(fix.moves), sum(release.size for release in releases)
