"""What the first resolution chose, and what that asks of the stack."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from provisioner.distributions.candidates import Candidate
from provisioner.locking.demands import PackageDemands, demands_of, with_demands
from provisioner.locking.job import Job
from provisioner.locking.resolution import Resolution
from provisioner.locking.survey_view import SurveyView
from provisioner.locking.view import without_label
from provisioner.locking.wheels import WheelJudge
from provisioner.model.requirement import Requirement, required_name
from provisioner.model.versions import package_version
from provisioner.solver.request import Request


@dataclass(frozen=True)
class Survey:
    """A resolution in which the stack was left open."""

    job: Job
    view: SurveyView
    resolution: Resolution
    user_lines: Sequence[str]

    @cached_property
    def outside_stack(self) -> dict[str, tuple[Requirement, ...]]:
        """The user's packages and their dependencies. The solver knows what the stack's own packages require."""
        return self.resolution.dependencies_from(self.user_lines, stop_at=self._is_of_stack)

    @property
    def final_files(self) -> list[Candidate]:
        """The candidates whose file does not depend on the stack."""
        return [self.resolution.candidates[name] for name in self.outside_stack if not self.view.follows_stack(name)]

    def demands(self, wheels: WheelJudge) -> list[PackageDemands]:
        """Return what each package asks of the stack, by its metadata and by its binaries."""
        catalog, found = self.job.catalog, []
        for name, requirements in self.outside_stack.items():
            candidate = self.resolution.candidates[name]
            needs = None if self.view.follows_stack(name) else wheels.needs(self.view, candidate, requirements)
            demands = demands_of(catalog, self.job.request.vendor, candidate, requirements, needs)
            if demands.requirements or demands.needs or name in catalog.shipped_packages:
                found.append(demands)
        return found

    def stack_requests(self, request: Request, demands: Sequence[PackageDemands]) -> Iterator[Request]:
        """Yield a request for the best stack that the packages accept, and then one for the survey's own versions."""
        versions = {
            component.name: without_label(candidate.version)
            for name, candidate in self.resolution.candidates.items()
            if (component := self.view.stack_component(name))
        }
        # A follower has a release for each version of the stack, so its newest one must not decide the stack.
        loose = [one.without_ranges() if self.view.follows_stack(one.candidate.name) else one for one in demands]
        accepted = with_demands(self.job.catalog, request, loose, every_range=False)
        yield replace(accepted, preferred_ranges={name: f"<={version}" for name, version in versions.items()})

        exact = with_demands(self.job.catalog, request, demands, every_range=True)
        previous = {name: version for name, version in request.previous.items() if name not in versions}
        yield replace(exact, preferred_ranges=versions, previous=previous)

    def has_newer_than(self, versions: Mapping[str, str]) -> bool:
        """Say whether the survey found a newer release of some package that the user named."""
        chosen = self.resolution.versions
        return any(
            package_version(versions[name]) < package_version(without_label(chosen[name]))
            for name in map(required_name, self.user_lines)
            if name in versions and name in chosen and not self.view.follows_stack(name)
        )

    def _is_of_stack(self, name: str) -> bool:
        return self.view.stack_component(name) is not None
