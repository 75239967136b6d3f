"""`provisioner catalog`."""

from __future__ import annotations

from pathlib import Path

import click

from provisioner._base.errors import ExitStatus
from provisioner._base.text import counted
from provisioner.api.catalog import refresh_catalog, verify_catalog
from provisioner.cli.options import catalog_option, index_options, json_option
from provisioner.cli.output import progress, show, show_json
from provisioner.model.indexes import Indexes


@click.group("catalog")
def command() -> None:
    """Work with the catalog."""


@command.command("verify")
@click.option(
    "--vendor-indexes",
    is_flag=True,
    help="Also ask PyTorch's and the vendors' indexes; one with a mirror is always asked.",
)
@index_options
@catalog_option
@json_option
def verify(
    vendor_indexes: bool,
    indexes: Indexes,
    catalogs: tuple[Path, ...],
    as_json: bool,
) -> int:
    """Check that the index has every pin and wheel that the catalog lists, and show newer releases."""
    with progress() as report:
        result = verify_catalog(vendor_indexes=vendor_indexes, indexes=indexes, catalogs=catalogs, report=report)
    if as_json:
        show_json(
            {
                "checked": result.checked,
                "problems": result.problems,
                "newer": dict(result.newer),
                "not_checked": result.not_checked,
            }
        )
    else:
        for problem in result.problems:
            show(f"wrong: {problem}", colour="red")
        for package, versions in result.newer.items():
            show(f"newer than the catalog: {package} {', '.join(versions)}", colour="yellow")
        if result.not_checked:
            show(f"not checked, without --vendor-indexes or a mirror: {', '.join(result.not_checked)}")
        show(f"releases and pins: {result.checked} checked, {len(result.problems)} wrong")
    return ExitStatus.FAULT if result.problems else ExitStatus.OK


@command.command("refresh")
@click.argument("packages", nargs=-1)
@click.option("--out", metavar="DIR", type=click.Path(path_type=Path), help="The catalog folder to write into.")
@click.option(
    "--budget",
    metavar="MIB",
    type=click.IntRange(min=0),
    help="Download at most this much to read whole libraries. Default: no limit.",
)
@click.option("--again", is_flag=True, help="Also read the wheels that the catalog already describes.")
@index_options
@catalog_option
@json_option
def refresh(
    packages: tuple[str, ...],
    out: Path | None,
    budget: int | None,
    again: bool,
    indexes: Indexes,
    catalogs: tuple[Path, ...],
    as_json: bool,
) -> int:
    """Read new releases of the tracked packages from the index, and write their rows and wheel facts."""
    with progress() as report:
        result = refresh_catalog(
            packages,
            out=out,
            budget_bytes=None if budget is None else budget * 2**20,
            again=again,
            indexes=indexes,
            catalogs=catalogs,
            report=report,
        )
    if as_json:
        show_json(
            {
                "folder": str(result.folder),
                "written": [str(path) for path in result.written],
                "added": dict(result.added),
                "unsettled": dict(result.unsettled),
                "downloaded_bytes": result.downloaded_bytes,
            }
        )
        return ExitStatus.OK
    for package, versions in result.added.items():
        show(f"new: {package} {', '.join(versions)}")
    for package, versions in result.unsettled.items():
        show(f"partly read: {counted(len(versions), 'release')} of {package}", colour="yellow")
    if result.unsettled:
        show("Run the command again, or with a larger --budget, to read the rest.")
    show(f"{counted(len(result.written), 'file')} changed in {result.folder}")
    return ExitStatus.OK
