"""Findings and planned changes, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from provisioner._base.text import counted
from provisioner.cli.output import show, tell

if TYPE_CHECKING:
    from provisioner.doctor.findings import Finding
    from provisioner.repair.changes import Action, Changes

_COLOURS = {"error": "red", "warning": "yellow", "info": None}


def finding_json(found: Finding) -> dict[str, Any]:
    """Return the JSON keys of a finding."""
    return {
        "code": found.code,
        "severity": found.severity,
        "packages": found.packages,
        "message": found.message,
        "cause": found.cause,
        "fix": found.fix,
        "source": found.source,
        "evidence": found.evidence,
    }


def show_findings(findings: Iterable[Finding]) -> None:
    """Print each finding, with its details below it."""
    for found in findings:
        show(_one_line(f"{found.severity} [{found.code}]: {found.message}"), colour=_COLOURS[found.severity])
        for line in _details(found):
            show(_one_line(f"    {line}"))


def _details(found: Finding) -> list[str]:
    evidence = [line for line in found.evidence if line]
    if found.severity == "info":
        return evidence if found.code == "probe-passed" else []
    fixes = [("fix", way) for way in found.fix.split("\n")]
    labelled = [("cause", found.cause), *fixes, ("source", found.source)]
    return evidence + [f"{label}: {text}" for label, text in labelled if text]


def _one_line(text: str) -> str:
    """A file name may hold a line break."""
    return text.replace("\n", "\\n")


def changes_json(changes: Changes) -> dict[str, Any]:
    """Return the JSON keys of a repair or a sync."""
    return {
        "applied": changes.applied,
        "actions": [_action_json(action) for action in changes.actions],
        "download_bytes": changes.download_bytes,
        "blocked": list(map(finding_json, changes.blocked)),
        "remaining": list(map(finding_json, changes.remaining)),
        "warnings": changes.warnings,
        "kept": changes.kept,
        "variables": dict(changes.variables),
    }


def _action_json(action: Action) -> dict[str, Any]:
    return {
        "kind": action.kind,
        "package": action.package,
        "description": action.description,
        "download_bytes": action.download_bytes,
    }


def plan_lines(changes: Changes) -> list[str]:
    """Return the numbered steps of a plan, and then the size of its download."""
    lines = []
    for number, action in enumerate(changes.actions, 1):
        line = f"{number:3}. {_one_line(action.description)}"
        if action.download_bytes is None:
            line += " (size not known)"
        elif action.download_bytes:
            line += f" ({size_text(action.download_bytes)})"
        lines.append(line)
    return [*lines, f"Download: {_download_size(changes)}"]


def _download_size(changes: Changes) -> str:
    known = changes.download_bytes
    if any(action.download_bytes is None for action in changes.actions):
        return f"at least {size_text(known)}" if known else "size not known"
    return size_text(known) if known else "nothing"


def show_rest(changes: Changes) -> None:
    """Print where copies were kept, the faults that were left alone, and those that remain."""
    if changes.kept:
        show(f"The copies are in {changes.kept}. They stay until `provisioner repair --drop-kept`.", colour="yellow")
    for title, findings in (("Left alone:", changes.blocked), ("What remains:", changes.remaining)):
        if findings:
            show(title)
            show_findings(findings)


def tell_warnings(changes: Changes) -> None:
    """Print the warnings of a plan, on standard error."""
    for warning in changes.warnings:
        tell(f"warning: {warning}", colour="yellow")


def size_text(count: int) -> str:
    """Write a number of bytes for people."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return counted(count, "byte")
