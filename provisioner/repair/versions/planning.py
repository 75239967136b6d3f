"""The smallest change of versions that cures an environment's faults.

Each fault is tried in three widening scopes, and the first that has a cure wins:

1. One of the fault's packages moves, or one is added. All else is held.
2. Its dependencies and dependents may move too. The stack's own packages are held.
3. The stack may move too: first within its index, and then to a vendor's build.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from provisioner._base.parallel import map_in_threads
from provisioner._base.text import listed
from provisioner.doctor.case import Case
from provisioner.doctor.findings import Finding, VersionFault, version_fault_of
from provisioner.doctor.version_faults import why_it_stays
from provisioner.model.file_names import normal_version
from provisioner.model.requirement import parse_requirement
from provisioner.repair.versions.prediction import FaultKey, InstalledFiles, Prediction
from provisioner.repair.versions.provenance import Provenance
from provisioner.repair.versions.resolving import Limits, Scope, is_stack_package
from provisioner.repair.versions.trials import Cure, Trials, outside_series, public_version, series_of, with_limit

_NEAR_ATTEMPTS = 2  # After so many failures of one package's nearest releases, its newest is tried.
_MOST_ATTEMPTS = 4  # for one package, before another takes the lead
_MOST_CURES = 50  # in one plan; cures that undo each other would go on for ever


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """The cures that were found, the environment after them, and why each other fault has none."""

    cures: tuple[Cure, ...]
    after: Prediction
    incurable: dict[FaultKey, str]


class Planner:
    """Plans for one environment, and learns from each plan that fails its check."""

    def __init__(self, case: Case, trials: Trials, provenance: Provenance) -> None:
        self._trials, self._provenance = trials, provenance
        self._start = Prediction(case, InstalledFiles(case.snapshot), {})
        self._limits: Limits = {}
        self._failures: Counter[str] = Counter()

    def plan(self) -> Proposal:
        """Cure one fault after the other. A cure may reveal a fault, or make way for another cure."""
        state = self._start
        cures: list[Cure] = []
        incurable: dict[FaultKey, str] = {}
        while len(cures) < _MOST_CURES:
            waiting = [(key, f) for key, f in state.faults.items() if version_fault_of(f) and key not in incurable]
            if not waiting:
                break
            key, fault = waiting[0]
            self._trials.obstacles.clear()
            if cure := self._cure(state, fault):
                cures.append(cure)
                state = cure.after
                incurable = {key: why for key, why in incurable.items() if key[1].isdisjoint(cure.moves)}
            else:
                incurable[key] = self._why_incurable(fault)
        return Proposal(cures=tuple(cures), after=state, incurable=incurable)

    def rule_out(self, proposal: Proposal, failure: Finding) -> None:
        """Keep later plans from the releases that are the likeliest cause of a failed check."""
        involved = [cure for cure in proposal.cures if {*cure.moves, *cure.scope.fault.packages} & {*failure.packages}]
        for cure in involved or proposal.cures:
            releases = {name: release for name, release in cure.moves.items() if release}
            order = (*failure.packages, cure.scope.lead, *releases)
            name = next(name for name in order if name and name in releases)
            release, old = releases[name], self._start.case.snapshot.installed.get(name)
            # If an upgrade does not bring the cure, the releases before it do not either.
            earlier = self._trials.lower_series(release, old.version) if old else []
            clauses = map(outside_series, (*earlier, series_of(release.candidate.version)))
            self._limits = with_limit(self._limits, name, *clauses)
            self._failures[name] += 1

    def _cure(self, state: Prediction, fault: Finding) -> Cure | None:
        far = frozenset(name for name, count in self._failures.items() if count >= _NEAR_ATTEMPTS)
        for scopes in self._scopes(state.case, fault):
            cures = []
            for scope in scopes:
                limits = self._starting_limits(state.case, scope)
                if cure := self._trials.first_cure(state, scope, limits):
                    cures.append(self._trials.nearest_cure(state, cure, limits, far))
            if cures:
                return min(cures, key=lambda cure: _cost(state.case, cure))
        return None

    def _starting_limits(self, case: Case, scope: Scope) -> Limits:
        """The lead must move, unless the catalog knows it: then the cure may be another build of its version."""
        if scope.lead is None or case.catalog.of_package(scope.lead, case.vendor):
            return self._limits
        return with_limit(self._limits, scope.lead, f"!={public_version(case.snapshot.installed[scope.lead].version)}")

    def _scopes(self, case: Case, fault: Finding) -> Iterator[list[Scope]]:
        """Yield the scopes of each width. A wider one asks the index about more packages, so it is made late."""
        cure = version_fault_of(fault) or VersionFault()
        installed = case.snapshot.installed
        stack = {name for name in installed if is_stack_package(case, name)}
        additions = tuple(map(parse_requirement, cure.additions))
        suspects = [name for name in cure.suspects if name in installed and self._failures[name] < _MOST_ATTEMPTS]
        movable = self._movable(case, suspects)
        leads: list[str | None] = [name for name in suspects if name in movable]
        leads += [None] if additions else []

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

        def widened(lead: str | None, held: set[str], more_roots: Collection[str]) -> Scope:
            start = {*([lead] if lead else []), *(r.name for r in additions if r.name in installed), *more_roots}
            roots = _with_dependents(case, start) - held
            reached = {name for root in roots for name in (root, *case.needed_by(root, beyond=held))} - held
            loose = self._movable(case, reached & installed.keys())
            # A new release may need more of a package that the old one did not use.
            others = {name for name in installed.keys() - reached - held if _may_move(case, name)}
            return scope(lead, roots & loose, loose, loose | others)

        light = [lead for lead in leads if lead not in stack]
        yield [alone(lead) for lead in light]
        held = _with_pinned_dependencies(case, stack, fault)
        yield [widened(lead, held, ()) for lead in light if lead not in held]
        if leads and (movable_stack := self._movable(case, stack)):
            held = _with_pinned_dependencies(case, stack - movable_stack, fault)
            widest = [widened(lead, held, movable_stack) for lead in leads if lead not in held]
            yield widest
            yield [replace(scope, other_indexes=True) for scope in widest]

    def _movable(self, case: Case, names: Collection[str]) -> set[str]:
        candidates = [name for name in names if _may_move(case, name)]
        reasons = map_in_threads(self._provenance.why_it_stays, candidates)
        return {name for name, reason in zip(candidates, reasons, strict=True) if reason is None}

    def _why_incurable(self, fault: Finding) -> str:
        suspects = (version_fault_of(fault) or VersionFault()).suspects
        reasons = [reason for name in suspects if (reason := self._provenance.why_it_stays(name))]
        if movable := [name for name in suspects if not self._provenance.why_it_stays(name)]:
            reasons.insert(0, f"No other release of {listed(movable)} was found that cures this and fits the rest.")
        return " ".join(dict.fromkeys([*reasons, *self._trials.obstacles[:1]]))


def _may_move(case: Case, name: str) -> bool:
    package = case.snapshot.installed[name]
    return normal_version(package.version) is not None and why_it_stays(case, package) is None


def _with_dependents(case: Case, names: Collection[str]) -> set[str]:
    reached = list(names)
    for name in reached:
        reached += set(case.required_by(name)).difference(reached)
    return set(reached)


def _with_pinned_dependencies(case: Case, names: Collection[str], fault: Finding) -> set[str]:
    """What a held package pins cannot move either, unless the fault is that it has another version."""
    reached = list(names)
    for name in reached:
        pinned = {need.name for need in case.needs if need.by.name == name and need.requirement.exact}
        if fault.code == "requirement-conflict" and name in fault.packages:
            pinned -= set(fault.packages)
        reached += (pinned & case.snapshot.installed.keys()).difference(reached)
    return set(reached)


def _cost(case: Case, cure: Cure) -> tuple[int, int, int]:
    """A downgrade of what the user asked for is the worst. Then come the number of packages, and their size."""
    installed = case.snapshot.installed
    releases = [release for release in cure.moves.values() if release]
    downgrades = [
        old
        for release in releases
        if (old := installed.get(release.candidate.name)) and not case.required_by(old.name)
        if public_version(release.candidate.version) < public_version(old.version)
    ]
    return len(downgrades), len(cure.moves), sum(release.size for release in releases)
