"""Findings and planned changes, as text and as JSON."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from provisioner._base.text import hide_secrets
from provisioner.cli.output import show, tell

if TYPE_CHECKING:
    from provisioner.doctor.findings import Finding
    from provisioner.repair.changes import Action, Changes

_COLOURS = {"error": "red", "warning": "yellow", "info": None}


def finding_json(found: Finding) -> dict[str, Any]:
    texts = {key: hide_secrets(getattr(found, key)) for key in ("message", "cause", "fix", "source")}
    evidence = list(map(hide_secrets, found.evidence))
    return {"code": found.code, "severity": found.severity, "packages": found.packages, **texts, "evidence": evidence}


def show_findings(findings: Iterable[Finding]) -> None:
    for found in findings:
        show(_one_line(f"{found.severity} [{found.code}]: {found.message}"), colour=_COLOURS[found.severity])
        details = (
            [("", line) for line in found.evidence] if found.severity != "info" or found.code == "probe-passed" else []
        )
        if found.severity != "info":
            details += [("cause: ", found.cause), *(("fix: ", way) for way in found.fix.split("\n"))]
            details.append(("source: ", found.source))
        for label, text in details:
            if text:
                show(_one_line(f"    {label}{text}"))


def _one_line(text: str) -> str:
    """A file name may hold a line break."""
    return text.replace("\n", "\\n")


def changes_json(changes: Changes) -> dict[str, Any]:
    return {
        "applied": changes.applied,
        "actions": [_action_json(action) for action in changes.actions],
        "download_bytes": changes.download_bytes,
        "blocked": list(map(finding_json, changes.blocked)),
        "remaining": list(map(finding_json, changes.remaining)),
        "warnings": changes.warnings,
    }


def _action_json(action: Action) -> dict[str, Any]:
    return {
        "kind": action.kind,
        "package": action.package,
        "description": action.description,
        "download_bytes": action.download_bytes,
    }


def plan_lines(changes: Changes) -> list[str]:
    lines = []
    for number, action in enumerate(changes.actions, 1):
        size = (
            "size not known"
            if action.download_bytes is None
            else action.download_bytes and _size(action.download_bytes)
        )
        lines.append(_one_line(f"{number:3}. {action.description}{f' ({size})' if size else ''}"))
    at_least = "at least " if any(action.download_bytes is None for action in changes.actions) else ""
    return [*lines, f"Download: {at_least}{_size(changes.download_bytes)}"]


def show_rest(changes: Changes) -> None:
    for title, findings in (("Left alone:", changes.blocked), ("What remains:", changes.remaining)):
        if findings:
            show(title)
            show_findings(findings)


def tell_warnings(changes: Changes) -> None:
    for warning in changes.warnings:
        tell(f"warning: {warning}", colour="yellow")


def _size(count: int) -> str:
    unit, scale = next((pair for pair in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if count >= pair[1]), ("", 0))
    return f"{count / scale:.1f} {unit}" if unit else f"{count} bytes" if count else "nothing"
