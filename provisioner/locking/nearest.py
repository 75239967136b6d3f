"""The smallest move of a request's pins under which it locks. `--nearest` makes that move, and a refusal offers it.

Each trial is one run of the loop, with the pins that have clashed so far loosened.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from provisioner._base.errors import OutsideError
from provisioner._base.events import Reporter
from provisioner.binaries.names import runtime_wheel, siblings_of
from provisioner.distributions.misses import Weight
from provisioner.distributions.sources import Sources
from provisioner.locking.clashes import Clash, find_clash, reaching
from provisioner.locking.doubts import doubts_about_names
from provisioner.model.reason import Reason
from provisioner.model.requirement import Requirement
from provisioner.model.versions import split_version, version_range
from provisioner.resolve.draft import Draft
from provisioner.resolve.engines import Engine, NoSolutionError
from provisioner.resolve.inference import Inference
from provisioner.resolve.job import Job
from provisioner.resolve.judges.libraries import doubts_about_libraries
from provisioner.resolve.loop import Loop, TooManyRoundsError
from provisioner.resolve.nearest import lacks_wheel
from provisioner.resolve.stacks import NoStackError
from provisioner.solver.request import Request, minor_of

Failure = NoStackError | NoSolutionError | TooManyRoundsError

_MOST_CLASHES = 4  # After these, all pins are loosened at once.
_MOST_TRIALS = 16


@dataclass(frozen=True, kw_only=True)
class Change:
    """How a trial's request differs from the user's."""

    loosened: frozenset[str] = frozenset()  # the names of the requirements whose versions may move
    replaced: Mapping[Requirement, Requirement] = field(default_factory=dict)
    python: str | None = None
    reasons: Mapping[str, str] = field(default_factory=dict, compare=False)  # by name: the clash that led to its change
    unreachable: str | None = None  # the error of an index of other builds, which are then left out


@dataclass(frozen=True)
class Trial:
    """One run of the loop, and what came of it."""

    change: Change
    job: Job
    loop: Loop
    result: Draft | Failure

    @cached_property
    def clash(self) -> Clash | None:
        """The cause of the failure, if there was one and it has a cause."""
        if isinstance(self.result, (Draft, TooManyRoundsError)):
            return None
        return find_clash(self.job, self.loop, self.result)

    @cached_property
    def doubts(self) -> list[Reason]:
        """Why its draft is not known to work. What only a quick reading of the wheels leaves open does not count."""
        draft = self.result
        assert isinstance(draft, Draft)
        unknowns = draft.binaries.lasting_unknowns
        return [*draft.audit.reasons, *unknowns, *doubts_about_libraries(draft), *doubts_about_names(draft)]

    def pinned(self, asked: Requirement) -> Requirement:
        """Return one of the user's requirements as it must be written to give this trial's draft."""
        assert isinstance(self.result, Draft)
        draft, requirement = self.result, self.change.replaced.get(asked, asked)
        component = self.job.catalog.find(requirement.name, self.job.request.vendor)
        name = (component.package or component.name) if component else requirement.name
        version = draft.resolution.versions.get(name) or draft.stack_versions.get(name)
        if version is None or requirement not in self.job.request.loosened:
            return requirement
        wanted = (
            component.range(requirement.versions) if component else version_range(requirement.versions, pep440=True)
        )
        build = draft.stack.releases.get(component.name) if component and not component.open else None
        if wanted.contains(build.full if build else version):
            return requirement
        # The stack decides on a follower's build.
        return requirement.with_versions(
            f"=={split_version(version).public if self.job.follows_stack(name) else version}"
        )


@dataclass(frozen=True)
class Trials:
    """Runs the loop on changed forms of one job."""

    job: Job
    sources: Sources
    engine: Engine
    report: Reporter

    def as_asked(self) -> Trial:
        """Run the loop on the job itself."""
        return _tried(Change(), self.job, Loop(self.job, self.sources, self.engine, self.report))

    def run(self, change: Change) -> Trial:
        """Try one change. If only a build of a loosened package needs an index that fails, another build is tried."""
        job = self._changed(change)
        # A refusal must be quick, so no whole library is downloaded. The lock of the changed request will do that.
        depth = job.inspect if job.project.nearest or job.inspect == "none" else "start"
        judges = [_judge_wheels] if job.project.nearest else []
        try:
            return _tried(
                change,
                job,
                Loop(job, self.sources, self.engine, self.report, depth=depth, more_judges=judges, select=_certain),
            )
        except OutsideError as error:
            if change.unreachable or not any(self._builds_elsewhere(job.request)):
                raise
            return self.run(replace(change, unreachable=str(error)))

    def search(self, trial: Trial) -> Trial:
        """Go on from a trial until nothing is in the way or nothing more can move. Prefer the last one that locks."""
        locking: Trial | None = None
        tried = [trial.change]
        while True:
            if isinstance(trial.result, Draft) and (locking is None or len(trial.doubts) <= len(locking.doubts)):
                locking = trial
            change = next((one for one in self._next_changes(trial, tried) if one not in tried), None)
            if change is None or len(tried) == _MOST_TRIALS:
                return locking or trial
            tried.append(change)
            trial = self.run(change)

    def _changed(self, change: Change) -> Job:
        """Return the job of a trial."""
        request = self.job.request
        asked = [change.replaced.get(one, one) for one in request.requirements]
        loosened = tuple(one for one in asked if one.name in change.loosened and self._is_pin(one))
        requirements = tuple(one.with_versions("") if one in loosened else one for one in asked)
        request = replace(request, requirements=requirements, loosened=loosened)
        if self.job.project.nearest:  # An index or a label in the files chose a build of the old version.
            moving = {component.name for one in loosened if (component := self.job.catalog.find(one.name, None))}
            request = replace(request, builds=tuple(one for one in request.builds if one.component not in moving))
        if change.python:
            target = replace(request.target, python=change.python)
            request = replace(request, target=target, python_patch=None, python_limit=None)
        if change.unreachable:
            request = replace(request, rejected=tuple(self._builds_elsewhere(request)))
        preferred = {name: version for name, version in self.job.preferred.items() if name not in change.loosened}
        return replace(
            self.job, request=request, previous=None, preferred=preferred, moved={*self.job.moved, *change.loosened}
        )

    def named(self, names: Collection[str]) -> list[Requirement]:
        """Return the user's requirements on these packages or components."""
        request = self.job.request
        return [r for r in request.requirements if self._is_among(r, names) and r.applies(request.markers)]

    def loosening(self, change: Change, names: Collection[str], reason: str = "") -> Change:
        """Return the change with the pins on these names loosened too, and those on the packages that follow them."""
        asked = [change.replaced.get(one, one) for one in self.job.request.requirements]
        reasons: dict[str, str] = {
            one.name: reason for one in asked if self._is_among(one, names) and self._is_pin(one)
        }
        for one in filter(self._is_pin, asked):
            component = self.job.catalog.find(one.name, self.job.request.vendor)
            if component and component.follows in names:
                reasons.setdefault(one.name, f"It is built for one {component.follows}")
        new = {name: reason for name, reason in reasons.items() if name not in change.loosened}
        return replace(change, loosened=change.loosened.union(new), reasons={**new, **change.reasons})

    def siblings(self, change: Change, names: Collection[str]) -> Iterator[Change]:
        """Yield the change with one package replaced by the same product for another run time."""
        binaries = self.job.catalog.binaries
        for asked in self.job.request.requirements:
            if change.replaced.get(asked, asked).name in names and not runtime_wheel(binaries, asked.name, ""):
                for sibling in siblings_of(binaries, asked):
                    yield replace(change, replaced={**change.replaced, asked: sibling})

    def other_pythons(self, python: str) -> list[str]:
        """Return the Pythons that may be taken in place of this one, the nearest first."""
        job, limit = self.job, self.job.request.python_limit
        allowed = limit.versions if limit and not job.project.nearest else job.pythons
        others = [one for one in job.pythons if one != python and one in allowed and job.options.engine == "uv"]
        return sorted(others, key=lambda one: (abs(minor_of(one) - minor_of(python)), minor_of(one)))

    def _next_changes(self, trial: Trial, tried: list[Change]) -> Iterator[Change]:
        """Yield the steps that may get past what is in the way of a trial, the smallest first."""
        change, clash, is_nearest = trial.change, trial.clash, self.job.project.nearest
        names: Collection[str] = clash.names if clash else ()
        cause = clash.cause if clash else ""
        if isinstance(trial.result, Draft):
            if is_nearest:
                yield self.loosening(change, _unfit_pins(trial.result))
            doubts = () if self.job.project.allow_unknown else trial.doubts
            names, cause = {name for doubt in doubts for name in doubt.packages}, doubts[0].message if doubts else ""
        everything = [one.name for one in self.job.request.requirements] if is_nearest and clash else ()
        yield self.loosening(change, names if len(tried) <= _MOST_CLASHES else everything, cause)
        for other in self.siblings(change, names):
            yield replace(other, reasons={**dict.fromkeys(names, cause), **change.reasons})
        if is_nearest and clash and clash.is_about_python:
            request = self.job.request
            for python in self.other_pythons(request.target.python or request.default_python):
                if clash.may_fit(python) and all(python != earlier.python for earlier in tried):
                    yield replace(change, python=python, reasons={"python": cause, **change.reasons})
        yield self.loosening(change, everything, cause)

    def _is_pin(self, requirement: Requirement) -> bool:
        """Say whether a requirement limits a version that an index could give otherwise."""
        request = self.job.request
        is_limit = requirement.versions and not requirement.url and requirement.applies(request.markers)
        return bool(is_limit) and requirement.name not in request.provided

    def _is_among(self, requirement: Requirement, names: Collection[str]) -> bool:
        component = self.job.catalog.find(requirement.name, self.job.request.vendor)
        return any(
            name in names for name in (requirement.name, component and component.name, component and component.package)
        )

    def _builds_elsewhere(self, request: Request) -> Iterator[dict[str, str]]:
        """Yield the builds of loosened components that are on an index which the hardware does not call for."""
        catalog = self.job.catalog
        for component in filter(None, (catalog.find(one.name, request.vendor) for one in request.loosened)):
            for row in catalog.releases[component.name]:
                if row.index and catalog.vendor_indexes[row.index].vendor is None:
                    yield {component.name: row.pin}


def _tried(change: Change, job: Job, loop: Loop) -> Trial:
    try:
        return Trial(change, job, loop, loop.run())
    except (NoStackError, NoSolutionError, TooManyRoundsError) as failure:
        return Trial(change, job, loop, failure)


def _certain(_: Draft, inferences: Iterable[Inference]) -> Iterator[Inference]:
    """Leave out what is only likely. It must move no pin. A missing library's wheel is still added."""
    return (inference for inference in inferences if inference.is_certain or inference.is_dependency)


def _unfit_pins(draft: Draft) -> set[str]:
    """Name the requirements with which a draft locks, but must be compiled or breaks much of the user's own code."""
    locked = draft.resolution.candidates
    names = reaching(draft, {name for name, release in locked.items() if lacks_wheel(draft.view, release)})
    for gap in draft.linkage.binding_gaps if draft.linkage else ():
        is_own_code = gap.miss.consumer not in locked or locked[gap.miss.consumer].project
        if is_own_code and gap.fitting and gap.weight >= Weight.WIDE:
            names.add(gap.fitting[0].name)
    return names


def _judge_wheels(draft: Draft) -> Iterator[Inference]:
    """Avoid the releases whose wheels are all for other targets, since few of them still build."""
    view = draft.view
    for release in (one for one in draft.resolution.candidates.values() if lacks_wheel(view, one)):
        message = f"{release.name} {release.version} has no wheel for {view.policy.platform}"
        reason = Reason(rule="wheels-only", message=message, source="the index", packages=(release.name,))
        alike = frozenset(one for one in draft.releases(release.name) if lacks_wheel(view, one))
        yield Inference(release=release, reason=reason, alike=alike, may_refuse=False)
