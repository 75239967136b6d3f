"""`provisioner sync`."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

import click

from provisioner._base.errors import ExitStatus
from provisioner.api.sync import sync
from provisioner.cli.dialogue import Dialogue, dry_run_option, system_option, yes_option
from provisioner.cli.findings import changes_json, plan_lines, show_rest, show_variables, tell_warnings
from provisioner.cli.options import PATH, catalog_option, index_options, json_option
from provisioner.cli.output import show, show_json
from provisioner.model.indexes import Indexes
from provisioner.syncing.creation import DEFAULT_ENV


@click.command("sync")
@click.argument("lock", type=PATH, required=False, metavar="[LOCK|TARGET]")
@click.option("--env", default=DEFAULT_ENV, metavar="PATH", help="A venv, conda prefix or interpreter. Default: .venv.")
@click.option("--locked", is_flag=True, help="Exit 1 if the manifest has changed since the lock was made.")
@click.option("--extra", "extras", multiple=True, metavar="NAME", help="Of the locked extras and groups, take this.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Likewise. With neither, all are installed.")
@click.option("--python", metavar="PATH", help="The interpreter for a new environment. Default: any that fits.")
@click.option("--prune", is_flag=True, help="Also remove unlocked packages that `sync` did not install.")
@click.option("--no-probe", is_flag=True, help="Do not import the packages at the end.")
@system_option
@dry_run_option
@yes_option
@index_options
@catalog_option
@json_option
def command(
    lock: Path | None,
    env: str,
    locked: bool,
    extras: tuple[str, ...],
    groups: tuple[str, ...],
    python: str | None,
    prune: bool,
    no_probe: bool,
    system: bool,
    dry_run: bool,
    yes: bool,
    indexes: Indexes,
    catalogs: tuple[Path, ...],
    as_json: bool,
) -> ExitStatus:
    """Create or update an environment from a lock or a bundle.

    With no argument, take the manifest's target that fits this machine. On a terminal, it asks before it removes a
    package that it did not install.
    """
    with ExitStack() as display:
        dialogue = Dialogue(display, yes=yes, dry_run=dry_run, as_json=as_json)
        dialogue.show_progress("checking the environment")
        changes = sync(
            lock,
            env,
            python=python,
            locked=locked,
            extras=extras,
            groups=groups,
            prune=prune,
            approve=dialogue.approve if dialogue.asks else lambda _: True,
            system=system,
            dry_run=dry_run,
            probe=not no_probe,
            indexes=indexes,
            catalogs=catalogs,
            report=dialogue.report,
        )
    if not dialogue.shown:
        tell_warnings(changes)
    is_synced = changes.applied or not changes.actions
    is_unhealthy = is_synced and changes.leaves_errors
    if as_json:
        show_json(changes_json(changes))
    else:
        for line in (
            ["Done:" if changes.applied else "Plan:", *plan_lines(changes)]
            if changes.actions and not dialogue.shown
            else ()
        ):
            show(line)
        if is_unhealthy:
            show(f"{env} has the locked versions, but is not healthy.", colour="red")
        elif is_synced:
            show(f"{env} matches the lock.", colour="green")
        show_rest(changes, env)
        if is_synced:
            show_variables(changes)
    return ExitStatus.OK if dry_run and not is_synced else dialogue.status(changes)
