"""Collecting and examining an environment on this machine, for `doctor`, `repair` and `sync`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provisioner._base.errors import OutsideError
from provisioner._base.storage import cache_folder
from provisioner.catalog.hardware import Profile
from provisioner.catalog.model import Catalog
from provisioner.doctor.case import Case
from provisioner.doctor.examination import examine
from provisioner.doctor.findings import Finding
from provisioner.doctor.stack import check_stack
from provisioner.environment.local import Collection
from provisioner.environment.script import LIBRARY_CACHE, wishes
from provisioner.environment.snapshot import Depth, Snapshot

if TYPE_CHECKING:
    from provisioner.lockfile.model import Lock


def examine_collection(
    collection: Collection, wanted: dict[str, Any], make_case: Callable[[Snapshot], Case]
) -> tuple[Case, list[Finding]]:
    """Ask a running collector for its evidence, and return that with the findings."""
    collection.ask(wanted)
    # The solver's answer is remembered, so it is worked out now, while the collector hashes files.
    list(check_stack(make_case(collection.snapshot(files=False))))
    case = make_case(collection.snapshot())
    return case, examine(case)


def examine_environment(
    python: Path,
    depth: Depth,
    catalog: Catalog,
    lock: Lock | None,
    *,
    profile: Profile | None = None,
    keep: tuple[str, ...] = (),
    held: bool,
    linking: bool = True,
) -> tuple[Case, list[Finding]]:
    """Collect and examine an environment, and return the checks' input with the findings.

    With `held`, an open journal is this run's own and is not reported. `linking` checks native libraries.
    """

    def make_case(seen: Snapshot) -> Case:
        snapshot = replace(seen, interrupted=False) if held else seen
        return Case(snapshot=snapshot, catalog=catalog, lock=lock, profile=profile, keep=keep)

    with Collection(python, depth) as collection:
        wanted = wishes(catalog, linking=linking, cache=cache_folder(LIBRARY_CACHE))
        case, findings = examine_collection(collection, wanted, make_case)
    for found in findings:
        if found.code == "unreadable":
            raise OutsideError(found.message, hint=found.fix)
    return case, findings
