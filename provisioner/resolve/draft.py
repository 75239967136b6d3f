"""What a judge is given: one resolution, and all that can be learnt about it."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from provisioner.binaries.audit import Audit
from provisioner.catalog.components import Release
from provisioner.distributions.candidates import Candidate, limited_to
from provisioner.distributions.linkage import Linkage
from provisioner.model.reason import Reason
from provisioner.model.requirement import Requirement
from provisioner.model.versions import package_version
from provisioner.resolve.audit import audit_request
from provisioner.resolve.builds import Build, resolve_builds
from provisioner.resolve.engines import Engine
from provisioner.resolve.inference import Inference
from provisioner.resolve.job import Job
from provisioner.resolve.linkage import linkage_of
from provisioner.resolve.policy import ResolverInput
from provisioner.resolve.resolution import Resolution
from provisioner.resolve.stacks import Chosen, StackChooser
from provisioner.resolve.view import View
from provisioner.resolve.wheels import WheelReader
from provisioner.solver.answer import Answer
from provisioner.solver.request import Request
from provisioner.solver.stack import Stack
from provisioner.solver.verdict import solve_stack


@dataclass(frozen=True, kw_only=True)
class Draft:
    """One version of each package. It becomes the lock if no judge objects.

    While `chosen` is None the stack is open: the engine has picked its versions, and the solver has yet to pick
    their builds.

    `resolution.candidates` maps each package's name to its chosen release, a `Candidate`. Its `version` is text, and
    its `number` is what to compare.
    """

    job: Job
    resolution: Resolution
    resolver_input: ResolverInput
    chosen: Chosen | None
    stacks: StackChooser
    wheels: WheelReader
    engine: Engine

    @property
    def view(self) -> View:
        """The indexes as the engine saw them."""
        return self.resolution.view

    @property
    def stack(self) -> Stack:
        """The stack that the packages were resolved under. It must not be open."""
        assert self.chosen
        return self.chosen.stack

    @property
    def stack_versions(self) -> Mapping[str, str]:
        """The version of each component in the stack."""
        return self.chosen.answer.stack if self.chosen else {}

    @property
    def frameworks(self) -> Mapping[str, Release]:
        """The builds of the frameworks in the stack. There are none while it is open."""
        releases = self.stack.releases if self.chosen else {}
        return {name: releases[name] for name in self.job.catalog.binaries.frameworks if name in releases}

    @cached_property
    def outside_stack(self) -> dict[str, tuple[Requirement, ...]]:
        """The user's packages and their dependencies, each with its requirements, down to the stack's packages."""
        return self.resolution.dependencies_from(self.resolver_input.user_lines, stop_at=self.job.is_of_stack)

    @cached_property
    def final_files(self) -> list[Candidate]:
        """The candidates whose files would be installed. While the stack is open, others may still be replaced."""
        candidates = self.resolution.candidates
        if self.chosen:
            return list(candidates.values())
        independent = [name for name in self.outside_stack if not self.job.follows_stack(name)]
        own_builds = [name for name in self.view.policy.fixed if name in candidates and self.job.is_of_stack(name)]
        return [candidates[name] for name in (*independent, *own_builds)]

    @cached_property
    def binaries(self) -> Audit:
        """What the binaries of all packages say, taken together."""
        return self.wheels.audit(self.resolution, self.frameworks)

    @cached_property
    def audit_request(self) -> Request:
        """These very versions as a request, so that the rules of `check` can judge them."""
        assert self.chosen
        request, stack, answer = self.job.request, self.stack, self.chosen.answer
        target = replace(request.target, python=stack.python, arch=stack.arch, glibc=stack.glibc)
        base = replace(request, target=target, extra_releases=stack.request.extra_releases)
        return audit_request(self.job.catalog, base, self.resolution.versions, answer.stack, answer.builds)

    @cached_property
    def audit(self) -> Answer:
        """What the catalog's rules say of these very versions."""
        return solve_stack(self.job.catalog, self.audit_request, with_fixes=False)[0]

    @cached_property
    def builds(self) -> Mapping[str, Build]:
        """The build of each source package."""
        return resolve_builds(self.job, self.engine, self.resolver_input, self.resolution)

    @cached_property
    def linkage(self) -> Linkage | None:
        """What the Python of all packages says, taken together. It is None if wheels are not to be read."""
        return linkage_of(self.job, self.resolution) if self.wheels.reads_python else None

    def releases(self, name: str) -> list[Candidate]:
        """Return the releases of a package that the engine may take, newest first.

        A pre-release counts only if the engine took one.
        """
        taken = self.resolution.candidates.get(name)
        takes_prereleases = taken and package_version(taken.version).is_prerelease
        offered = self.view.offered(name).values()
        found = [one for one in offered if takes_prereleases or not package_version(one.version).is_prerelease]
        return sorted(found, key=lambda one: package_version(one.version), reverse=True)

    def limit(
        self,
        release: Candidate,
        provider: str,
        fitting: Collection[Candidate],
        reason: Reason,
        alike: Iterable[Candidate] = (),
    ) -> Inference:
        """Infer that a release works only with the `fitting` releases of a locked package.

        If they are all older than the locked one, the provider has removed something, so the release is held and the
        provider goes back. A release that needs something newer may go back itself.

        `provider` is that package's name, and `fitting` are some of `releases(provider)`. `alike` are other releases of
        the first package that have the same need.
        """
        locked = self.resolution.candidates[provider]
        return Inference(
            release=release,
            reason=reason,
            requirement=limited_to(fitting, self.releases(provider)),
            alike=frozenset(alike),
            holds_release=all(one.number < locked.number for one in fitting),
        )

    def run_below(self, release: Candidate, has_fault: Callable[[Candidate], bool]) -> frozenset[Candidate]:
        """Return the unbroken run of older wheels that have the same fault as this release, for `Inference.alike`.

        Only a few of them are read. The first one without the fault is found by steps that double, and then by halves.
        So a sound release between two faulty ones may be taken for faulty. If the fault comes and goes, and is cheap to
        test, filter `releases` instead. A loosened pin that is moving up gets the run of newer wheels.
        """
        request = self.job.request
        limits = [r for r in (*request.requirements, *request.constraints) if r.name == release.name]
        limits = [r for r in limits if r.applies(request.markers) and r.name not in self.view.policy.overrides]
        further = [one for one in self.releases(release.name) if one.number < release.number]
        if any(
            pin.name == release.name and any(pin.admits(one.version) for one in further) for pin in request.loosened
        ):
            further = [one for one in reversed(self.releases(release.name)) if one.number > release.number]
        wheels = [
            one
            for one in further
            if one.file and not one.is_source and all(limit.admits(one.version) for limit in limits)
        ]
        faulty, step = 0, 1
        while faulty + step <= len(wheels) and has_fault(wheels[faulty + step - 1]):
            faulty, step = faulty + step, step * 2
        end = min(faulty + step - 1, len(wheels))
        return frozenset(wheels[: bisect_left(wheels, True, faulty, end, key=lambda one: not has_fault(one))])
