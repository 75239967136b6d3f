"""What each source package of a resolution needs in order to be built.

Each build's requirements are resolved apart from the run time and from other builds. Only a build that compiles
against the accelerator stack is tied to the run-time pins, and only for that stack.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from provisioner._base.errors import OutsideError
from provisioner._base.text import hide_secrets
from provisioner.catalog.source_builds import SourceBuild
from provisioner.distributions.candidates import Candidate
from provisioner.distributions.metadata import Metadata
from provisioner.lockfile.order import requirements_of, with_requirements
from provisioner.locking.build_settings import matching_rules, settings_of
from provisioner.locking.engines import Engine, NoSolutionError
from provisioner.locking.job import Job
from provisioner.locking.policy import ResolverInput
from provisioner.locking.resolution import Resolution
from provisioner.locking.reuse import reuse
from provisioner.locking.view import View
from provisioner.model.requirement import required_name

Ranges = Mapping[str, Mapping[str, str]]  # package: each package that requires it, with the range that it asks for


@dataclass(frozen=True)
class Build:
    """One source build: its settings, the wheels that only it gets, and the run-time packages that it uses."""

    settings: SourceBuild
    own_packages: tuple[Candidate, ...]
    match_runtime: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    """The run-time packages, and a build for each of them that has no wheel."""

    runtime: Resolution
    required_by: Ranges
    builds: Mapping[str, Build]


class _NotAtRunTimeError(Exception):
    """A build needs packages that must be locked for the run time too."""

    def __init__(self, names: Collection[str]) -> None:
        self.names = sorted(names)


def kept_build_pins(job: Job) -> dict[str, dict[str, str]]:
    """Return the pins of each build of the previous lock, without those that the user wants upgraded."""
    return {
        step.packages[0]: {package.name: package.version for package in step.build_packages if job.keeps(package.name)}
        for step in (job.previous.steps if job.previous else ())
    }


def resolve_with_builds(
    engine: Engine,
    view: View,
    resolver_input: ResolverInput,
    preferred: Mapping[str, str],
    build_pins: Mapping[str, Mapping[str, str]] | None = None,
    earlier: Resolution | None = None,
) -> Plan:
    """Resolve the run time, and then each source build. `build_pins` holds the versions that each build prefers.

    If the `earlier` resolution still holds, the engine is not asked for the run time again.
    """
    lines = list(resolver_input.lines)
    while True:
        reused = earlier and reuse(earlier, view, lines, resolver_input.limits, preferred)
        runtime = reused or engine.resolve(view, lines, resolver_input.limits, preferred)
        if _replace_stubs(runtime):
            continue
        required_by = runtime.required_by
        resolver = _BuildResolver(engine, resolver_input, runtime, required_by)
        try:
            builds = {
                name: resolver.build_of(candidate, (build_pins or {}).get(name, {}))
                for name, candidate in runtime.candidates.items()
                if candidate.is_source
            }
        except _NotAtRunTimeError as missing:
            lines += missing.names
        else:
            return Plan(runtime, required_by, builds)


def _replace_stubs(runtime: Resolution) -> bool:
    """Offer the real wheels of packages whose source only downloads one. Returns whether there were any."""
    view, found = runtime.view, False
    for name, candidate in runtime.candidates.items():
        if candidate.origin != "index" or not candidate.is_source or view.declaration(candidate):
            continue
        stated = view.stated(candidate)
        rules = matching_rules(name, stated, view.policy.build_rules)
        for index in filter(None, (rule.stub_for for rule in rules)):
            if stated.traits.index_url.rstrip("/") not in ("", view.policy.vendor_indexes[index].rstrip("/")):
                problem = f"`{name}` {candidate.version} only downloads a wheel from {stated.traits.index_url}"
                raise NoSolutionError(hide_secrets(f"{problem}, which no lock could check. Require that wheel's URL"))
            try:
                view.take_wheels_from(index, name)
            except OutsideError as error:
                error.hint = f"`{name}` is a stub, and its real wheel is there. To use a mirror: --mirror {index}=URL"
                raise
            found = True
    return found


class _BuildResolver:
    def __init__(self, engine: Engine, resolver_input: ResolverInput, runtime: Resolution, required_by: Ranges) -> None:
        self._engine, self._resolver_input, self._runtime, self._view = engine, resolver_input, runtime, runtime.view
        self._required_by = required_by
        self._requirements = requirements_of(runtime.parents)
        self._provided = {name for name, fixed in self._view.policy.fixed.items() if fixed.origin == "provided"}
        stack = {*map(required_name, resolver_input.stack_lines), *self._view.policy.pinned, *self._provided}
        self._stack = stack & runtime.candidates.keys()
        # A build's tools come as wheels, unless they are built for the run time anyway.
        chosen = {name: one for name, one in runtime.candidates.items() if one.is_source or name in self._stack}
        policy = replace(self._view.policy, falls_back_on_source=False, fixed={**self._view.policy.fixed, **chosen})
        self._tools_view = View(self._view.sources, policy)

    def build_of(self, source: Candidate, kept: Mapping[str, str]) -> Build:
        declared = self._view.declaration(source)
        settings = self._settings(source, declared)
        # A declaration need not list the framework among its build requirements: it has always seen the stack.
        tied = self._stack_ties(settings) if declared or settings.match_runtime else set()
        resolution = self._resolve(settings, tied, kept)
        if found := self._ties_in(source, resolution) - tied:
            tied |= found
            resolution = self._resolve(settings, tied, kept)
            tied |= self._ties_in(source, resolution)

        installed = set(with_requirements(tied, self._requirements)) - {source.name}
        shared = {name for name in installed if resolution.candidates.get(name) == self._runtime.candidates[name]}
        own = [candidate for name, candidate in resolution.candidates.items() if name not in shared]
        for candidate in own:
            if candidate.is_source:
                raise NoSolutionError(f"The build of `{source.name}` needs `{candidate.name}`, which has no wheel")
        named = set(map(required_name, settings.build_requires))
        return Build(settings, tuple(own), tuple(sorted(tied | (shared & named))))

    def _settings(self, source: Candidate, declared: SourceBuild | None) -> SourceBuild:
        policy = self._view.policy
        is_users = source.name in policy.from_source
        if declared and is_users and (declared.build_requires or declared.tools or declared.path):
            stated = Metadata() if declared.build_requires else self._view.stated(source)
            return settings_of(source.name, declared, stated, ())  # The user has said how it is built.
        stated = Metadata() if declared and not is_users else self._view.stated(source)
        return settings_of(source.name, declared, stated, policy.build_rules)

    def _stack_ties(self, settings: SourceBuild) -> set[str]:
        if missing := set(settings.match_runtime) - self._runtime.candidates.keys() - set(self._view.policy.excludes):
            raise _NotAtRunTimeError(missing)
        dependents = set(with_requirements([settings.package], self._runtime.parents))
        required = set(with_requirements([settings.package], self._requirements))
        wheels = {name for name in self._stack if not self._runtime.candidates[name].is_source}
        wanted = (wheels - dependents) | (self._stack & required) | set(settings.match_runtime)
        return (wanted & self._runtime.candidates.keys()) - {settings.package}

    def _ties_in(self, source: Candidate, resolution: Resolution) -> set[str]:
        """Return the packages of a build's resolution that only the run time can supply."""
        names = resolution.candidates.keys() - {source.name}
        needed = names & {*self._view.policy.without_dependencies, *self._provided}
        missing = needed - self._runtime.candidates.keys()
        if missing:
            raise _NotAtRunTimeError(missing)
        built = {name for name, candidate in self._runtime.candidates.items() if candidate.is_source}
        return names & (self._stack | built)

    def _resolve(self, settings: SourceBuild, tied: Collection[str], kept: Mapping[str, str]) -> Resolution:
        versions = self._runtime.versions
        pins = [f"{name}=={versions[name]}" for name in sorted(self._with_exact_pins(tied))]
        # The run time's versions come first, since a shared package then needs no second copy.
        visible = with_requirements(tied, self._requirements)
        preferred = {**versions, **kept, **{name: versions[name] for name in visible}}
        try:
            return self._engine.resolve(self._tools_view, settings.build_requires, pins, preferred)
        except NoSolutionError as error:
            raise NoSolutionError(f"The build requirements of `{settings.package}` cannot be met. {error}") from error

    def _with_exact_pins(self, names: Collection[str]) -> set[str]:
        """Add what these packages pin to one version, as a framework does its run-time libraries."""
        pinned_by = {
            name: [dependent for dependent, versions in ranges.items() if "==" in versions]
            for name, ranges in self._required_by.items()
        }
        return set(with_requirements(names, requirements_of(pinned_by)))
