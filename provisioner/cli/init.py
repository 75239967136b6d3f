"""`provisioner init`."""

from __future__ import annotations

from pathlib import Path

import click

from provisioner._base.text import listed
from provisioner.api.init import init
from provisioner.cli.detect import source_option
from provisioner.cli.options import catalog_option, json_option
from provisioner.cli.output import progress, show, show_json, tell


@click.command("init")
@click.argument("requirements", nargs=-1, metavar="[REQ]...")
@click.option("--profile", "profiles", multiple=True, metavar="NAME|FILE", help="A target. Default: this machine.")
@click.option("--python", metavar="X.Y", help="The targets' Python. Default: the best one for each stack.")
@source_option
@catalog_option
@json_option
def command(
    requirements: tuple[str, ...],
    profiles: tuple[str, ...],
    python: str | None,
    source: Path | None,
    catalogs: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Write a starter provisioner.toml in this folder. It refers to the project's own list of dependencies."""
    with progress() as report:
        starter = init(requirements, profiles=profiles, python=python, source=source, catalogs=catalogs, report=report)
    saved = starter.saved_profile and str(starter.saved_profile)
    if as_json:
        show_json({"manifest": str(starter.manifest), "targets": starter.targets, "saved_profile": saved})
        return
    show(f"Wrote {starter.manifest}{f' and {saved}' if saved else ''} for {listed(starter.targets, 'and')}.")
    tell("Check its requirements, then run `provisioner lock`.")
