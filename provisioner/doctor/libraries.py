"""Native libraries: a system copy that loads first, and symbols that are not there."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from provisioner._base.text import counted, listed
from provisioner.catalog.known_issues import LibraryRule
from provisioner.doctor.case import Case
from provisioner.doctor.findings import Finding, finding
from provisioner.environment.snapshot import OtherCopy, Unresolved

_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")


def check_copies(case: Case) -> Iterator[Finding]:
    groups: dict[tuple[str, int, str, LibraryRule | None], list[OtherCopy]] = {}
    for copy in case.snapshot.copies:
        folder, name = posixpath.split(copy.path)
        rules = (rule for rule in case.catalog.known_issues.libraries if any(fnmatchcase(name, n) for n in rule.names))
        rule = next(rules, None)
        if copy.variable in _LOADER_VARIABLES or (rule and case.snapshot.installed.keys() & rule.searched_by):
            groups.setdefault((copy.variable, copy.package, folder, rule), []).append(copy)
    for (variable, number, folder, rule), copies in groups.items():
        package, own = case.snapshot.packages[number], posixpath.dirname(copies[0].own)
        usual = "The loader reads this variable before it looks in a wheel, unless the library that asks has an RPATH"
        specific = rule if rule and (rule.split or variable not in _LOADER_VARIABLES) else None
        yield finding(
            "library-shadowed", "error" if rule and rule.split else "warning", [package],
            f"{variable} leads to another {posixpath.basename(copies[0].path)} than that of {package}",
            evidence=[f"{copy.path} differs from {copy.own}" for copy in copies],
            cause=f"{specific.reason if specific else usual}.", source=specific.source if specific else "ld.so(8)",
            fix=f"Take {folder} out of {variable}. No reinstall helps." if variable in _LOADER_VARIABLES
            else f"Unset {variable}, or point it at {posixpath.dirname(own)}. No reinstall helps.",
        )  # fmt: skip


def check_symbols(case: Case) -> Iterator[Finding]:
    snapshot = case.snapshot
    by_package: dict[int, list[Unresolved]] = {}
    for library in snapshot.unresolved:
        if not case.harmless(
            library.path.removeprefix(snapshot.site_of(snapshot.packages[library.package]).path + "/")
        ):
            by_package.setdefault(library.package, []).append(library)
    for number, libraries in by_package.items():
        package = snapshot.packages[number]
        suppliers = [snapshot.packages[n] for n in sorted({n for library in libraries for n in library.suppliers})]
        site = snapshot.site_of(package).path + "/"
        # A package that picks among builds at run time has a way of its own to do without them.
        optional = all(library.variants > 1 for library in libraries)
        evidence = [
            f"{library.path.removeprefix(site)} lacks {counted(library.count, 'symbol')}: {', '.join(library.symbols)}"
            for library in libraries
        ]
        explained = next((e for e in case.catalog.known_issues.error_lines if _names_a_symbol(e.text, libraries)), None)
        names = listed([str(supplier) for supplier in suppliers], "and")
        cause = f"It was built against another version or build of {names}."
        cause += " It has several builds and none fits; it may do without, or compile one." if optional else ""
        yield finding(
            "missing-symbols", "warning" if optional else "error", [package, *suppliers],
            f"{package} needs {counted(max(library.count for library in libraries), 'symbol')} not defined by {names}",
            evidence=evidence,
            cause=f"{explained.cause}." if explained else cause,
            fix=f"{explained.fix}." if explained else
            f"Install the release of {package.name} that is made for {names}, or rebuild it. Reinstalling cannot help.",
            source=explained.source if explained else "the libraries' symbol tables",
        )  # fmt: skip


def _names_a_symbol(text: str, libraries: list[Unresolved]) -> bool:
    return any(text.endswith(f" {symbol}") for library in libraries for symbol in library.symbols)
