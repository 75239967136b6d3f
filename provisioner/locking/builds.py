"""What the source packages of a resolution need in order to be built."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from provisioner.catalog.source_builds import SourceBuild
from provisioner.distributions.candidates import Candidate
from provisioner.locking.engines import Engine, NoSolutionError, Resolution
from provisioner.locking.policy import Order
from provisioner.locking.view import View


@dataclass(frozen=True)
class Plan:
    runtime: Resolution
    with_builds: Resolution  # holds `runtime`, at the same versions
    builds: Mapping[str, SourceBuild]

    @property
    def build_only(self) -> list[Candidate]:
        offers = self.with_builds.offers.values()
        return [offer for offer in offers if offer.name not in self.runtime.offers and offer.origin != "provided"]


def resolve_with_builds(engine: Engine, view: View, order: Order, preferred: Mapping[str, str]) -> Plan:
    """Builds run without isolation, so one version of each package must suit them and the run time alike."""
    foreseen = order.foreseen_builds
    both = engine.resolve(view, [*order.lines, *_lines(foreseen)], order.limits, preferred)
    runtime = engine.resolve(view, order.lines, _pinned(both), {}) if _lines(foreseen) else both
    builds = {name: _build_of(view, offer) for name, offer in runtime.offers.items() if offer.is_source}
    if _lines(builds) != _lines(foreseen):
        sources = [f"{name}=={runtime.offers[name].version}" for name in builds]
        lines, kept = [*order.lines, *_lines(builds)], {**preferred, **runtime.versions}
        both = engine.resolve(view, lines, [*order.limits, *sources], kept)
        if not runtime.versions.items() <= both.versions.items():
            runtime = engine.resolve(view, order.lines, _pinned(both), {})
    plan = Plan(runtime, both, {name: build for name, build in builds.items() if name in runtime.offers})
    for offer in both.offers.values():
        if offer.is_source and offer.name not in builds:
            raise NoSolutionError(f"A source build needs `{offer.name}`, which has no wheel itself")
    return plan


def _build_of(view: View, offer: Candidate) -> SourceBuild:
    if declared := view.declaration(offer):
        return declared
    return SourceBuild(package=offer.name, build_requires=view.metadata(offer).build_requires)


def _lines(builds: Mapping[str, SourceBuild]) -> list[str]:
    return sorted({line for build in builds.values() for line in build.build_requires})


def _pinned(resolution: Resolution) -> list[str]:
    return [f"{name}=={version}" for name, version in resolution.versions.items()]
