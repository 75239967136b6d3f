"""`provisioner lock`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from provisioner._base.errors import ExitStatus
from provisioner._base.parallel import return_large_buffers
from provisioner.api.lock import lock, lock_all
from provisioner.cli.answers import answer_json, show_targets_json
from provisioner.cli.lock_report import show_results
from provisioner.cli.options import PATH, index_options
from provisioner.cli.output import progress
from provisioner.cli.stack_options import (
    allow_unknown_option,
    import_option,
    manifest_options,
    nearest_option,
    stack_options,
    uses_manifest,
)
from provisioner.cli.verbose import is_verbose
from provisioner.lockfile.files import PYLOCK_FILE
from provisioner.locking.run import LockResult
from provisioner.model.image_settings import ImageSettings
from provisioner.project.manifest import find_manifest, read_manifest
from provisioner.project.model import INSPECTIONS, Project
from provisioner.resolve.job import ENGINES


@click.command("lock")
@stack_options
@click.option(
    "--out", type=PATH, metavar="DIR", help="Default: locks/<target>. With one target, the lock folder itself."
)
@click.option("--engine", type=click.Choice(ENGINES), default="uv", help="pip-tools locks for this machine only.")
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if the lock is stale. Offline.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing.")
@click.option("--upgrade", "-U", is_flag=True, help="Upgrade all packages.")
@click.option(
    "--upgrade-package", "-P", "upgrade_packages", multiple=True, metavar="NAME", help="Upgrade this package."
)
@click.option("--provided", type=PATH, metavar="FILE", help="A `pip freeze` or snapshot of provided packages.")
@click.option("--provided-image", metavar="IMAGE", help="Read the provided packages from this base image.")
@click.option("--override", "overrides", multiple=True, metavar="REQ", help="Replace every requirement on a package.")
@click.option("--exclude", "excludes", multiple=True, metavar="NAME", help="Leave a package out.")
@click.option("--exclude-newer", metavar="DATE", help="Ignore files that were uploaded after this date or time.")
@click.option("--allow-build", multiple=True, metavar="NAME", help="Run this package's build code to get its metadata.")
@click.option("--inspect", type=click.Choice(INSPECTIONS), help="How much of each wheel to read. Default: auto.")
@click.option("--base-image", metavar="IMAGE", help="The Dockerfile's base image, or `os:openeuler`.")
@import_option
@nearest_option
@allow_unknown_option
@index_options
@manifest_options
def command(
    out: Path | None, manifest: Path | None, only: tuple[str, ...], as_json: bool, base_image: str | None, **given: Any
) -> int:
    """Lock a stack and your other requirements for a target. It keeps its own pins, and takes those of uv.lock.

    With no profile and no REQ, lock each target of provisioner.toml.
    """
    how = {name: given.pop(name) for name in ("engine", "check", "dry_run", "upgrade", "upgrade_packages")}
    project = Project(**given, image=ImageSettings(base=base_image))
    sync_command = "provisioner sync"
    return_large_buffers()
    with progress(logs_steps=is_verbose()) as report:
        is_from_manifest = uses_manifest(project.target, project.requirements, project.files, manifest, only)
        is_in_default_place = is_from_manifest and not (out or manifest or only)
        if is_from_manifest:
            projects = {name: p.overlaid(project) for name, p in read_manifest(manifest, only=only).items()}
            if out and len(projects) == 1:
                results = {name: lock(one, out, report=report, **how) for name, one in projects.items()}
            else:
                results = lock_all(projects, out or find_manifest(manifest).parent / "locks", report=report, **how)
        else:
            result = lock(project, out, report=report, **how)
            results = {result.folder.name: result}
    first = next(iter(results.values()))
    if len(results) == 1 and first._lock and first._lock.target.os != "linux":
        sync_command = shlex.join(["uv", "pip", "sync", str(first.folder / PYLOCK_FILE)])
    elif len(results) == 1 and not is_in_default_place:
        sync_command = shlex.join(["provisioner", "sync", str(first.folder)])
    if as_json:
        show_targets_json({name: _json(result) for name, result in results.items()})
    else:
        show_results(results, sync_command=sync_command, verbose=is_verbose())
    statuses = {result.status for result in results.values()}
    if statuses & {"refused", "stale"}:
        return ExitStatus.FAULT
    return ExitStatus.UNKNOWN if "unknown" in statuses else ExitStatus.OK


def _json(result: LockResult) -> dict[str, Any]:
    answer = answer_json(result.answer) if result.answer else {"verdict": "unknown"}
    return answer | {
        "status": result.status,
        "folder": str(result.folder),
        "pins": result.pins or answer.get("pins", {}),
        "changes": [{"name": change.name, "before": change.before, "after": change.after} for change in result.changes],
        "departures": [
            {"package": one.name, "version": one.version, "base_version": one.base_version, "reason": one.base_reason}
            for one in (result._lock.packages if result._lock else ())
            if one.base_version
        ],
        "stale_because": result.stale_because,
    }
