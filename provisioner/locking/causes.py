"""Why a lock lacks a release. It walks what the loop recorded and what the metadata states, down to the root cause."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, partial

from provisioner._base.text import listed
from provisioner.binaries.names import IMPORTS
from provisioner.distributions.candidates import Candidate
from provisioner.locking.stack_causes import why_not_in_any_stack, why_not_in_this_stack
from provisioner.model.indexes import DEFAULT_INDEX
from provisioner.model.reason import HeldBy
from provisioner.model.requirement import Requirement
from provisioner.model.versions import is_upgrade, package_version, split_version
from provisioner.resolve.draft import Draft
from provisioner.resolve.inference import Inference
from provisioner.resolve.loop import Loop
from provisioner.resolve.nearest import lacks_wheel
from provisioner.resolve.priorities import Tradeoff
from provisioner.resolve.view import View

_MOST_PARENTS = 3
_LONGEST_CHAIN = 4
_LONGEST_EXPLANATION = 600

Seen = tuple[str, ...]  # the packages on the way here, which must not be given as their own cause


@dataclass(frozen=True)
class Cause:
    """What holds a package back."""

    kind: HeldBy
    text: str

    def after(self, step: str) -> Cause:
        """Return this cause as the reason for one more step towards the package that was asked about."""
        return Cause(self.kind, f"{step}. {self.text}")


class Causes:
    """Explains the versions of one finished draft."""

    def __init__(self, draft: Draft, loop: Loop) -> None:
        assert draft.chosen
        self._draft, self._job, self._resolution = draft, draft.job, draft.resolution
        self._inferences, self._not_raised = loop.priorities.under(draft.chosen.key), loop.priorities.not_raised
        # Many packages are held back by the same release of the stack.
        self._not_in_any_stack = cache(partial(why_not_in_any_stack, draft))
        self._not_in_this_stack = cache(partial(why_not_in_this_stack, draft, loop.drafter.proposal))
        # What a plain installer would see: no pins, and no vendor's index for the stack's builds.
        policy = draft.view.policy
        bound = {name: index for name, index in policy.bound.items() if not self._job.has_builds(name)}
        self._plain = View(draft.view.sources, replace(policy.without_stack(), bound=bound))
        self._asked: dict[str, list[Requirement]] = {}
        for requirement in self._job.request.requirements:
            component = self._job.catalog.find(requirement.name, self._job.request.vendor)
            if requirement.applies(policy.platform.markers) and not requirement.has_vendor_versions:
                self._asked.setdefault((component and component.package) or requirement.name, []).append(requirement)

    def newest(self, name: str) -> Candidate | None:
        """Return the newest release that the user's requirement allows, if the lock has an older one."""
        chosen, policy = self._resolution.candidates[name], self._draft.view.policy
        if name in policy.fixed:
            return None
        asked = self._asked.get(name, ())
        versions = ",".join(filter(None, (requirement.versions for requirement in asked)))
        if policy.bound.get(name, DEFAULT_INDEX) != DEFAULT_INDEX and self._job.has_builds(name):
            # The default index's package of that name may be a stranger's, so the catalog says what there is.
            component = self._job.catalog.of_package(name, self._job.request.vendor)
            rows = self._job.catalog.releases[component.name] if component else ()
            version = next((row.version for row in rows if all(r.admits(row.version) for r in asked)), None)
        else:
            newest = self._plain.newest(name, versions)
            if newest and is_upgrade(newest.number, chosen.number):
                return newest
            version = self._plain.newest_for_other_targets(name, versions)
        is_newer = version and is_upgrade(split_version(version).number, chosen.number)
        return Candidate(name=name, version=version, origin="index") if version and is_newer else None

    def release(self, name: str, version: str) -> Candidate:
        """Return a release by its version. It has no file if the index has none for this target."""
        found = (one for one in self._plain.candidates(name).values() if one.number == package_version(version))
        return next(found, Candidate(name=name, version=version, origin="index"))

    def why_not(self, release: Candidate, seen: Seen = ()) -> Cause:
        """Say why the lock does not have this release of one of its packages."""
        seen = (*seen, release.name)
        cause = self._ruled_out(release, seen) or self._limited_by_lock(release, seen)
        cause = cause or self._needs_what_is_ruled_out(release, seen)
        if self._job.is_of_stack(release.name):
            text = self._not_in_this_stack(release, cause.text if cause else None)
            return Cause(cause.kind if cause else "stack", text or self._left_by_engine(release).text)
        return cause or self._left_by_engine(release)

    def _ruled_out(self, release: Candidate, seen: Seen) -> Cause | None:
        """Find what rules a release out, whichever other versions are locked."""
        name, version = release.name, release.version
        for inference in self._inferences:
            if inference.requirement is None and not inference.wheels_from and inference.covers(release):
                return _from_inference(inference)
        for requirement in self._asked.get(name, ()):
            if not requirement.admits(version) and name not in self._draft.view.policy.overrides:
                return Cause("conflict", f"You asked for {requirement.written()}")
        for constraint in self._job.request.constraints:
            if constraint.name == name and not constraint.admits(version):
                return Cause("requirement", f"The constraint {constraint.text} does not allow it")
        if self._job.is_of_stack(name) and (text := self._not_in_any_stack(release)):
            return Cause("stack", text)
        is_loosened = any(pin.name == name for pin in self._job.request.loosened)
        if (release.file is None and not self._job.has_builds(name)) or (
            is_loosened and lacks_wheel(self._plain, release)
        ):
            return Cause("wheels", f"{name} {version} has no wheel for {self._plain.policy.platform}")
        if self._plain.is_undeclared(release):
            return Cause("source", self._plain.undeclared[release])
        return None

    def _limited_by_lock(self, release: Candidate, seen: Seen) -> Cause | None:
        """Find the locked packages and the rules that do not allow a release, and say what holds those in turn."""
        name, version = release.name, release.version
        if cause := self._inferred_limit(release, seen):
            return cause
        limits = [
            (parent, requirement)
            for parent, requirement in self._resolution.requirements_on(name)
            if not requirement.admits(version) and parent.name not in seen and not self._moves_with(parent, name)
        ]
        if limits := [limit for limit in limits if limit[0].name in self._asked] or limits:
            texts = dict.fromkeys(f"{one.name} {one.version} requires {_plain(wanted)}" for one, wanted in limits)
            cause = Cause("requirement", listed(list(texts)[:_MOST_PARENTS], "and"))
            return self._with_root(cause, [parent.name for parent, _ in limits[:_MOST_PARENTS]], seen, release)
        component = self._job.catalog.of_package(name, self._job.request.vendor)
        if component and component.open and (rule := self._draft.stack.rule_against(component.name, version)):
            return self._with_root(Cause("rule", rule.message), list(rule.packages), seen, release)
        return None

    def _inferred_limit(self, release: Candidate, seen: Seen) -> Cause | None:
        """Find a locked release whose inferred requirement does not allow this one. The latest is the tightest."""
        for inference in reversed(self._inferences):
            limit, holder = inference.requirement, self._resolution.candidates.get(inference.package)
            is_against = limit and limit.name == release.name and not limit.admits(release.version)
            if is_against and holder and holder.name not in seen and inference.covers(holder):
                return _from_inference(inference)
        return None

    def _moves_with(self, parent: Candidate, name: str) -> bool:
        """Say whether a parent merely has the version that goes with this package of the stack."""
        is_pinned = any(requirement.exact for requirement in self._asked.get(parent.name, ()))
        return self._job.is_of_stack(name) and self._job.follows_stack(parent.name) and not is_pinned

    def _with_root(self, cause: Cause, holders: list[str], seen: Seen, wanted: Candidate) -> Cause:
        """Add why a package that stands in the way is itself held back, if its newest release would not."""
        for holder in holders if len(seen) < _LONGEST_CHAIN else ():
            newest = self.newest(holder) if holder in self._resolution.candidates and holder not in seen else None
            is_kept = newest and self._job.preferred_versions().get(holder) == self._resolution.versions[holder]
            if newest and not is_kept and self._would_move(newest, wanted):
                return Cause(cause.kind, f"{cause.text}. {holder} is held back too: {self.why_not(newest, seen).text}")
        return cause

    def _would_move(self, release: Candidate, wanted: Candidate) -> bool:
        """Say whether a release allows the wanted one, or else at least needs another than the locked one."""
        needs, locked = self._needs(release, wanted.name), self._resolution.candidates.get(wanted.name)
        allows = all(requirement.admits(wanted.version) for requirement in needs)
        return allows or bool(locked and not all(requirement.admits(locked.version) for requirement in needs))

    def _needs_what_is_ruled_out(self, release: Candidate, seen: Seen) -> Cause | None:
        """Find a requirement of the release that cannot be met, and say why not."""
        for inference in self._inferences:
            limit = inference.requirement
            locked = self._resolution.candidates.get(limit.name) if limit and inference.covers(release) else None
            if limit and locked and not limit.admits(locked.version):
                return _from_inference(inference)
        found = []
        for requirement in self._unmet(release) if len(seen) < _LONGEST_CHAIN else ():
            if requirement.name not in seen and (cause := self._why_unmet(requirement, seen)):
                found.append(cause.after(f"{release.name} {release.version} requires {requirement}"))
        # A locked package that stands in the way might have moved, so any other cause is the firmer one.
        return min(found, key=lambda cause: cause.kind == "requirement", default=None)

    def _why_unmet(self, requirement: Requirement, seen: Seen) -> Cause | None:
        name, locked = requirement.name, self._resolution.candidates.get(requirement.name)
        if name in self._draft.view.policy.fixed:
            return Cause("conflict", f"{name} is given as {self._draft.view.policy.fixed[name].version}")
        pins = [asked for asked in self._asked.get(name, ()) if asked.exact]
        if pins and name not in self._draft.view.policy.overrides:
            return Cause("conflict", f"You asked for {pins[0].written()}")
        admitted = [one for one in self._plain.candidates(name).values() if requirement.admits(one.version)]
        if not admitted:
            platform = self._plain.policy.platform
            return None if self._job.has_builds(name) else Cause("conflict", f"The index has none for {platform}")
        admitted.sort(key=lambda one: package_version(one.version))
        is_above = locked and package_version(admitted[0].version) > package_version(locked.version)
        nearest, seen = admitted[0] if is_above else admitted[-1], (*seen, name)
        if all(self._inferred_limit(one, seen) for one in admitted):
            return self._inferred_limit(nearest, seen)
        if locked is None and len(admitted) > 1:  # One release says nothing of the others, unless the loop marked all.
            is_excluded = all(any(i.covers(one) and not i.requirement for i in self._inferences) for one in admitted)
            return self._ruled_out(nearest, seen) if is_excluded else None
        return (
            self._ruled_out(nearest, seen)
            or self._needs_what_is_ruled_out(nearest, seen)
            or (self._limited_by_others(nearest, seen) if locked else None)
        )

    def _limited_by_others(self, release: Candidate, seen: Seen) -> Cause | None:
        """Find what holds a locked package at another version, leaving out those that would move with the first."""
        if self._job.is_of_stack(release.name) and not self._job.is_of_stack(seen[0]):
            return self.why_not(release, seen[:-1]) if self._job.follows_stack(seen[0]) else None
        own = self._resolution.dependencies_from([seen[0]]).keys() - self._asked.keys()
        return self._limited_by_lock(release, (*seen, *own))

    def _left_by_engine(self, release: Candidate) -> Cause:
        """Report the engine's own choice: what it said when it was asked for a newer release, or what it traded."""
        name, version = release.name, release.version
        outcome = self._not_raised.get(name)
        if isinstance(outcome, Tradeoff):
            kept, lowered = outcome.other_kept, outcome.other_lowered
            text = (
                f"{name} {outcome.newer.version} would take {kept.name} back from {kept.version} to {lowered.version}"
            )
            return Cause("conflict", text)
        for requirement in self._unmet(release):
            if locked := self._resolution.candidates.get(requirement.name):
                text = f"{name} {version} requires {requirement}, and the lock has {locked.name} {locked.version}"
                return Cause("conflict", text)
        if outcome:
            return Cause(
                "conflict", f"The engine finds no newer release that fits: {str(outcome)[:_LONGEST_EXPLANATION]}"
            )
        return Cause("conflict", "The engine chose it, and no single requirement or rule excludes the newer one")

    def _unmet(self, release: Candidate) -> list[Requirement]:
        """Return the requirements of a release that the lock's versions do not meet."""
        locked = self._resolution.candidates
        return [r for r in self._needs(release) if r.name not in locked or not r.admits(locked[r.name].version)]

    def _needs(self, release: Candidate, name: str | None = None) -> list[Requirement]:
        """Return what a release would require, or only what it would require of one package."""
        if release.file is None:
            return []
        extras = ("", *sorted(self._resolution.extras.get(release.name, ())))
        found = (_plain(r) for extra in extras for r in self._plain.requirements(release, extra))
        return [r for r in found if name in (None, r.name) and not r.has_vendor_versions and r.name != release.name]


def _from_inference(inference: Inference) -> Cause:
    reason = inference.reason
    if reason.rule.endswith(f"-{IMPORTS}"):
        return Cause("imports", reason.message)
    return Cause("binaries" if reason.known == "read-in-wheel" else "rule", reason.message)


def _plain(requirement: Requirement) -> Requirement:
    return replace(requirement, extras=(), marker=None)
