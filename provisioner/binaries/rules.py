"""A package's needs as rules, of the same kind as the catalog's.

The solver adds the release to each rule's `when`, and `judgement` tests the rules directly. So both agree.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from provisioner._base.text import listed
from provisioner.binaries import chips, names
from provisioner.binaries.model import Build, FrameworkNeed, Machine, Needs
from provisioner.catalog.components import UNRECORDED, Release
from provisioner.catalog.conditions import Condition
from provisioner.catalog.model import DRIVER, Catalog
from provisioner.catalog.rules import Rule
from provisioner.model.requirement import requirement_on
from provisioner.model.versions import package_version, vendor_version, version_range

NOT_READ = "not-read"
_MOST_LISTED = 3
# A rule's id is the package's name and one of these.
KINDS = (
    "hardware",
    "runtime",
    "gpu-code",
    "ptx",
    "glibc",
    "libstdcxx",
    "shared-runtime",
    "symbols",
    "libraries",
    NOT_READ,
)
# Mangled names that differ between the two C++ ABIs, since they hold a string or a list.
_ABI_DEPENDENT = re.compile(r"Ss|cxx11|St4list")


@dataclass(frozen=True, kw_only=True, eq=False)
class Predicate(Condition):
    """A condition that no list of versions can state."""

    test: Callable[[Release], bool]

    def __post_init__(self) -> None:
        self.__dict__["is_presence"] = False

    def holds(self, value: Release) -> bool | None:
        """Return None if the value's version is not known."""
        return None if value.version == UNRECORDED else self.test(value)


def rule_id(package: str, kind: str) -> str:
    """Return the id under which a rule about a package's binaries is shown and waived."""
    return f"{package}-{kind}"


def is_rule_id(text: str) -> bool:
    """Say whether this could be the id of a rule about some package's binaries."""
    return any(text.endswith(f"-{kind}") for kind in KINDS)


def rules_of(catalog: Catalog, needs: Needs, machine: Machine, *, is_dependency: bool = False) -> list[Rule]:
    """Return what must hold for this release to work. A mere dependency is allowed to be for other chips."""
    writer = _Writer(catalog, needs, machine, is_dependency)
    return [*writer.on_system(), *writer.on_accelerator(), *writer.on_framework()]


def runtime_limits(catalog: Catalog, build: Build, variable: str) -> list[tuple[Rule, Condition]]:
    """Find the catalog's rules on the driver or the chip that hold for the build's run time, wherever it is used."""
    component = catalog.binaries.runtimes[build.runtime].component
    if build.version is None or component is None:
        return []
    version = Release(version=build.version)
    return [
        (rule, condition)
        for rule in catalog.rules_on_one_component.get(component, ())
        if rule.verdict == "refused" and rule.when[0].holds(version)
        for condition in rule.require
        if condition.variable == variable
    ]


def not_read_rule(catalog: Catalog, needs: Needs) -> Rule:
    """Return the rule that makes the verdict unknown for an accelerator package that was not read."""
    titles = listed([catalog.binaries.runtimes[build.runtime].title for build in needs.builds]) or "the accelerator"
    detail = f"uses {titles}, and the catalog has no facts of its wheel. `lock` and `check --online` read them"
    return _rule(needs, NOT_READ, detail, verdict="unknown")


def _rule(needs: Needs, kind: str, detail: str, /, *require: Condition, **fields: Any) -> Rule:
    is_read = needs.extent in ("start", "whole")
    return Rule(
        id=rule_id(needs.package, kind),
        message=f"{needs} {detail}. Its other releases do not fit either",
        detail=f"{needs} {detail}",
        source=f"the {'binaries' if is_read else 'name'} of {needs}",
        known="read-in-wheel" if is_read else "derived",
        require=require,
        from_wheel=True,
        **fields,
    )


def _at_least(variable: str, version: str) -> Condition:
    return Condition(variable=variable, ranges=(version_range(f">={version}", pep440=False),))


class _Writer:
    """Writes the rules of one release."""

    def __init__(self, catalog: Catalog, needs: Needs, machine: Machine, is_dependency: bool) -> None:
        self._catalog, self._needs, self._machine, self._is_dependency = catalog, needs, machine, is_dependency
        self._capabilities = [chip.capability for chip in machine.chips if chip.capability]
        self._builds = needs.builds_for(machine.vendor)
        fitting = [build for build in self._builds if all(self._runs_on(build, c) for c in self._capabilities)]
        self._rule = partial(_rule, needs)
        self._usable = fitting or list(self._builds)

    def _title(self, builds: Sequence[Build]) -> str:
        title = self._catalog.binaries.runtimes[builds[0].runtime].title
        return f"{title} {listed([build.version for build in builds if build.version])}".strip()

    def _built_for(self, builds: Sequence[Build]) -> str:
        return f"is built for {self._title(builds)} ({builds[0].evidence})"

    def on_system(self) -> Iterator[Rule]:
        if use := self._needs.glibc:
            floor = ".".join(use.name.split(".")[:2])
            yield self._rule("glibc", f"needs glibc {floor} (`{use.library}`)", _at_least("glibc", floor))
        use = self._needs.libstdcxx
        table = self._catalog.binaries.libstdcxx
        enough = [glibc for glibc in table if use and vendor_version(table[glibc]) >= vendor_version(use.name)]
        if use and enough:
            floor = min(enough, key=vendor_version)
            detail = (
                f"needs a libstdc++ with GLIBCXX_{use.name} (`{use.library}`). "
                f"Systems with a glibc older than {floor} usually lack that"
            )
            if self._machine.glibc:
                yield self._rule("libstdcxx", detail, _at_least("glibc", floor), verdict="warning")

    def on_accelerator(self) -> Iterator[Rule]:
        needs = self._needs
        if needs.suspects:
            detail = f"may use the accelerator, and `{needs.suspects[0]}` was read only in part"
            yield self._rule(NOT_READ, detail, verdict="unknown")
        if needs.builds:
            yield from self._on_vendor()
        if not self._builds:
            return
        if needs.extent == "none":
            yield not_read_rule(self._catalog, needs)
        first = self._usable[0]
        is_versioned = self._catalog.binaries.runtimes[first.runtime].wheels
        if is_versioned and first.version is None and first.unread:
            detail = f"{self._built_for([first])}, and the start of `{first.unread[0]}` does not show which version"
            yield self._rule(NOT_READ, detail, verdict="unknown")
        yield from self._on_runtime()
        yield from self._on_code()
        yield from self._on_named_targets()
        for build in needs.side_builds:
            for rule, condition in runtime_limits(self._catalog, build, DRIVER):
                detail = f"has a part for {self._title([build])} ({build.evidence}). {rule.message}"
                yield self._rule("runtime", detail, condition, verdict="warning")

    def _on_vendor(self) -> Iterator[Rule]:
        needs = self._needs
        if needs.has_cpu_build or needs.is_runtime:
            return
        first = needs.builds_for(None)
        vendor = Condition(variable="vendor", patterns=needs.vendors)
        is_accelerated = needs.framework and needs.framework.accelerated
        fails_to_load = is_accelerated or all(build.wanted or build.needs_driver for build in needs.builds)
        if fails_to_load or needs.extent in ("none", "name"):
            yield self._rule("hardware", f"{self._built_for(first)}, which this hardware cannot use", vendor)
        elif self._machine.vendor and not self._is_dependency:
            detail = f"{self._built_for(first)}, so it cannot use this accelerator"
            yield self._rule("hardware", detail, vendor, verdict="warning")

    def _runs_on(self, build: Build, capability: str) -> bool:
        return self._runtime_runs_on(build, capability) and (
            bool(build.unread) or chips.has_code_for(build, capability)
        )

    def _runtime_runs_on(self, build: Build, capability: str) -> bool:
        limits = runtime_limits(self._catalog, build, "capability")
        return all(condition.holds(Release(version=capability)) for _, condition in limits)

    def _on_runtime(self) -> Iterator[Rule]:
        """The builds are in order of version, so the first asks the least of the driver and takes the oldest chips."""
        oldest = self._usable[0]
        runtime = self._catalog.binaries.runtimes[oldest.runtime]
        for variable, builds in ((DRIVER, self._usable), ("capability", self._builds)):
            for cause, condition in runtime_limits(self._catalog, builds[0], variable):
                detail = f"{self._built_for(builds)}{self._sibling(builds[0])}. {cause.message}"
                yield self._rule(
                    "runtime", detail, condition, about_wheels=self._needs.is_runtime, waived_with=cause.id
                )
        if runtime.component is None or runtime.component not in self._catalog.components:
            return
        listed_versions = {names.major_of(row.version) for row in self._catalog.releases[runtime.component]}
        if oldest.version and names.major_of(oldest.version) not in listed_versions:
            detail = f"{self._built_for([oldest])}, which the catalog does not list"
            yield self._rule("runtime", detail, verdict="unknown")
        if oldest.wanted and not runtime.wheels:
            yield self._rule("libraries", self._built_for([oldest]), needs=(Condition(variable=runtime.component),))

    def _sibling(self, build: Build) -> str:
        """Name the same product for an older run time. The user may have only asked for something that needs it."""
        binaries = self._catalog.binaries
        for other in names.siblings_of(binaries, requirement_on(self._needs.package)):
            runtime, version = names.runtime_in_name(binaries, other.name) or (None, None)
            if runtime and version and vendor_version(version) < vendor_version(names.major_of(build.version or "0")):
                return f", and {other.name} is the package for {runtime.title} {version}"
        return ""

    def _on_code(self) -> Iterator[Rule]:
        builds = [build for build in self._usable if all(self._runtime_runs_on(build, c) for c in self._capabilities)]
        if not self._capabilities or not builds:
            return
        newest = builds[-1]
        if unread := unread_for(builds, self._capabilities):
            yield self._rule(
                NOT_READ, f"may lack code for this chip: `{unread[0]}` was read in part", verdict="unknown"
            )
        if not newest.code:
            return
        main = chips.main_libraries(newest)[0]
        if not any(build.unread for build in builds):
            loads = Predicate(
                variable="capability", test=lambda chip: any(chips.has_code_for(b, chip.version) for b in self._builds)
            )
            targets = chips.targets_text(chips.containers_of(newest))
            detail = f"has no code for this chip: `{main}` and its other libraries are built for {targets}"
            if len(newest.code) == 1:
                detail = f"has no code for this chip: `{main}` is built for {targets}"
            is_fast_path = self._is_dependency and chips.is_for_single_chips(newest)
            yield self._rule("gpu-code", detail, loads, verdict="note" if is_fast_path else "refused")
        for capability in self._capabilities:
            yield from self._on_parts(builds, capability)

    def _on_named_targets(self) -> Iterator[Rule]:
        """Judge chips that have a target and no compute capability. Their code loads by name, or not at all."""
        targets = [chip.gpu_target for chip in self._machine.chips if chip.gpu_target and not chip.capability]
        containers = chips.named_containers(self._builds)
        missing = [target for target in targets if not chips.has_target(containers, target)]
        unread = [path for build in self._builds for path in build.unread]
        if missing and unread:
            detail = f"may lack code for this chip: `{unread[0]}` was read in part"
            yield self._rule(NOT_READ, detail, verdict="unknown")
        elif missing and containers:
            library = next(path for build in self._builds for path in build.code)
            detail = f"has no code for {missing[0]}: `{library}` and any others are built for "
            yield self._rule("gpu-code", detail + chips.targets_text(containers))

    def _on_parts(self, builds: Sequence[Build], capability: str) -> Iterator[Rule]:
        """Judge each library of the build that asks the least of the driver."""
        loadable = [(chips.isas_needed(chips.containers_of(build), capability), build) for build in builds]
        loadable = [(isas, build) for isas, build in loadable if isas]
        if not loadable:
            return
        isas, build = min(loadable, key=lambda pair: min(pair[0]))
        runtime = self._catalog.binaries.runtimes[build.runtime]
        by_library = {path: chips.isas_needed(code, capability) for path, code in build.code.items()}
        main = chips.main_libraries(build)
        if not build.unread and not any(by_library[path] for path in main) and not chips.is_for_single_chips(build):
            targets = chips.targets_text(build.code[main[0]])
            detail = f"has only part of its code for capability {capability}: `{main[0]}` is built for {targets}"
            yield self._rule("gpu-code", detail, verdict="warning")
        floor = chips.first_driver(runtime, min(isas))
        if floor:
            path = next(path for path, own in by_library.items() if min(isas) in own)
            detail = f"has only PTX {_dotted(min(isas))} for this chip (`{path}`), which needs driver {floor} or later"
            kind, verdict = (NOT_READ, "unknown") if build.unread else ("ptx", "refused")
            yield self._rule(kind, detail, _at_least(DRIVER, floor), verdict=verdict)
        highest = chips.first_driver(runtime, max(isas))
        if highest and highest != floor:
            paths = listed([f"`{path}`" for path, own in by_library.items() if max(isas) in own][:3], "and")
            detail = (
                f"has only PTX {_dotted(max(isas))} for this chip in {paths}. "
                f"Those kernels need driver {highest} or later, and the rest do not"
            )
            if self._machine.driver:
                yield self._rule("ptx", detail, _at_least(DRIVER, highest), verdict="warning")
            elif self._is_above_runtime(build, highest):
                yield self._rule("ptx", detail, verdict="warning")

    def _is_above_runtime(self, build: Build, driver: str) -> bool:
        before = Release(version=str(int(names.major_of(driver)) - 1))
        return all(condition.holds(before) for _, condition in runtime_limits(self._catalog, build, DRIVER))

    def on_framework(self) -> Iterator[Rule]:
        need = self._needs.framework
        is_linked = need is not None and need.package in self._catalog.components
        if need and is_linked:
            if need.is_required:
                detail = f"needs {need.package} (`{need.library}`)"
                yield self._rule("libraries", detail, needs=(Condition(variable=need.package),))
            yield from self._on_symbols(need)
        if self._builds and not self._needs.is_runtime:
            yield from self._on_sharing(need if is_linked else None)

    def _on_sharing(self, need: FrameworkNeed | None) -> Iterator[Rule]:
        builds = self._usable
        runtime = self._catalog.binaries.runtimes[builds[0].runtime]
        borrows = all(build.wanted for build in builds)
        versions = [build.version for build in builds if build.version]
        if not (need and need.picks_variant == "exact"):
            versions = list(dict.fromkeys(map(names.major_of, versions)))
        same: tuple[Condition, ...] = ()
        component = self._catalog.components.get(runtime.component or "")
        if versions and runtime.wheels and component:
            same = (Condition(variable=component.name, ranges=tuple(map(component.range, versions))),)
        if need is None or not need.is_required:
            if same and (borrows or self._needs.extent in ("none", "name")):
                # A second run time can be installed beside the first, so one for all is only the better choice.
                detail = f"{self._built_for(builds)}, so a stack for the same {runtime.title} suits it best"
                wish = partial(self._rule, "shared-runtime", detail, verdict=None)
                yield wish(prefer=same) if self._is_dependency else wish(*same, avoid=True)
            return
        present = (Condition(variable=need.package),)
        if same:
            detail = f"{self._built_for(builds)}, and needs a {need.package} for the same"
            if need.picks_variant:
                detail = (
                    f"loads the library for the {runtime.title} of {need.package}, "
                    f"and has one only for {self._title(builds)} ({builds[-1].evidence})"
                )
            verdict = "refused" if borrows or need.picks_variant else "warning"
            yield self._rule("shared-runtime", detail, *same, when=present, verdict=verdict, avoid=verdict == "warning")
        if runtime.wheels and (need.accelerated or borrows) and not self._needs.has_cpu_build:
            detail = f"{self._built_for(builds)}, and needs a {runtime.title} build of {need.package}"
            is_same = Predicate(variable=need.package, test=lambda release: self._is_for(runtime.name, release))
            yield self._rule("shared-runtime", detail, is_same, if_unrecorded="warning")

    def _is_for(self, runtime: str, release: Release) -> bool:
        """A build that states no label is not held against the package."""
        found = names.runtime_in_label(self._catalog.binaries, release.build or "")
        return found[0].name == runtime if found else release.build != "cpu"

    def _on_symbols(self, need: FrameworkNeed) -> Iterator[Rule]:
        package = need.package
        if need.unread and need.is_required and not need.is_pinned:
            detail = f"does not pin {package}, and the symbols of `{need.unread[0]}` were not read"
            yield self._rule(NOT_READ, detail, verdict="unknown")
        takes = f"No {package} that the catalog lists defines all that it needs"
        if need.releases:
            takes = f"It fits {package} {span_of(need.releases)}"
        alike: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
        for version, missing in need.missing.items():
            alike[missing.library, missing.symbols[0], missing.is_partial].append(version)
        for (library, symbol, is_partial), versions in alike.items():
            detail = f"needs symbols that {package} {span_of(versions)} does not define (`{library}` needs {symbol})"
            is_fatal = need.is_required and not (need.is_pinned and is_partial)
            differs = Predicate(variable=package, test=partial(self._escapes, need, frozenset(versions)))
            rule = self._rule("symbols", f"{detail}. {takes}", differs, verdict="refused" if is_fatal else "warning")
            yield replace(rule, if_unrecorded="warning")
        known = {*need.releases, *need.missing}
        if need.is_required and not need.is_pinned and not need.unread and (known or not need.is_stable):
            newest = max(known, key=package_version, default=None)

            def is_covered(release: Release) -> bool:
                is_newer = newest is not None and package_version(release.version) > package_version(newest)
                return release.version in known or (is_newer and need.is_stable and newest in need.releases)

            detail = (
                f"links {package} without pinning it (`{need.library}`), and this {package}'s symbols are not known"
            )
            yield self._rule("symbols", detail, Predicate(variable=package, test=is_covered), verdict="unknown")

    def _escapes(self, need: FrameworkNeed, lacking: frozenset[str], release: Release) -> bool:
        """Say whether this build of the framework is none of those that are known to lack the symbols."""
        version = release.version
        if version not in lacking:
            return True
        mixed_abi = self._catalog.binaries.frameworks[need.package].mixed_abi
        may_differ = release.labelled and mixed_abi is not None and mixed_abi.contains(version)
        return may_differ and all(map(_ABI_DEPENDENT.search, need.missing[version].symbols))


def unread_for(builds: Sequence[Build], capabilities: Sequence[str]) -> tuple[str, ...]:
    """Return the libraries that must be read whole, since no code for some chip has been seen yet."""
    containers = [container for build in builds for container in chips.containers_of(build)]
    if all(chips.isas_needed(containers, capability) for capability in capabilities):
        return ()
    return tuple(dict.fromkeys(path for build in reversed(builds) for path in build.unread))


def span_of(versions: Sequence[str]) -> str:
    """List a few versions, or give the first and the last of many."""
    ordered = sorted(versions, key=package_version)
    return listed(ordered) if len(ordered) <= _MOST_LISTED else f"{ordered[0]} to {ordered[-1]}"


def _dotted(isa: chips.Isa) -> str:
    return f"{isa[0]}.{isa[1]}"
