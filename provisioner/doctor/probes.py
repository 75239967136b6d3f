"""What the probes showed, and what they did not try."""

from __future__ import annotations

import re
from collections.abc import Iterator

from provisioner._base.text import counted, listed
from provisioner.binaries import names
from provisioner.catalog.binaries import matches
from provisioner.doctor.context import CheckContext
from provisioner.doctor.findings import Finding, Severity, finding
from provisioner.doctor.imports import explain_absent_module
from provisioner.environment.snapshot import LateLibrary, ProbeResult

_SKIPPED = "skipped: "
_IMPORT_FAULT = re.compile(r"^(ImportError|ModuleNotFoundError|SyntaxError)\b|cannot open shared object", re.MULTILINE)
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")
_NO_NAME = re.compile(r"cannot import name '(\w+)' from '([\w.]+)'")
_NO_LIBRARY = re.compile(r"([^\s/:]+): cannot open shared object")
_NO_SYMBOL = re.compile(r"undefined symbol: (\w+)")


def check_probes(context: CheckContext) -> Iterator[Finding]:
    """Report each probe that failed, those that passed, and the packages that no probe tried."""
    results = context.snapshot.probes
    if results is None:
        return
    for result in results:
        if result.status != 0:
            yield _failure(context, result)
            continue
        for line in result.output:
            if line.startswith(_SKIPPED) and not result.plain:
                message = f"the {result.name} probe: {line.removeprefix(_SKIPPED)}"
                yield finding("not-checked", "info", result.packages, message, source="--probe")
        for package in dict.fromkeys(library.package for library in result.libraries):
            yield from _late_libraries(context, package, [lib for lib in result.libraries if lib.package == package])
    passed = [result for result in results if result.status == 0]
    if passed:
        shown = [
            f"{r.name}: {line}" for r in passed if not r.plain for line in r.output if not line.startswith(_SKIPPED)
        ]
        message = f"{counted(len(passed), 'probe')} passed: {', '.join(result.name for result in passed)}"
        yield finding("probe-passed", "info", [], message, evidence=shown, source="--probe")
    yield from _not_tried(context, results)


def _not_tried(context: CheckContext, results: tuple[ProbeResult, ...]) -> Iterator[Finding]:
    tried = {name for result in results for name in result.packages}
    rest = sorted(context.snapshot.installed.keys() - tried)
    if rest:
        yield finding(
            "not-checked",
            "info",
            rest,
            f"no probe imported {counted(len(rest), 'package')} by name: {', '.join(rest)}",
            cause="They have no clear module of their own, or are pure Python that only other packages ask for.",
            source="--probe",
        )
    only_imported = [result.name for result in results if result.why == "accelerator" and result.status == 0]
    if only_imported and context.detection.devices:
        yield finding(
            "not-checked",
            "info",
            only_imported,
            f"no kernel was run for {', '.join(only_imported)}",
            cause="The catalog has no probe for them, so they were only imported.",
            source="--probe",
        )


def _failure(context: CheckContext, result: ProbeResult) -> Finding:
    text = "\n".join(result.output)
    known = next((entry for entry in context.catalog.known_issues.error_lines if entry.text in text), None)
    subject = f"importing {result.name}" if result.plain else f"the {result.name} probe"
    evidence = result.output[-5:]
    if known and known.needs_device and not context.detection.devices:
        return finding(
            "not-checked",
            "info",
            result.packages,
            f"{subject} needs the accelerator's driver or SDK, and there is no device here",
            evidence=evidence,
            cause=f"{known.cause}.",
            fix=f"{known.fix}.",
            source=known.source,
        )
    if result.status is None:
        what = "did not end within the time limit"
    elif result.status < 0:
        what = f"was killed by signal {-result.status}"
    else:
        what = f"failed: {result.output[-1] if result.output else f'exit status {result.status}'}"
    cause, fix = (f"{known.cause}.", f"{known.fix}.") if known else _explain(context, result.name, text)
    return finding(
        "probe-failed",
        "error" if known else _severity(context, result, text),
        result.packages,
        f"{subject} {what}",
        evidence=evidence,
        cause=cause,
        fix=fix,
        source=known.source if known else "--probe",
    )


def _severity(context: CheckContext, result: ProbeResult, text: str) -> Severity:
    """Rate a failed probe. An import may fail only because a display, a setting or a device is missing."""
    if not result.plain or (result.status or 0) < 0:
        return "error"
    if result.why == "accelerator" and context.detection.devices and result.status is not None:
        return "error"
    matters = result.why == "accelerator" or (result.why == "asked" and not context.required_by(result.name))
    return "error" if matters and _IMPORT_FAULT.search(text) else "warning"


def _explain(context: CheckContext, package: str, text: str) -> tuple[str, str]:
    """Return the cause and the fix of an error that the catalog does not list."""
    installed = context.snapshot.installed
    missing = _missing_import(text)
    if missing:
        top = missing.partition(".")[0]
        supplier = installed.get(top.lower().replace("_", "-")) if top != missing else None
        if supplier or top == missing:
            return explain_absent_module(package, missing, supplier)
    library = _NO_LIBRARY.search(text)
    if library:
        return f"Nothing on the loader's path supplies {library[1]}.", _how_to_supply(context, library[1])
    return "The catalog does not know this error.", "Fix the other findings first, and then run this again."


def _missing_import(text: str) -> str | None:
    """Return the dotted name that an import error says is not there."""
    module = _NO_MODULE.search(text)
    if module:
        return module[1]
    member = _NO_NAME.search(text)
    return f"{member[2]}.{member[1]}" if member else None


def _how_to_supply(context: CheckContext, library: str) -> str:
    found = names.runtime_library(context.catalog.binaries, library)
    wheel = names.supplier_of(found.runtime, library, None) if found else None
    if found and wheel:
        return (
            f"It is part of {found.runtime.title} {wheel.version}. Install a release that is built for the "
            f"{found.runtime.title} that you have, or install `{wheel.requirement}` and put it on LD_LIBRARY_PATH."
        )
    for system in context.catalog.binaries.system_libraries:
        if matches(library, system.names) and system.deb:
            return f"Install {system.title}. On Debian and Ubuntu that is {listed(list(system.deb), 'and')}."
    return f"Install what supplies {library}, or put its folder on LD_LIBRARY_PATH."


def _late_libraries(context: CheckContext, package: str, libraries: list[LateLibrary]) -> Iterator[Finding]:
    """Report the libraries that a package loads only on use, and that failed to load.

    Of a group of variants, one must load. It is an error if none of the package's accelerated libraries does.
    """
    binaries = context.catalog.binaries
    notes = binaries.packages.get(package)
    needed = [library for library in libraries if not (notes and matches(library.path, notes.optional))]
    working = {names.variant_group(binaries, library.path) for library in needed if library.error == ""}
    rest = [library for library in needed if names.variant_group(binaries, library.path) not in working]
    unclear = {names.variant_group(binaries, library.path) for library in rest if not _is_fault(context, library)}
    faulty = [library for library in rest if names.variant_group(binaries, library.path) not in unclear]
    if faulty:
        error = faulty[0].error or ""
        absent = _NO_LIBRARY.search(error)
        if absent:
            cause = f"Nothing supplies {absent[1]}, so work fails or moves to the CPU when this library is needed."
            fix = _how_to_supply(context, absent[1])
        else:
            cause = "It was built against another version of the framework."
            fix = f"Install the {package} that is built for yours."
        yield finding(
            "probe-failed",
            "warning" if working or unclear else "error",
            [package],
            f"{package} imports, but {faulty[0].path} does not load",
            evidence=[f"{library.path}: {library.error}" for library in faulty],
            cause=cause,
            fix=fix,
            source="--probe",
        )
    untried = [library for library in rest if library not in faulty]
    if untried:
        yield finding(
            "not-checked",
            "info",
            [package],
            f"the probe could not load {counted(len(untried), 'file')} of {package} ahead of use",
            evidence=[f"{library.path}: {library.error or 'no result'}" for library in untried],
            cause="They need the driver, something optional, or the package's own way of loading them.",
            source="--probe",
        )


def _is_fault(context: CheckContext, library: LateLibrary) -> bool:
    """Say whether the loader's error is one that the package's own loading would meet too."""
    binaries = context.catalog.binaries
    symbol = _NO_SYMBOL.search(library.error or "")
    if symbol:
        return any(re.match(framework.symbols, symbol[1]) for framework in binaries.frameworks.values())
    absent = _NO_LIBRARY.search(library.error or "")
    found = absent and names.runtime_library(binaries, absent[1])
    if not absent or not found or found.is_driver:
        return False
    wheel = names.supplier_of(found.runtime, absent[1], None)
    return bool(wheel and not wheel.is_add_on)
