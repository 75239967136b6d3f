"""Every check, in one call."""

from __future__ import annotations

from collections.abc import Iterator

from provisioner.doctor.case import Case
from provisioner.doctor.drift import check_lock
from provisioner.doctor.files import check_files
from provisioner.doctor.findings import SEVERITIES, Finding, finding
from provisioner.doctor.imports import check_imports
from provisioner.doctor.libraries import check_copies, check_symbols
from provisioner.doctor.metadata import check_metadata
from provisioner.doctor.probes import check_probes
from provisioner.doctor.requirements import check_builds, check_parts, check_requirements
from provisioner.doctor.stack import check_stack


def examine(case: Case) -> list[Finding]:
    """Errors first."""
    checks = (
        check_metadata, check_files, check_imports, check_lock, check_stack, check_parts, check_builds,
        check_requirements, check_copies, check_symbols, check_probes, _check_hardware,
        _check_coverage,
    )  # fmt: skip
    findings = dict.fromkeys(found for check in checks for found in check(case))
    return sorted(findings, key=lambda found: SEVERITIES.index(found.severity))


def _check_hardware(case: Case) -> Iterator[Finding]:
    found = case.detection
    if found.problems:
        yield finding(
            "hardware-unreadable", "warning", [], f"the hardware is not known: {found.problems[0]}",
            evidence=found.problems[1:], source="the vendor's tool",
            cause="The vendor's tool failed. That does not mean that there is no accelerator.",
            fix="Mend the driver (a reboot often does after an upgrade), or name the hardware with `--profile`.",
        )  # fmt: skip
    if not (found.profile or case.profile):
        why = "no accelerator is visible here" if not (found.devices or found.problems) else "the hardware is not known"
        yield finding(
            "not-checked", "info", [], f"the driver and the device's architecture were not checked: {why}",
            evidence=found.warnings, fix="Run this where the device is, or give `--profile`.",
            source="the vendor's tool",
        )  # fmt: skip


def _check_coverage(case: Case) -> Iterator[Finding]:
    lacking = {
        "--deep": case.deep and case.snapshot.depth != "deep",
        "--probe": case.probe and case.snapshot.probes is None,
    }
    for option in filter(lacking.get, lacking):
        message = f"the snapshot was taken without `{option}`, so those checks were not made"
        yield finding(
            "not-checked", "info", [], message, fix=f"Run the collector with `{option}`.", source="the snapshot"
        )
