"""What the packages that an engine chose ask of the stack, as input for the solver."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from provisioner.binaries.model import Needs
from provisioner.binaries.needs import must_be_read
from provisioner.catalog.model import Catalog
from provisioner.distributions.candidates import Candidate
from provisioner.model.requirement import Requirement, requirement_on
from provisioner.solver.request import Request


@dataclass(frozen=True)
class PackageDemands:
    """One candidate's requirements on catalogued packages, and what its binaries need."""

    candidate: Candidate
    requirements: tuple[Requirement, ...]
    needs: Needs | None = None  # None if they have nothing to do with the accelerator

    def without_ranges(self) -> PackageDemands:
        """Return the same demands, each for any version, and whatever the binaries need."""
        return replace(
            self, needs=None, requirements=tuple(requirement.with_versions("") for requirement in self.requirements)
        )


def demands_of(
    catalog: Catalog, vendor: str | None, candidate: Candidate, requirements: Iterable[Requirement], needs: Needs | None
) -> PackageDemands:
    """Pick out the requirements that the catalog has a component for."""
    known = (r for r in requirements if catalog.of_package(r.name, vendor) and not r.has_vendor_versions)
    # Whether a wheel of the run time itself fits depends on the machine alone, and the view has seen to that.
    matters = needs and not needs.is_runtime and (needs.touches_accelerator or needs.framework)
    return PackageDemands(candidate, tuple(known), needs if matters else None)


def with_demands(
    catalog: Catalog, request: Request, demands: Sequence[PackageDemands], *, every_range: bool
) -> Request:
    """Add the packages' demands to a request.

    Without `every_range`, ranges on packages whose version the engine picks are left to the engine.
    """
    entered, constraints = list(request.entered), list(request.constraints)
    wheels = list(request.wheels)
    for package in demands:
        name, version = package.candidate.name, package.candidate.version
        own = catalog.of_package(name, request.vendor)
        if package.needs:
            wheels.append(package.needs)
            entered.append(own.name if own else name)
        is_front = name in catalog.shipped_packages and must_be_read(catalog, name, version)
        if package.needs or (is_front and not (own and (own.follows or own.only_for))):
            # The solver knows other releases of it, and must keep to the one that the engine chose.
            constraints.append(requirement_on(name, f"=={version}"))
        for requirement in package.requirements:
            component = catalog.of_package(requirement.name, request.vendor)
            assert component
            if every_range or not component.open or _sets_off_a_rule(catalog, component.name):
                entered.append(component.name)
            if requirement.versions and (every_range or not component.open or component.follows):
                plain = replace(requirement, extras=(), marker=None)
                text = f"{plain} (required by {name} {version})"
                constraints.append(replace(plain, text=text))
    return replace(request, entered=tuple(dict.fromkeys(entered)), constraints=tuple(constraints), wheels=tuple(wheels))


def enters_stack(catalog: Catalog, name: str) -> bool:
    """Say whether the solver must know of this component: it picks the version, or a rule then needs something."""
    component = catalog.components[name]
    if not component.open:
        return True
    return any(condition.variable == name for rule in catalog.rules if rule.needs for condition in rule.when)


def _sets_off_a_rule(catalog: Catalog, name: str) -> bool:
    deciding = (rule for rule in catalog.rules if rule.verdict in ("refused", "unknown") or rule.needs)
    return any(condition.variable == name for rule in deciding for condition in rule.when)
