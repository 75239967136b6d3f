"""`provisioner explain`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click

from provisioner._base.errors import ExitStatus
from provisioner.api.explain import explain
from provisioner.cli.answers import show_row
from provisioner.cli.options import PATH, catalog_option, index_options, json_option
from provisioner.cli.output import progress, show, show_json, wrapped
from provisioner.explaining.paste import Cause
from provisioner.inputs.lines import read_source
from provisioner.model.indexes import Indexes

_LABELS = {"error": "cause: ", "possible": "possibly: "}


@click.command("explain")
@click.argument("file", type=PATH, default="-")
@click.option("--env", type=PATH, metavar="PATH", help="Also examine the environment that failed.")
@click.option("--offline", is_flag=True, help="Do not look up missing names on the index.")
@index_options
@catalog_option
@json_option
def command(
    file: Path,
    env: Path | None,
    offline: bool,
    indexes: Indexes,
    catalogs: tuple[Path, ...],
    as_json: bool,
) -> int:
    """Find the cause and the fix of the error in a traceback, a log or a bug report. The default is standard input.

    It exits with 4 if nothing explains the error.
    """
    text, _ = read_source(file)
    with progress() as report:
        causes = explain(text, env=env, offline=offline, indexes=indexes, catalogs=catalogs, report=report)
    if as_json:
        show_json({"causes": [asdict(cause) for cause in causes]})
    else:
        _show(causes, has_env=env is not None)
    return ExitStatus.OK if any(cause.basis != "possible" for cause in causes) else ExitStatus.UNKNOWN


def _show(causes: tuple[Cause, ...], *, has_env: bool) -> None:
    if not any(cause.basis == "error" for cause in causes):
        show("unknown: no error in this text is one that provisioner can explain", colour="yellow")
    if not causes and not has_env:
        show("Pass `--env` to have the environment examined, or add the output of `python -m torch.utils.collect_env`.")
    for number, cause in enumerate(causes):
        if number or cause.basis != "error":
            show()
        show(wrapped(cause.cause, _LABELS.get(cause.basis, "also wrong: "), 2))
        for label, text in (("error", cause.evidence), ("fix", cause.fix), ("source", cause.source)):
            for place, line in enumerate(text.splitlines()):
                show_row("" if place else label, line)
