"""What packages require of each other: by their metadata, and by what the catalog adds."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from provisioner.catalog.known_issues import NeededFile, NeededPart
from provisioner.doctor.context import CheckContext, Need
from provisioner.doctor.findings import RUN_REPAIR, Finding, Install, VersionFault, finding, install_advice
from provisioner.environment.records import SYSTEM_INSTALLERS
from provisioner.environment.snapshot import Package
from provisioner.model.requirement import required_name

_IF_INTENDED = "Nothing, if that is what you want."


def check_requirements(context: CheckContext) -> Iterator[Finding]:
    """Report each requirement of an installed package that is missing, or is installed at a version outside it."""
    twin_versions = {}
    for need in context.needs:
        version = _twin_version(context, need)
        if version:
            twin_versions[need.name] = version
    for need in context.needs:
        have = context.snapshot.installed.get(need.name)
        if have is None:
            yield _missing_requirement(context, need, twin_versions.get(need.name))
        elif not _satisfies(have, need):
            yield _requirement_conflict(context, need, have)


def _requirement_conflict(context: CheckContext, need: Need, have: Package) -> Finding:
    excuse = _excuse(context, need, have)
    return finding(
        "requirement-conflict",
        "warning" if excuse else "error",
        [need.by, have],
        f"{_in_words(need)}, and {have.version} is installed",
        evidence=[str(need.requirement)],
        cause=excuse or "One of them was installed or upgraded without checking the other.",
        fix=_IF_INTENDED if excuse else install_advice(replace(need.requirement, marker=None).written()),
        versions=None if excuse else VersionFault((need.by.name, have.name)),
    )


def _missing_requirement(context: CheckContext, need: Need, twin_version: str | None) -> Finding:
    excuse = _excuse(context, need, None)
    remedies = []
    versions = None
    if excuse:
        fix = _IF_INTENDED
    elif twin_version and not context.lock:
        fix = RUN_REPAIR
        remedies.append(Install(need.name, twin_version))
    else:
        fix = f"Install `{need.name}{need.requirement.specifier}`."
        if not need.requirement.url:
            versions = VersionFault(additions=(replace(need.requirement, marker=None).written(),))
    return finding(
        "missing-requirement",
        "warning" if excuse else "error",
        [need.by, need.name],
        f"{_in_words(need)}, which is not installed",
        *remedies,
        evidence=[str(need.requirement)],
        cause=excuse or "It was uninstalled, or left out with `--no-deps`.",
        fix=fix,
        versions=versions,
    )


def _in_words(need: Need) -> str:
    by = f"{need.by.name}[{need.extra}] {need.by.version}" if need.extra else str(need.by)
    return f"{by} requires {need.name}{need.requirement.specifier}"


def _twin_version(context: CheckContext, need: Need) -> str | None:
    """Return the pinned version of a twin that must be installed before the package that needs it.

    pip would install it on top, so `repair` does it. Any other missing requirement is left to pip: it may have been
    left out on purpose, and may be gigabytes.
    """
    beneath = any(t.winner == need.by.name and need.name in t.losers for t in context.catalog.known_issues.twins)
    pins = [s.version for s in need.requirement.specifier if s.operator in ("==", "===") and "*" not in s.version]
    return pins[0] if beneath and pins else None


def _satisfies(have: Package, need: Need) -> bool:
    """Say whether the installed version meets the requirement.

    A pin such as `==2.9.0+cpu` is met by a wheel that states its label only in its files.
    """
    versions = {have.version, have.full_version}
    try:
        return any(need.requirement.specifier.contains(version, prereleases=True) for version in versions)
    except ValueError:
        return True


def _excuse(context: CheckContext, need: Need, have: Package | None) -> str | None:
    """Return the reason why an unmet requirement is no error, if there is one."""
    installed, known, notes = context.snapshot.installed, context.catalog.known_issues, context.snapshot.notes
    stand_ins = [notes.kept.get(need.name), *(t.winner for t in known.twins if need.name in t.losers)]
    for name in () if have else stand_ins:
        if name in installed and need.name not in context.needed_by(name) and not context.is_front_package(need.name):
            return f"{name} replaces it. Installing {need.name} would overwrite that again."
    if need.name in (*notes.overridden, *overridden_by_lock(context)):
        return "The lock overrides or excludes this requirement."
    recipe = context.recipes.changing(need.by.name, need.by.version, need.name)
    if recipe:
        return f"{recipe.message} ({recipe.source})."
    for entry in known.tolerated:
        if have and entry.package == need.by.name and need.name in entry.needs and entry.beside in installed:
            return f"{entry.reason} ({entry.source})."
    if need.by.installer in SYSTEM_INSTALLERS or context.snapshot.site_of(need.by).kind == "base":
        return "conda, the system or the base interpreter provides this package, and manages its requirements itself."
    if need.extra and have:
        return "Only an extra asks for this, and installers do not keep extras satisfied."
    return None


def overridden_by_lock(context: CheckContext) -> list[str]:
    """Return the packages whose requirements the lock overrides or excludes."""
    lines = (*context.lock.overrides, *context.lock.excludes) if context.lock else ()
    return sorted(set(map(required_name, lines)))


def _missing_part(package: Package, needed: NeededFile | NeededPart, part: str, *evidence: str) -> Finding:
    return finding(
        "missing-part",
        "error",
        [package],
        f"{package} is installed without {part}",
        evidence=evidence,
        cause=f"{needed.reason}.",
        source=needed.source,
        fix=install_advice(needed.install.replace("{version}", package.version)),
    )


def _missing_extensions(context: CheckContext) -> Iterator[Finding]:
    installed = context.snapshot.installed
    for needed in context.catalog.known_issues.needed_parts:
        package = next((installed[name] for name in needed.packages if name in installed), None)
        if package and needed.beside in installed and not any(name in installed for name in needed.one_of):
            yield _missing_part(package, needed, needed.one_of[0])


def check_parts(context: CheckContext) -> Iterator[Finding]:
    """Report each package that is installed without the library that holds its core, or without its extension."""
    yield from _missing_extensions(context)
    for needed in context.catalog.known_issues.needed_files:
        package = context.snapshot.installed.get(needed.package)
        listed_files = package and package.record == "sound" and package.origin != "editable"
        if package and listed_files and context.snapshot.supplied.get(needed.library) is False:
            yield _missing_part(package, needed, "its core", f"no installed package has {needed.library}")


def check_faults(context: CheckContext) -> Iterator[Finding]:
    """Report the catalog's known faults that the installed versions have on this hardware."""
    for fault in context.catalog.known_issues.faults.among(context.setup):
        names = tuple(wanted.name for wanted in fault.releases)
        if fault.name not in context.waivers:
            yield finding(
                "requirement-conflict" if fault.refuses else "stack-warning",
                "error" if fault.refuses else "warning",
                [context.snapshot.installed[name] for name in names],
                fault.headline(context.setup.versions),
                cause=f"{fault.cause}. Package metadata does not show it.",
                fix=f"{fault.remedy}.",
                source=fault.source,
                versions=VersionFault(names) if fault.refuses else None,
            )


def mismatched_builds(context: CheckContext) -> set[str]:
    """Return the packages whose build cannot work with that of the package they follow. No other check judges them."""
    return {found.packages[0] for found in check_builds(context) if found.severity == "error"}


def check_builds(context: CheckContext) -> Iterator[Finding]:
    """Report each package whose build does not match the build of the package that it follows."""
    installed = context.snapshot.installed
    for entry in context.catalog.known_issues.build_labels:
        follower, leader = installed.get(entry.package), installed.get(entry.follows or "")
        if not (follower and leader and follower.build and leader.build):
            continue
        mine, theirs = re.match(entry.family, follower.build), re.match(entry.family, leader.build)
        if mine and theirs and mine[0] != theirs[0]:
            yield finding(
                "build-mismatch",
                "warning" if follower.build in entry.neutral else "error",
                [follower, leader],
                f"{follower} is a {follower.build} build, and {leader} a {leader.build} build",
                evidence=[f"{entry.file} says +{follower.build}"],
                source=entry.source,
                cause="They came from different indexes. Their version numbers do not show it.",
                fix=f"Install the {leader.build} build of {follower.name} from the index that {leader.name} came from.",
                versions=None if follower.build in entry.neutral else VersionFault((follower.name, leader.name)),
            )
