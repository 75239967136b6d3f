"""`provisioner repair`."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import click

from provisioner._base.errors import ExitStatus, InputError
from provisioner.api.repair import mend
from provisioner.cli.dialogue import Dialogue, dry_run_option, system_option, yes_option
from provisioner.cli.findings import changes_json, show_rest
from provisioner.cli.options import PATH, catalog_option, index_options, json_option
from provisioner.cli.output import WHOLE_LIST, is_too_long, progress, show, show_json
from provisioner.doctor.findings import repair_command
from provisioner.model.indexes import Indexes
from provisioner.repair.repairing import drop_kept, undo

_STEPS_OF_A_LONG_UNDO = 10


@click.command("repair")
@click.option("--env", required=True, metavar="PATH", help="A venv, a conda prefix or an interpreter.")
@click.option("--lock", type=PATH, metavar="LOCK", help="Also bring locked packages back to the locked builds.")
@click.option("--profile", metavar="NAME|FILE", help="Judge for this hardware instead of the one found.")
@click.option("--keep", multiple=True, metavar="PACKAGE", help="If two packages conflict, keep this one.")
@click.option("--change-versions", is_flag=True, help="Allow the smallest version change that fixes a fault.")
@click.option("--deep", is_flag=True, help="Hash every file first.")
@system_option
@dry_run_option
@yes_option
@click.option("--undo", "undoing", is_flag=True, help="Undo the last repair, sync or install.")
@click.option("--drop-kept", "dropping", is_flag=True, help="Delete the copies of your files that were kept.")
@index_options
@catalog_option
@json_option
def command(
    env: str,
    lock: Path | None,
    profile: str | None,
    keep: tuple[str, ...],
    change_versions: bool,
    deep: bool,
    system: bool,
    dry_run: bool,
    yes: bool,
    undoing: bool,
    dropping: bool,
    indexes: Indexes,
    catalogs: tuple[Path, ...],
    as_json: bool,
) -> ExitStatus:
    """Repair what `doctor` finds, with the smallest change. It shows its plan and asks first."""
    if dropping:
        if undoing or lock or profile or keep or deep:
            raise InputError("`--drop-kept` cannot be combined with `--undo` or with the options of a repair")
        return _drop_kept(env, dry_run, as_json)
    if undoing:
        if lock or profile or keep or deep or change_versions:
            raise InputError(
                "`--undo` cannot be combined with `--lock`, `--profile`, `--keep`, `--change-versions` or `--deep`"
            )
        return _undo(env, system, dry_run, as_json)
    with ExitStack() as display:
        dialogue = Dialogue(display, yes=yes, dry_run=dry_run, as_json=as_json)
        dialogue.show_progress("checking the environment")
        changes = mend(
            env,
            lock=lock,
            profile=profile,
            keep=keep,
            system=system,
            deep=deep,
            approve=dialogue.may_change and dialogue.approve,
            choose=dialogue.choose if dialogue.asks else None,
            change_versions=change_versions or (not lock and dialogue.offer_search),
            indexes=indexes,
            catalogs=catalogs,
            report=dialogue.report,
        )
    if not dialogue.shown or not changes.actions:
        dialogue.show_plan(changes)
    if as_json:
        show_json(changes_json(changes))
    else:
        if changes.applied:
            result = "The plan was applied, but errors remain." if changes.leaves_errors else "Done, and checked again."
            undoing_it = f"To undo it, run {repair_command('--undo').for_env(env)}."
            show(f"{result} {undoing_it}", colour="red" if changes.leaves_errors else "green")
        elif not changes.actions:
            is_healthy = not (changes.blocked or changes.remaining)
            show("Nothing to repair." if is_healthy else "This run fixes none of these faults. See the fix of each.")
        show_rest(changes, env)
    return dialogue.status(changes)


def _undo(env: str, system: bool, dry_run: bool, as_json: bool) -> ExitStatus:
    with progress() as report:
        undone = undo(env, system=system, dry_run=dry_run, report=report)
    if as_json:
        show_json({"applied": bool(undone) and not dry_run, "undone": undone})
    else:
        show(("Would undo:" if dry_run else "These steps were taken back:") if undone else "Nothing to undo.")
        shown = undone[:_STEPS_OF_A_LONG_UNDO] if is_too_long(undone) else undone
        for line in shown:
            show(f"    {line}")
        if len(shown) < len(undone):
            show(f"    and {len(undone) - len(shown)} more steps." + (f" {WHOLE_LIST}" if dry_run else ""))
    return ExitStatus.OK


def _drop_kept(env: str, dry_run: bool, as_json: bool) -> ExitStatus:
    folders = drop_kept(env, dry_run=dry_run)
    if as_json:
        show_json({"applied": bool(folders) and not dry_run, "dropped": folders})
    else:
        show(("Would delete:" if dry_run else "Deleted:") if folders else "No copies are kept.")
        for folder in folders:
            show(f"    {folder}")
    return ExitStatus.OK
