"""What the probes showed."""

from __future__ import annotations

from collections.abc import Iterator

from provisioner._base.text import counted
from provisioner.doctor.case import Case
from provisioner.doctor.findings import Finding, Severity, finding
from provisioner.environment.snapshot import ProbeResult

_SKIPPED = "skipped: "


def check_probes(case: Case) -> Iterator[Finding]:
    results = case.snapshot.probes or ()
    for result in results:
        if result.status != 0:
            yield _failure(case, result)
            continue
        for line in result.output:
            if line.startswith(_SKIPPED):
                message = f"the {result.name} probe: {line.removeprefix(_SKIPPED)}"
                yield finding("not-checked", "info", result.packages, message, source="--probe")
    if passed := [result for result in results if result.status == 0]:
        shown = [
            f"{r.name}: {line}" for r in passed if not r.plain for line in r.output if not line.startswith(_SKIPPED)
        ]
        message = f"{counted(len(passed), 'probe')} passed: {', '.join(result.name for result in passed)}"
        yield finding("probe-passed", "info", [], message, evidence=shown, source="--probe")


def _failure(case: Case, result: ProbeResult) -> Finding:
    text = "\n".join(result.output)
    known = next((entry for entry in case.catalog.known_issues.error_lines if entry.text in text), None)
    subject = f"importing {result.name}" if result.plain else f"the {result.name} probe"
    if result.status is None:
        what = "did not end within the time limit"
    elif result.status < 0:
        what = f"was killed by signal {-result.status}"
    else:
        what = f"failed: {result.output[-1] if result.output else f'exit status {result.status}'}"
    if known and known.needs_device and not case.detection.devices:
        message = f"{subject} needs the accelerator's driver or SDK, and there is no device here"
        return finding(
            "not-checked", "info", result.packages, message, evidence=result.output[-5:], cause=f"{known.cause}.",
            fix=f"{known.fix}.", source=known.source,
        )  # fmt: skip
    # A bare import of an unknown package may fail for want of something optional.
    severity: Severity = "warning" if result.plain and not known and (result.status or 0) >= 0 else "error"
    return finding(
        "probe-failed", severity, result.packages, f"{subject} {what}", evidence=result.output[-5:],
        cause=f"{known.cause}." if known else "The catalog does not know this error.",
        fix=f"{known.fix}." if known else "Mend the other findings first; `provisioner doctor --deep` may show more.",
        source=known.source if known else "--probe",
    )  # fmt: skip
