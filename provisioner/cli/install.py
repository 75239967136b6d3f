"""`provisioner install`."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from provisioner._base.errors import ExitStatus, InputError
from provisioner.api.install import Installation, add_packages
from provisioner.cli.answers import answer_json, show_answer, status_of
from provisioner.cli.dialogue import Dialogue, dry_run_option, system_option, yes_option
from provisioner.cli.findings import changes_json, show_rest, show_variables
from provisioner.cli.lock_report import hold_lines, remark_lines
from provisioner.cli.options import PATH, catalog_option, index_options, json_option
from provisioner.cli.output import show, show_json
from provisioner.cli.stack_options import allow_unknown_option, import_option, nearest_option
from provisioner.doctor.findings import repair_command
from provisioner.project.model import Project
from provisioner.solver.request import Target


@click.command("install")
@click.argument("requirements", nargs=-1, metavar="[REQ]...")
@click.option("-r", "--requirement", "files", multiple=True, type=PATH, metavar="FILE", help="Read REQs from a file.")
@click.option("-e", "--editable", "editables", multiple=True, metavar="DIR", help="A local project, as in pip.")
@click.option("--env", metavar="PATH", help="Default: the active environment, else .venv. It is made if absent.")
@click.option("--profile", metavar="NAME|FILE", help="The hardware. Default: this machine.")
@click.option("--python", metavar="X.Y", help="For a new environment. Default: the one that runs provisioner.")
@import_option
@click.option("--waive", multiple=True, metavar="RULE", help="Turn this rule into a warning.")
@nearest_option
@allow_unknown_option
@system_option
@dry_run_option
@yes_option
@index_options
@catalog_option
@json_option
def command(
    requirements: tuple[str, ...],
    files: tuple[Path, ...],
    editables: tuple[str, ...],
    env: str | None,
    system: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    **given: Any,
) -> ExitStatus:
    """Add packages to an environment, in versions that work on this machine, and import them.

    What is installed stays where it fits. It shows its plan and asks first.
    """
    if not (requirements or files or editables):
        raise InputError("there is nothing to install", hint="Name requirements. For a lock, use `provisioner sync`.")
    target = Target(profile=given.pop("profile"), python=given.pop("python"))
    requirements += tuple(f"-e {folder}" for folder in editables)
    project = Project(target=target, requirements=requirements, files=files, **given)
    with ExitStack() as display:
        dialogue = Dialogue(display, yes=yes, dry_run=dry_run, as_json=as_json)
        dialogue.show_progress("choosing versions")

        def approve(planned: Installation) -> bool:
            assert planned.changes
            return dialogue.approve(planned.changes, _choices(planned))

        result = add_packages(
            project, env, approve=dialogue.may_change and approve, system=system, report=dialogue.report
        )
    answer, changes = result.answer, result.changes
    if changes and not dialogue.shown:
        dialogue.show_plan(changes, _choices(result))
    if as_json:
        done = {key: value for key, value in changes_json(changes).items() if key != "warnings"} if changes else {}
        show_json({**answer_json(answer), "env": result.env, "applied": False, "actions": [], **done})
    elif changes is None:
        show_answer(answer)
    else:
        _show_result(result)
    return dialogue.status(changes) if changes else status_of([answer], allow_unknown=False)


def _choices(result: Installation) -> list[str]:
    """Return why packages are not at their newest versions, and the warnings."""
    return [*hold_lines(result._lock), *remark_lines(result._lock)] if result._lock else []


def _show_result(result: Installation) -> None:
    changes, env = result.changes, result.env
    assert changes
    undoing = f"To undo it, run {repair_command('--undo').for_env(env)}."
    if changes.applied and changes.leaves_errors:
        show(f"The packages are in {env}, but errors remain. {undoing}", colour="red")
    elif changes.applied:
        show(f"Installed in {env}, and imported. {undoing}", colour="green")
    elif not changes.actions:
        show(f"{env} has all of that already.")
    show_rest(changes, env)
    if changes.applied:
        show_variables(changes)
