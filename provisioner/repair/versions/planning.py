"""The smallest change of versions that fixes an environment's faults: the narrowest scope, and the nearest release."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from provisioner._base.errors import InputError, OutsideError
from provisioner._base.events import Event, ignore
from provisioner._base.text import listed
from provisioner.distributions.sources import Sources
from provisioner.doctor.findings import Finding, VersionFault, version_fault_of
from provisioner.model.indexes import Indexes
from provisioner.model.requirement import Requirement, requirement_on
from provisioner.model.versions import split_version
from provisioner.repair.versions.jobs import Jobs
from provisioner.repair.versions.judges import NoFixError, RepairJudges, series_of
from provisioner.repair.versions.prediction import FaultKey, Moves, Prediction
from provisioner.repair.versions.provenance import Provenance
from provisioner.repair.versions.scopes import Scope, scopes_for
from provisioner.resolve.draft import Draft
from provisioner.resolve.engines import Engine, NoSolutionError
from provisioner.resolve.loop import Loop, TooManyRoundsError
from provisioner.resolve.stacks import NoStackError

_NEAR_ATTEMPTS = 2  # After so many failures of one package's nearest releases, its newest is tried.
_MOST_ATTEMPTS = 4  # for one package, before another takes the lead
_MOST_FIXES = 50  # in one plan; fixes that undo each other would go on for ever


@dataclass(frozen=True)
class Fix:
    """The moves that fix one fault, and the draft that they come from."""

    scope: Scope
    moves: Moves
    draft: Draft


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """The fixes that were found, the environment after them, and why each other fault has none."""

    fixes: tuple[Fix, ...]
    after: Prediction
    unfixable: dict[FaultKey, str]


class Planner:
    """Plans for one environment, and learns from each plan that fails its check."""

    def __init__(
        self, start: Prediction, provenance: Provenance, indexes: Indexes, sources: Sources, engine: Engine
    ) -> None:
        self._start, self._provenance, self._sources, self._engine = start, provenance, sources, engine
        self._jobs = Jobs(start.context, indexes, provenance, sources.store)
        self._ruled_out: list[Requirement] = []
        self._failures: Counter[str] = Counter()
        self._obstacles: list[str] = []  # to the fault that is being fixed

    def plan(self) -> Proposal:
        """Fix one fault after the other. A fix may reveal a fault, or make way for another fix."""
        state = self._start
        fixes: list[Fix] = []
        unfixable: dict[FaultKey, str] = {}
        while len(fixes) < _MOST_FIXES:
            waiting = [(key, f) for key, f in state.faults.items() if version_fault_of(f) and key not in unfixable]
            if not waiting:
                break
            key, fault = waiting[0]
            self._obstacles.clear()
            if fix := self._smallest_fix(state, fault):
                fixes.append(fix)
                state = state.after(fix.moves)
                unfixable = {key: why for key, why in unfixable.items() if key[1].isdisjoint(fix.moves)}
            else:
                unfixable[key] = self._why_unfixable(fault)
        return Proposal(fixes=tuple(fixes), after=state, unfixable=unfixable)

    def rule_out(self, proposal: Proposal, failure: Finding) -> None:
        """Keep later plans from the releases that are the likeliest cause of a failed check."""
        involved = [fix for fix in proposal.fixes if {*fix.moves, *fix.scope.fault.packages} & {*failure.packages}]
        for fix in involved or proposal.fixes:
            name = next(n for n in (*failure.packages, fix.scope.lead, *fix.moves) if n and fix.moves.get(n))
            # If an upgrade does not bring the fix, the releases before it do not either.
            failed = (*_nearer_series(self._start, fix, name), series_of(fix.draft.resolution.versions[name]))
            self._ruled_out += (requirement_on(name, f"!={major}.{minor}.*") for major, minor in failed)
            self._failures[name] += 1

    def _smallest_fix(self, state: Prediction, fault: Finding) -> Fix | None:
        suspects = [name for name in _suspects(fault) if self._failures[name] < _MOST_ATTEMPTS]
        for scopes in scopes_for(state.context, fault, suspects, self._provenance):
            found = filter(None, (self._run_loop(state, scope, self._ruled_out) for scope in scopes))
            if fixes := [self._nearest(state, fix) for fix in found]:
                return min(fixes, key=lambda fix: _cost(state, fix))
        return None

    def _nearest(self, state: Prediction, fix: Fix) -> Fix:
        """Lower each upgrade to the nearest series that still fixes the fault, the largest download first."""
        installed, limits = state.context.snapshot.installed, self._ruled_out
        sizes = {name: one.size for name, one in fix.moves.items() if one and self._failures[name] < _NEAR_ATTEMPTS}
        for name in sorted(sizes, key=lambda name: (-sizes[name], name)):
            is_pinned = any(n.name == name and n.requirement.exact for n in state.after(fix.moves).context.needs)
            nearer = [] if is_pinned else _nearer_series(state, fix, name)
            while nearer:
                middle = (len(nearer) - 1) // 2
                (major, minor), lowest = nearer[middle], split_version(installed[name].version).number
                narrow = [*limits, requirement_on(name, f">={lowest},<{major}.{minor + 1}")]
                other = self._run_loop(state, fix.scope, narrow)
                if other and len(other.moves.keys() & installed) <= len(fix.moves.keys() & installed):
                    fix, limits, nearer = other, narrow, nearer[:middle]
                else:
                    nearer = nearer[middle + 1 :]
        return fix

    def _run_loop(self, state: Prediction, scope: Scope, limits: Sequence[Requirement]) -> Fix | None:
        """Return the fix with the newest releases that fit, or note why there is none."""
        self._sources.report(Event("status", f"trying other versions for {listed(scope.fault.packages, 'and')}"))
        judges = RepairJudges(state, scope, self._provenance, self._obstacles)
        try:
            job = self._jobs.job(state, scope, limits)
            # A plan comes before the user's consent, so it downloads no whole library.
            draft = Loop(
                job, self._sources, self._engine, ignore, depth="start", more_judges=judges.all, select=judges.select
            ).run()
            return Fix(scope, judges.moves(draft), draft)
        except NoStackError as error:
            causes = [error.answer.summary, *(reason.message for reason in error.answer.reasons[:1])]
            self._obstacles.append(f"{'. '.join(causes)}.")
        except NoSolutionError as error:
            # The engine would describe our limits as the user's.
            if error.reasons or not (scope.lead or limits or self._obstacles):
                self._obstacles.append(f"{error}.")
        except (NoFixError, TooManyRoundsError, InputError) as error:  # Installed metadata may be no valid input.
            self._obstacles.append(f"{error}.")
        except OutsideError as error:  # Another scope may do without this index.
            self._provenance.outages.append(error)
            self._obstacles.append(f"{error}.")
        return None

    def _why_unfixable(self, fault: Finding) -> str:
        why_each_stays = {name: self._provenance.why_it_stays(name) for name in _suspects(fault)}
        reasons = [*filter(None, why_each_stays.values()), *self._obstacles[:1]]
        if movable := [name for name, why in why_each_stays.items() if not why]:
            reasons.insert(
                0, f"No other release of {listed(movable)} was found that fixes this and fits the other packages."
            )
        return " ".join(dict.fromkeys(reasons))


def doubts_about(start: Prediction, fix: Fix) -> Iterator[str]:
    """Yield what is not known of a fix's new releases, and what they lose."""
    snapshot = start.context.snapshot
    unknowns = fix.draft.binaries.lasting_unknowns  # The doctor reads the rest of a library once it is installed.
    yield from (r.message for r in (*fix.draft.audit.reasons, *unknowns) if fix.moves.keys() & {*r.packages})
    for old in dict.fromkeys(snapshot.packages[one.package] for one in snapshot.libraries or () if one.facts.gpu_code):
        new = fix.moves.get(old.name)
        if new and new.needs.extent in ("start", "whole") and not new.needs.touches_accelerator:
            yield f"{old} has GPU code, and {new.needs} does not use the accelerator"


def _suspects(fault: Finding) -> tuple[str, ...]:
    return (version_fault_of(fault) or VersionFault()).suspects


def _nearer_series(state: Prediction, fix: Fix, name: str) -> list[tuple[int, int]]:
    """Return the series on the index above the installed version, up to that of the fix but without it."""
    old, new = state.context.snapshot.installed.get(name), fix.moves.get(name)
    if old is None or new is None:
        return []
    above = {series_of(v) for v in new.versions if split_version(v).number > split_version(old.version).number}
    return sorted(series for series in above if series < series_of(new.candidate.version))


def _cost(state: Prediction, fix: Fix) -> tuple[int, int, int, int]:
    """Return the key by which the smallest fix is chosen.

    A downgrade of what the user asked for is the worst. Then come the number of packages, how many of them the user
    asked for, and their size.
    """
    context, releases = state.context, {name: one for name, one in fix.moves.items() if one}
    installed = context.snapshot.installed
    asked = [installed[name] for name in releases if name in installed and not context.required_by(name)]
    downgrades = sum(releases[old.name].candidate.number < split_version(old.version).number for old in asked)
    return downgrades, len(fix.moves), len(asked), sum(release.size for release in releases.values())
