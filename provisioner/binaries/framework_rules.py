"""The rules between a release and the framework that it links, such as torch."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

from provisioner._base.text import listed
from provisioner.binaries import names
from provisioner.binaries.model import FrameworkNeed
from provisioner.binaries.names import NOT_READ
from provisioner.binaries.release import JudgedRelease, Predicate
from provisioner.catalog.binaries import Binaries
from provisioner.catalog.components import Release
from provisioner.catalog.conditions import Condition
from provisioner.catalog.rules import Rule
from provisioner.model.versions import package_version

_MOST_LISTED = 3
# Mangled names that differ between the two C++ ABIs, since they hold a string or a list.
_ABI_DEPENDENT = re.compile(r"Ss|cxx11|St4list")


def framework_rules(release: JudgedRelease) -> Iterator[Rule]:
    """Yield what the release asks of its framework: that it is there, its symbols, and the same run time."""
    need = release.needs.framework
    is_linked = need is not None and need.package in release.catalog.components
    if need and is_linked:
        if need.is_required:
            detail = f"needs {need.package} (`{need.library}`)"
            yield release.rule("libraries", detail, needs=(Condition(variable=need.package),))
        yield from _on_symbols(release, need)
    if release.builds and not release.needs.is_runtime:
        yield from _on_sharing(release, need if is_linked else None)
    if release.needs.is_own_build and release.needs.package in release.catalog.binaries.frameworks:
        yield _on_own_framework(release)


def _on_own_framework(release: JudgedRelease) -> Rule:
    """The other packages are judged by the framework's row, so the file must be for the run time that the row says."""
    needs = release.needs

    def agrees(row: Release) -> bool:
        runtime, version = names.runtime_in_label(release.catalog.binaries, row.build or "") or (None, None)
        if runtime is None:
            return not (row.build == "cpu" and needs.builds)
        builds = (build for build in needs.builds if build.runtime == runtime.name)
        return any(not (build.version and version) or build.version == names.major_of(version) for build in builds)

    found = release.built_for(needs.builds_for(None)) if needs.builds else "has no library for an accelerator"
    detail = f"{found}, unlike the catalog's build of this version. Put its build label into the wheel's version"
    return release.rule("runtime", detail, Predicate(variable=needs.package, test=agrees), verdict="unknown")


def _on_sharing(release: JudgedRelease, need: FrameworkNeed | None) -> Iterator[Rule]:
    builds = release.usable
    runtime = release.catalog.binaries.runtimes[builds[0].runtime]
    borrows = all(build.wanted for build in builds)
    versions = [build.version for build in builds if build.version]
    if not (need and need.picks_variant == "exact"):
        versions = list(dict.fromkeys(map(names.major_of, versions)))
    same: tuple[Condition, ...] = ()
    component = release.catalog.components.get(runtime.component or "")
    if versions and runtime.wheels and component:
        same = (Condition(variable=component.name, ranges=tuple(map(component.range, versions))),)
    if need is None or not need.is_required:
        if same and (borrows or release.needs.extent in ("none", "name")):
            # A second run time can be installed beside the first, so one for all is only the better choice.
            detail = f"{release.built_for(builds)}, so a stack for the same {runtime.title} fits it best"
            wish = partial(release.rule, "shared-runtime", detail, verdict=None)
            yield wish(prefer=same) if release.is_dependency else wish(*same, avoid=True)
        return
    present = (Condition(variable=need.package),)
    if same:
        detail = f"{release.built_for(builds)}, and needs a {need.package} for the same"
        if need.picks_variant:
            detail = (
                f"loads the library for the {runtime.title} of {need.package}, "
                f"and has one only for {release.title(builds)} ({builds[-1].evidence})"
            )
        verdict = "refused" if borrows or need.picks_variant else "warning"
        yield release.rule("shared-runtime", detail, *same, when=present, verdict=verdict, avoid=verdict == "warning")
    if runtime.wheels and (need.accelerated or borrows) and not release.needs.has_cpu_build:
        detail = f"{release.built_for(builds)}, and needs a {runtime.title} build of {need.package}"
        is_same = _built_for(release.catalog.binaries, need.package, runtime.name)
        yield release.rule("shared-runtime", detail, is_same, if_unrecorded="warning")


@lru_cache(maxsize=64)
def _built_for(binaries: Binaries, package: str, runtime: str) -> Predicate:
    """A build of the framework that states no label does not count against the release."""

    def test(framework: Release) -> bool:
        found = names.runtime_in_label(binaries, framework.build or "")
        return found[0].name == runtime if found else framework.build != "cpu"

    return Predicate(variable=package, test=test)


def _on_symbols(release: JudgedRelease, need: FrameworkNeed) -> Iterator[Rule]:
    package = need.package
    if need.unread and need.is_required and not need.is_pinned:
        detail = f"does not pin {package}, and the symbols of `{need.unread[0]}` were not read"
        yield release.rule(NOT_READ, detail, verdict="unknown")
    takes = f"No {package} that the catalog lists defines all that it needs"
    if need.releases:
        takes = f"It fits {package} {span_of(need.releases)}"
    alike: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
    for version, missing in need.missing.items():
        alike[missing.library, missing.symbols[0], missing.is_partial].append(version)
    for (library, symbol, is_partial), versions in alike.items():
        detail = f"needs symbols that {package} {span_of(versions)} does not define (`{library}` needs {symbol})"
        is_fatal = need.is_required and not (need.is_pinned and is_partial)
        differs = Predicate(variable=package, test=partial(_escapes, release, need, frozenset(versions)))
        rule = release.rule("symbols", f"{detail}. {takes}", differs, verdict="refused" if is_fatal else "warning")
        yield replace(rule, if_unrecorded="warning")
    known = {*need.releases, *need.missing}
    if need.is_required and not need.is_pinned and not need.unread and (known or not need.is_stable):
        newest = max(known, key=package_version, default=None)

        def is_covered(framework: Release) -> bool:
            is_newer = newest is not None and package_version(framework.version) > package_version(newest)
            return framework.version in known or (is_newer and need.is_stable and newest in need.releases)

        detail = f"links {package} without pinning it (`{need.library}`), and this {package}'s symbols are not known"
        yield release.rule("symbols", detail, Predicate(variable=package, test=is_covered), verdict="unknown")


def _escapes(release: JudgedRelease, need: FrameworkNeed, lacking: frozenset[str], framework: Release) -> bool:
    """Say whether this build of the framework is none of those that are known to lack the symbols."""
    version = framework.version
    if version not in lacking:
        return True
    mixed_abi = release.catalog.binaries.frameworks[need.package].mixed_abi
    may_differ = framework.labelled and mixed_abi is not None and mixed_abi.contains(version)
    return may_differ and all(map(_ABI_DEPENDENT.search, need.missing[version].symbols))


def span_of(versions: Sequence[str]) -> str:
    """List a few versions, or give the first and the last of many."""
    ordered = sorted(versions, key=package_version)
    return listed(ordered) if len(ordered) <= _MOST_LISTED else f"{ordered[0]} to {ordered[-1]}"
