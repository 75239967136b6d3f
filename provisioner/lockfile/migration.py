"""Turning a `stack.toml` of format 1 into format 2, in memory. Nothing else reads what format 1 stored as sentences."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import Any

from provisioner._base.tables import Table
from provisioner.lockfile.order import requirements_first, requirements_of
from provisioner.model.versions import need_from_text

_REQUIRED_BY = re.compile(r"required by (.+?)(?: and \d+ more)?")


def from_format_1(old: Table) -> Table:
    """Return the same lock as format 2 holds it. Keys that did not change are passed on unread."""
    packages = {name: _package(table) for name, table in old.named_tables("packages").items()}
    build_packages = {name: _build_package(table) for name, table in old.named_tables("build-packages").items()}
    requirements = requirements_of({name: package["required-by"] for name, package in packages.items()})
    steps = [_step(table, requirements) for table in old.tables("steps")]
    provided = [name for name, package in packages.items() if package.get("origin") == "provided"]
    for number, step in enumerate(steps):
        if step.get("kind") == "build":
            # All builds shared one set of build packages, and saw all that was installed before them.
            step["build-packages"] = build_packages
            step["match-runtime"] = [*provided, *(name for earlier in steps[:number] for name in earlier["packages"])]
    new = _unread(old) | {
        "format": 2,
        "inspect": "none",
        "needs": {name: list(map(list, need_from_text(text).groups)) for name, text in old.mapping("needs").items()},
        "unknowns": [_reason(line) for line in old.texts("unknowns")],
        "warnings": [_reason(line) for line in old.texts("warnings")],
        "packages": packages,
        "steps": steps,
    }
    new.pop("build-packages", None)
    return Table(new, old.file)


def _unread(table: Table) -> dict[str, Any]:
    return {key: table.raw(key) for key in table.names()}


def _reason(line: str) -> dict[str, str]:
    message, _, rule = line.removesuffix(")").rpartition(" (")
    return {"rule": rule, "message": message, "source": "as recorded in the lock"}


def _package(table: Table) -> dict[str, Any]:
    match = _REQUIRED_BY.fullmatch(table.text("why", ""))
    parents = match[1].split(", ") if match else []
    return _unread(table) | {"required-by": dict.fromkeys(parents, "")}


def _build_package(table: Table) -> dict[str, Any]:
    file = table.table("file")
    place = {key: file.raw(key) for key in ("url", "path", "size") if key in file}
    return _unread(table) | place | {"file": file.text("name"), "sha256": file.table("hashes").text("sha256")}


def _step(table: Table, requirements: Mapping[str, Collection[str]]) -> dict[str, Any]:
    """Format 1 let a package overwrite what it requires, whatever their order. Format 2 goes by the order alone."""
    return _unread(table) | {"packages": requirements_first(table.texts("packages"), requirements)}
