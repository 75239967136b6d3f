"""What the source packages of a resolution need in order to be built."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from provisioner.catalog.source_builds import SourceBuild
from provisioner.locking.engines import Engine, NoSolutionError, Resolution
from provisioner.locking.offers import Offer
from provisioner.locking.policy import Order
from provisioner.locking.view import View


@dataclass(frozen=True)
class Plan:
    runtime: Resolution
    with_builds: Resolution  # holds `runtime`, at the same versions
    builds: Mapping[str, SourceBuild]

    @property
    def build_only(self) -> list[Offer]:
        offers = self.with_builds.offers.values()
        return [offer for offer in offers if offer.name not in self.runtime.offers and offer.origin != "provided"]


def plan_builds(engine: Engine, order: Order, runtime: Resolution, preferred: Mapping[str, str]) -> Plan:
    """Builds run without isolation, so one version of each package must suit them and the run time alike."""
    view = runtime.view
    builds = {name: _build_of(view, offer) for name, offer in runtime.offers.items() if offer.is_source}
    lines = [line for build in builds.values() for line in build.build_requires]
    if not lines:
        return Plan(runtime, runtime, builds)
    sources = [f"{name}=={runtime.offers[name].version}" for name in builds]
    both = engine.resolve(view, [*order.lines, *lines], [*order.limits, *sources], {**preferred, **runtime.versions})
    if not runtime.versions.items() <= both.versions.items():
        agreed = [f"{name}=={version}" for name, version in both.versions.items()]
        runtime = engine.resolve(view, order.lines, agreed, {})
    plan = Plan(runtime, both, {name: build for name, build in builds.items() if name in runtime.offers})
    for offer in both.offers.values():
        if offer.is_source and offer.name not in builds:
            raise NoSolutionError(f"A source build needs `{offer.name}`, which has no wheel itself")
    return plan


def _build_of(view: View, offer: Offer) -> SourceBuild:
    if declared := view.declaration(offer):
        return declared
    return SourceBuild(package=offer.name, build_requires=view.metadata(offer).build_requires)
