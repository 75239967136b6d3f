"""The verdict on the binaries of a whole lock or environment."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from provisioner.binaries.judgement import judge_release, with_helpers
from provisioner.binaries.links import SymbolGap, gap_between, loose_pairs
from provisioner.binaries.model import Machine, Needs
from provisioner.binaries.supply import MissingLibraries, Preload, Supply, SystemNeed
from provisioner.catalog.components import Release
from provisioner.catalog.model import Catalog
from provisioner.model.reason import Reason
from provisioner.model.versions import split_version, vendor_version


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What the binaries of a set of packages say about one machine."""

    refusals: tuple[Reason, ...]
    unknowns: tuple[Reason, ...]
    warnings: tuple[Reason, ...]
    notes: tuple[Reason, ...]
    not_judged: tuple[str, ...]  # the packages that were not read, and that no rule speaks of
    read_whole: Mapping[str, tuple[str, ...]]  # by package: reading these libraries would settle its unknowns
    accelerated: tuple[str, ...]  # the packages whose verdict depends on the accelerator
    # Other packages or releases can mend these two, so they count in none of the verdicts above.
    missing: tuple[MissingLibraries, ...]
    symbol_gaps: tuple[SymbolGap, ...]
    preloads: tuple[Preload, ...]
    system: tuple[SystemNeed, ...]
    driver: str | None  # the oldest driver that all of them work with

    @property
    def lasting_unknowns(self) -> list[Reason]:
        """The unknowns that reading more of the wheels would not settle."""
        return [reason for reason in self.unknowns if self.read_whole.keys().isdisjoint(reason.packages)]


def audit(
    catalog: Catalog,
    packages: Sequence[Needs],
    machine: Machine,
    *,
    builds: Mapping[str, str] | None = None,
    asked: Collection[str] = (),
    is_installed: bool = False,
    on_system: Collection[str] = (),
) -> Audit:
    """Judge every package, on the machine and beside the others.

    `builds` gives the build label of a framework whose version and files do not state it. A package counts as a
    dependency if another one requires it and it is not in `asked`. `on_system` names libraries that the system has.
    Where the packages are installed already, a library that they only open by name gives a warning.
    """
    packages = with_helpers(catalog, packages, machine, asked)
    frameworks = _frameworks(catalog, packages, builds or {})
    required = {requirement.name for needs in packages for requirement in needs.requirements}.difference(asked)
    # The catalog's own rules judge these, so they need not be read.
    ruled = {n.package for n in packages if n.extent == "none" and catalog.of_package(n.package, machine.vendor)}
    judged = [needs for needs in packages if needs.package not in ruled]
    judgements = {
        needs.package: judge_release(
            catalog,
            needs,
            machine,
            frameworks,
            is_dependency=needs.package in required,
            is_installed=is_installed,
        )
        for needs in judged
    }
    named = {needs.package for needs in packages} - required
    supply = Supply(catalog, packages, machine, frameworks, named=named, on_system=on_system)
    working = [needs for needs in judged if not judgements[needs.package].refusals]
    found = judgements.values()
    needed = [missing for needs in working for missing in supply.needed(needs)]
    opened = [missing for needs in working for missing in supply.opened(needs)]
    gaps = filter(None, (gap_between(*pair) for pair in loose_pairs(packages)))
    return Audit(
        refusals=tuple(reason for judgement in found for reason in judgement.refusals),
        unknowns=tuple(reason for judgement in found for reason in judgement.unknowns),
        warnings=(
            *(reason for judgement in found for reason in judgement.warnings),
            *(missing.reason for missing in opened if is_installed),
        ),
        notes=tuple(reason for judgement in found for reason in judgement.notes),
        not_judged=tuple(needs.package for needs in judged if needs.extent == "none"),
        read_whole={name: judgement.read_whole for name, judgement in judgements.items() if judgement.read_whole},
        accelerated=tuple(sorted(needs.package for needs in judged if _is_accelerated(needs, named))),
        missing=tuple(needed if is_installed else needed + opened),
        symbol_gaps=tuple(gap for gap in gaps if gap.reason.rule not in machine.waivers),
        preloads=tuple(preload for needs in sorted(working, key=str) for preload in supply.preloads(needs)),
        system=tuple(need for needs in working for need in supply.from_system(needs)),
        driver=max((judgement.driver for judgement in found if judgement.driver), key=vendor_version, default=None),
    )


def _is_accelerated(needs: Needs, named: Collection[str]) -> bool:
    """Say whether another chip may get another verdict. A dependency without GPU code runs wherever its users do."""
    return not needs.is_runtime and any(build.code or needs.package in named for build in needs.builds)


def _frameworks(catalog: Catalog, packages: Sequence[Needs], builds: Mapping[str, str]) -> dict[str, Release]:
    found = {}
    for needs in packages:
        if needs.package in catalog.binaries.frameworks:
            version, label = split_version(needs.version)
            build = builds.get(needs.package) or next(iter(needs.labels), None)
            found[needs.package] = Release(version=version, build=build, labelled=bool(label))
    return found
