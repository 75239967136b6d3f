"""`provisioner check`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path

import click

from provisioner._base.errors import InputError
from provisioner.api.check import check
from provisioner.cli.answers import answer_json, show_answer, status_of, warn
from provisioner.cli.nodes import node_options, show_verdicts, status_of_nodes, verdicts_json
from provisioner.cli.options import index_options
from provisioner.cli.output import progress, show_json
from provisioner.cli.stack_options import allow_unknown_option, import_option, stack_options
from provisioner.model.indexes import Indexes
from provisioner.solver.request import Target


@click.command("check")
@stack_options
@node_options
@allow_unknown_option
@click.option("--online", is_flag=True, help="Read the wheels: their binaries, and the Python of pins.")
@import_option
@index_options
def command(
    requirements: tuple[str, ...],
    target: Target,
    files: tuple[Path, ...],
    extras: tuple[str, ...],
    groups: tuple[str, ...],
    waive: tuple[str, ...],
    catalogs: tuple[Path, ...],
    as_json: bool,
    nodes: tuple[Path, ...],
    in_image: bool,
    allow_unknown: bool,
    online: bool,
    imports: tuple[str, ...],
    indexes: Indexes,
) -> int:
    """Judge versions that already exist. It works offline, unless you pass `--online`.

    `-r` takes a requirements file, a pyproject.toml, an environment.yml, `pip freeze`, `pip list`, `pip show`,
    `conda list`, a collect_env or check_env report, a Dockerfile, a pylock.toml or a lock folder; `-r -` reads
    standard input. With `-r LOCK --node FILE...`, it says of each node whether the lock runs there.
    """
    if nodes or in_image:
        if not nodes or len(files) != 1 or target != Target() or online or extras or groups:
            hint = "Write `check -r LOCK --node FILE...`. Each node's file states its hardware."
            raise InputError("`--node` takes one lock, and no other target", hint=hint)
        from provisioner.api.nodes import check_nodes

        # A shell's pattern puts all but the first file among the arguments.
        verdicts = check_nodes(files[0], [*nodes, *requirements], in_image=in_image, waive=waive, catalogs=catalogs)
        if as_json:
            show_json(verdicts_json(verdicts))
        else:
            show_verdicts(verdicts)
        return status_of_nodes(verdicts, allow_unknown=allow_unknown)
    with progress() if online else nullcontext(warn) as report:
        answer = check(
            requirements,
            target,
            files=files,
            extras=extras,
            groups=groups,
            waive=waive,
            online=online,
            imports=imports,
            indexes=indexes,
            catalogs=catalogs,
            report=report,
        )
    if as_json:
        show_json(answer_json(answer))
    else:
        show_answer(answer, installs=False)
    return status_of([answer], allow_unknown=allow_unknown)
