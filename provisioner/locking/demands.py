"""What the packages that an engine chose ask of the stack, as input for the solver."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from provisioner.catalog.model import Catalog
from provisioner.distributions.candidates import Candidate
from provisioner.model.requirement import Requirement
from provisioner.solver.request import Request


@dataclass(frozen=True)
class PackageDemands:
    """One candidate's requirements on catalogued packages."""

    candidate: Candidate
    requirements: tuple[Requirement, ...]

    def without_ranges(self) -> PackageDemands:
        """Return the same demands, each for any version."""
        return replace(self, requirements=tuple(requirement.with_versions("") for requirement in self.requirements))


def demands_of(
    catalog: Catalog, vendor: str | None, candidate: Candidate, requirements: Iterable[Requirement]
) -> PackageDemands:
    """Pick out the requirements that the catalog has a component for."""
    known = (r for r in requirements if catalog.of_package(r.name, vendor) and not r.has_vendor_versions)
    return PackageDemands(candidate, tuple(known))


def with_demands(
    catalog: Catalog, request: Request, demands: Sequence[PackageDemands], *, every_range: bool
) -> Request:
    """Add the packages' demands to a request.

    Without `every_range`, ranges on packages that the engine picks, such as numpy, are left to the engine.
    """
    entered, constraints = list(request.entered), list(request.constraints)
    for package in demands:
        for requirement in package.requirements:
            component = catalog.of_package(requirement.name, request.vendor)
            assert component
            if every_range or not component.open or _sets_off_a_rule(catalog, component.name):
                entered.append(component.name)
            if requirement.versions and (every_range or not component.open or component.follows):
                plain = replace(requirement, extras=(), marker=None)
                text = f"{plain} (required by {package.candidate.name} {package.candidate.version})"
                constraints.append(replace(plain, text=text))
    return replace(request, entered=tuple(dict.fromkeys(entered)), constraints=tuple(constraints))


def enters_stack(catalog: Catalog, name: str) -> bool:
    """Say whether the solver must know of this component: it picks the version, or a rule then needs something."""
    component = catalog.components[name]
    if not component.open:
        return True
    return any(condition.variable == name for rule in catalog.rules if rule.needs for condition in rule.when)


def _sets_off_a_rule(catalog: Catalog, name: str) -> bool:
    deciding = (rule for rule in catalog.rules if rule.verdict in ("refused", "unknown") or rule.needs)
    return any(condition.variable == name for rule in deciding for condition in rule.when)
