"""Cutting a wheel's facts down to what judging it offline needs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from provisioner.catalog.tracking import Tracking, matches
from provisioner.model.requirement import parse_dependency
from provisioner.native.facts import LibraryFacts, WheelFacts

_NUMBERED_VERSION = re.compile(r"(GLIBC|GLIBCXX|CXXABI|GCC)_(\d{1,9}(?:\.\d{1,9})*)")


def kept_requirements(lines: Iterable[str], tracking: Tracking) -> tuple[str, ...]:
    """Return the lines of Requires-Dist that name a package which the catalog follows."""
    parsed = {line: requirement.name for line in lines if (requirement := parse_dependency(line))}
    return tuple(
        line for line, name in parsed.items() if name in tracking.packages or matches(name, tracking.requirements)
    )


def concerns_accelerator(library: LibraryFacts, tracking: Tracking) -> bool:
    """Say whether a library has to do with the accelerator, or was not read far enough to rule that out."""
    if library.gpu_code or library.static_runtimes or library.symbols_end:
        return True
    return any(matches(name, tracking.libraries) for name in (library.name, *library.needed, *library.mentioned))


def reduced(facts: WheelFacts, tracking: Tracking, keeps_symbol: Callable[[str], bool]) -> WheelFacts:
    """Keep the libraries that concern the accelerator, and those of the wheel that they need."""
    kept = {library.path: library for library in facts.libraries if concerns_accelerator(library, tracking)}
    waiting = list(kept.values())
    while waiting:
        needed = waiting.pop().needed
        for library in facts.libraries:
            if library.path not in kept and (library.name in needed or library.path.rpartition("/")[2] in needed):
                kept[library.path] = library
                waiting.append(library)
    libraries = tuple(
        replace(
            library,
            version_needs={file: _newest_of_each_kind(names) for file, names in library.version_needs.items()},
            undefined={symbol: file for symbol, file in library.undefined.items() if not file and keeps_symbol(symbol)},
            defined=None,
            mentioned=tuple(name for name in library.mentioned if matches(name, tracking.libraries)),
        )
        for _, library in sorted(kept.items())
    )
    return WheelFacts(tuple(sorted(kept)), libraries, facts.labels)


def _newest_of_each_kind(versions: tuple[str, ...]) -> tuple[str, ...]:
    """A system library that defines GLIBC_2.28 defines all the older versions too."""
    newest: dict[str, tuple[tuple[int, ...], str]] = {}
    for version in versions:
        match = _NUMBERED_VERSION.fullmatch(version)
        kind, number = (match[1], tuple(map(int, match[2].split(".")))) if match else (version, ())
        newest[kind] = max((number, version), newest.get(kind, ((), "")))
    return tuple(sorted(version for _, version in newest.values()))
