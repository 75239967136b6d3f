"""Why each package is not at its newest release. An engine goes back years without a word; we say so."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import timedelta

from provisioner._base.parallel import map_in_threads
from provisioner._base.text import listed
from provisioner.distributions.candidates import Candidate
from provisioner.locking.completion import Found
from provisioner.locking.job import Job
from provisioner.locking.old_pins import old_pins
from provisioner.locking.view import View, upload_time, without_label
from provisioner.model.indexes import DEFAULT_INDEX
from provisioner.model.reason import HELD_BACK_RULE, HeldBack, HeldBy
from provisioner.model.requirement import Requirement
from provisioner.model.versions import package_version
from provisioner.solver.answer import Reason

FAR_BEHIND_RULE = "far-behind"
PLACEHOLDER_RULE = "placeholder"

_FAR_BEHIND = timedelta(days=2 * 365)
_PLACEHOLDER_BYTES = 8 * 1024
_MOST_PARENTS = 3


@dataclass(frozen=True)
class VersionReview:
    """The packages that are held back, and what the user should hear of them."""

    held_back: tuple[HeldBack, ...]
    warnings: tuple[Reason, ...]
    unknowns: tuple[Reason, ...]


@dataclass(frozen=True)
class _Cause:
    kind: HeldBy
    text: str


def review_versions(job: Job, found: Found) -> VersionReview:
    """Compare each chosen version with the newest one that the user's own requirement allows."""
    reviewer = _Reviewer(job, found)
    held_back, warnings, unknowns = [], [], []
    candidates = [c for c in found.plan.runtime.candidates.values() if c.name not in reviewer.view.policy.fixed]
    for candidate, behind in zip(candidates, map_in_threads(reviewer.behind, candidates), strict=True):
        name = candidate.name
        if reviewer.is_placeholder(candidate):
            message = f"{name} {candidate.version} is almost empty, so it may only reserve the name on the index"
            unknowns.append(_reason(PLACEHOLDER_RULE, name, message))
        if behind is None:
            continue
        newest, cause = behind
        entry = HeldBack(package=name, version=candidate.version, newest=newest, reason=cause.text, cause=cause.kind)
        held_back.append(entry)
        message = f"{name} is held back at {candidate.version} (the newest is {newest}): {cause.text}"
        if reviewer.is_kept(candidate):
            assert job.previous
            earlier = () if cause.kind == "kept" else job.previous.warnings
            warnings += [r for r in earlier if r.rule == HELD_BACK_RULE and r.packages == (name,)]
            unknowns += [r for r in job.previous.unknowns if r.rule == FAR_BEHIND_RULE and r.packages == (name,)]
        elif cause.kind == "kept":
            continue
        elif reviewer.is_far_behind(candidate, newest):
            message += f". That is much older; if you want it, ask for {name}=={candidate.version}"
            unknowns.append(_reason(FAR_BEHIND_RULE, name, message))
        elif cause.kind in ("binaries", "source") or reviewer.is_worth_a_warning(candidate):
            warnings.append(_reason(HELD_BACK_RULE, name, message))
    if reviewer.old_pins:
        warnings.append(reviewer.old_pins.warning)
    return VersionReview(tuple(held_back), tuple(warnings), tuple(unknowns))


def _reason(rule: str, package: str, message: str) -> Reason:
    return Reason(rule=rule, message=message, source="the index", packages=(package,))


class _Reviewer:
    def __init__(self, job: Job, found: Found) -> None:
        self._job, self._found = job, found
        self._resolution, self._stack = found.plan.runtime, found.chosen.stack
        self.view = self._resolution.view
        self.old_pins = old_pins(job, self._resolution)
        # What a plain installer would see: no pins, and no vendor's index for the stack's builds.
        bound = {name: index for name, index in self.view.policy.bound.items() if not self._is_of_stack(name)}
        self._plain = View(
            self.view.sources, replace(self.view.policy, pinned={}, without_dependencies=(), bound=bound)
        )
        self._named: dict[str, list[Requirement]] = {}
        for requirement in job.request.requirements:
            component = job.catalog.find(requirement.name, job.request.vendor)
            if requirement.applies(self.view.policy.platform.markers):
                self._named.setdefault((component and component.package) or requirement.name, []).append(requirement)

    def behind(self, candidate: Candidate) -> tuple[str, _Cause] | None:
        """Return the newest version and why it was not taken, or None if the candidate is the newest."""
        name = candidate.name
        index = self.view.policy.bound.get(name, DEFAULT_INDEX)
        if index != DEFAULT_INDEX and name not in self._plain.policy.bound:
            return self._behind_catalog(candidate)  # The default index's package of that name may be a stranger's.
        asked = ",".join(filter(None, (r.versions for r in self._named.get(name, ()) if not r.has_vendor_versions)))
        newest = self._plain.newest(name, asked)
        if newest and _is_newer(newest.version, candidate.version):
            return newest.version, self._cause(candidate, newest)
        if latest := self._plain.newest_for_other_targets(name, asked):
            cause = _Cause("wheels", f"{latest} has no wheel for {self.view.policy.platform}")
            return (latest, cause) if _is_newer(latest, candidate.version) else None
        return None

    def _behind_catalog(self, candidate: Candidate) -> tuple[str, _Cause] | None:
        component = self._job.catalog.of_package(candidate.name, self._job.request.vendor)
        rows = self._job.catalog.releases[component.name] if component else ()
        is_pinned = any(requirement.exact for requirement in self._named.get(candidate.name, ()))
        if rows and not is_pinned and _is_newer(rows[0].version, candidate.version):
            return rows[0].version, self._cause(candidate, replace(candidate, version=rows[0].version, file=None))
        return None

    def _cause(self, candidate: Candidate, newest: Candidate) -> _Cause:
        name = candidate.name
        if self.is_kept(candidate):
            kept = _Cause("kept", f"it is kept from the last lock; `--upgrade-package {name}` upgrades it")
            return self._earlier_cause(name) or kept
        if self._job.preferred_versions().get(name) == candidate.version:
            return _Cause("kept", f"it is kept from the project's own lock; `--upgrade-package {name}` upgrades it")
        if limits := self._limiting_parents(name, newest.version):
            return _Cause("requirement", listed(limits[:_MOST_PARENTS], "and"))
        for constraint in self._job.request.constraints:
            if constraint.name == name and not _admits(constraint, newest.version):
                return _Cause("requirement", f"the constraint {constraint.text} does not allow it")
        if rule := self._limiting_rule(name, newest.version):
            return _Cause("rule", rule)
        if hidden := self._found.hidden.get(newest) or self._hidden_dependency(newest):
            return _Cause("binaries", hidden.message)
        if self.view.is_undeclared(newest):
            return _Cause("source", self.view.undeclared[newest])
        is_of_stack = self._is_of_stack(name)
        if clash := self._unmet_requirement(newest):
            # A companion package follows the stack, which is our choice.
            kind: HeldBy = "stack" if is_of_stack and self._is_of_stack(clash.name) else "conflict"
            return _Cause(kind, f"{newest.version} requires {clash}, and the lock has {self._pin(clash.name)}")
        if beside_stack := self.view.rejected.get(newest) or (not is_of_stack and self.view.rejection(newest)):
            return _Cause("binaries", beside_stack.message)
        if is_of_stack:
            return _Cause("stack", self._found.why_not(name, newest.version))
        return _Cause("conflict", "no newer release fits the other packages")

    def _earlier_cause(self, name: str) -> _Cause | None:
        """Return what held the package back in the last lock, unless the machine has changed or a package has left."""
        previous, request = self._job.previous, self._job.request
        assert previous
        before, profile = previous.target, request.profile
        is_same_machine = profile and (before.chips, before.driver) == (profile.chips, request.driver)
        if not is_same_machine or not previous.by_name.keys() <= self._resolution.candidates.keys():
            return None
        return next((_Cause(e.cause, e.reason) for e in previous.held_back if e.package == name), None)

    def _limiting_parents(self, name: str, version: str) -> list[str]:
        return [
            f"{parent.name} {parent.version} requires {replace(requirement, extras=(), marker=None)}"
            for parent, requirement in self._resolution.requirements_on(name)
            if not _admits(requirement, version)
        ]

    def _limiting_rule(self, name: str, version: str) -> str | None:
        component = self._job.catalog.of_package(name, self._job.request.vendor)
        return self._stack.rule_against(component.name, version) if component and component.open else None

    def _requirements_of(self, newest: Candidate) -> list[Requirement]:
        """Return what a release would require, with the extras that its package is asked for."""
        if newest.file is None:
            return []
        extras = {extra for requirement in self._named.get(newest.name, ()) for extra in requirement.extras}
        extras |= {extra for _, wanted in self._resolution.requirements_on(newest.name) for extra in wanted.extras}
        found = (wanted for extra in ("", *sorted(extras)) for wanted in self._plain.requirements(newest, extra))
        return [replace(wanted, extras=(), marker=None) for wanted in found if not wanted.has_vendor_versions]

    def _hidden_dependency(self, newest: Candidate) -> Reason | None:
        """A front package is held back by the package with the binaries, which it pins."""
        for requirement in self._requirements_of(newest) if self._found.hidden else ():
            chosen = self._resolution.candidates.get(requirement.name)
            if chosen is None or not _admits(requirement, chosen.version):
                for candidate, reason in self._found.hidden.items():
                    if candidate.name == requirement.name and _admits(requirement, candidate.version):
                        return reason
        return None

    def _unmet_requirement(self, newest: Candidate) -> Requirement | None:
        for requirement in self._requirements_of(newest):
            chosen = self._resolution.candidates.get(requirement.name)
            if chosen and not _admits(requirement, chosen.version) and self._is_fixed_elsewhere(newest, requirement):
                return requirement
        return None

    def _is_fixed_elsewhere(self, newest: Candidate, requirement: Requirement) -> bool:
        """A dependency that would move with the package cannot be what holds the package back."""
        name = requirement.name
        if self._is_of_stack(name):
            return requirement.exact != newest.version
        own = self._resolution.dependencies_from([newest.name])
        others = [wanted for parent, wanted in self._resolution.requirements_on(name) if parent.name not in own]
        others += [*self._named.get(name, ()), *(c for c in self._job.request.constraints if c.name == name)]
        return any(
            not other.has_vendor_versions and other.specifier.is_disjoint(requirement.specifier) for other in others
        )

    def _pin(self, name: str) -> str:
        return f"{name} {self._resolution.candidates[name].version}"

    def _is_of_stack(self, name: str) -> bool:
        component = self._job.catalog.of_package(name, self._job.request.vendor)
        return bool(component and (not component.open or component.follows))

    def is_kept(self, candidate: Candidate) -> bool:
        """Say whether the previous lock had this very version, and it was not asked to move."""
        before = self._job.previous.by_name.get(candidate.name) if self._job.previous else None
        return bool(before and before.version == candidate.version and self._job.keeps(candidate.name))

    def is_worth_a_warning(self, candidate: Candidate) -> bool:
        """The user named it. The stack's own packages are named in the answer's first line anyway."""
        return candidate.name in self._named and not self._is_of_stack(candidate.name)

    def is_far_behind(self, candidate: Candidate, newest_version: str) -> bool:
        """A named package is years old, or so old that it lacks the accelerator stack which it has today."""
        if not self.is_worth_a_warning(candidate) or self._job.catalog.of_package(candidate.name, None):
            return False
        newest = self._plain.candidates(candidate.name).get(newest_version)
        if newest is None:
            return False
        is_a_dependency = bool(self._limiting_parents(candidate.name, newest_version))
        then, now = (upload_time(each.file) for each in (candidate, newest))
        if now and self.old_pins:  # In an old project, old releases are what its authors meant.
            now = min(now, self.old_pins.date)
        if then and now and now - then > _FAR_BEHIND and not is_a_dependency:
            return True
        return self._uses_stack(newest) and not self._uses_stack(candidate) and not is_a_dependency

    def _uses_stack(self, candidate: Candidate) -> bool:
        return any(self._is_of_stack(requirement.name) for requirement in self._plain.requirements(candidate))

    def is_placeholder(self, candidate: Candidate) -> bool:
        """The user named, without pinning it, a tiny package that never got past version 0.0."""
        named = self._named.get(candidate.name)
        if not named or any(requirement.exact for requirement in named) or candidate.file is None:
            return False
        is_tiny = (candidate.file.size or _PLACEHOLDER_BYTES) < _PLACEHOLDER_BYTES
        never_released = all(package_version(v).release[:2] <= (0, 0) for v in self._plain.candidates(candidate.name))
        return is_tiny and never_released and not self.view.requirements(candidate)


def _is_newer(version: str, than: str) -> bool:
    newer, older = package_version(without_label(version)), package_version(without_label(than))
    return newer > older and (older.is_prerelease or not newer.is_prerelease)


def _admits(requirement: Requirement, version: str) -> bool:
    return requirement.has_vendor_versions or requirement.specifier.contains(version, prereleases=True)
