"""`provisioner check`."""

from __future__ import annotations

from pathlib import Path

import click

from provisioner.api.check import check
from provisioner.cli.answers import answer_json, show_answer, status_of, warn
from provisioner.cli.output import show_json
from provisioner.cli.stack_options import allow_unknown_option, stack_options
from provisioner.solver.request import Target


@click.command("check", short_help="Judge versions that already exist.")
@stack_options
@allow_unknown_option
def command(
    requirements: tuple[str, ...],
    target: Target,
    files: tuple[Path, ...],
    extras: tuple[str, ...],
    groups: tuple[str, ...],
    waive: tuple[str, ...],
    catalogs: tuple[Path, ...],
    as_json: bool,
    allow_unknown: bool,
) -> int:
    """Judge versions that already exist, offline.

    `-r` takes a requirements file, a pyproject.toml, an environment.yml, `pip freeze`, `pip list`, `pip show`,
    `conda list`, a collect_env or check_env report, a pylock.toml or a lock folder; `-r -` reads standard input.
    """
    answer = check(
        requirements, target, files=files, extras=extras, groups=groups, waive=waive, catalogs=catalogs, report=warn
    )
    if as_json:
        show_json(answer_json(answer))
    else:
        show_answer(answer, installs=False)
    return status_of([answer], allow_unknown=allow_unknown)
