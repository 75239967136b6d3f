"""`provisioner catalog`."""

from __future__ import annotations

from pathlib import Path

import click

from provisioner._base.errors import ExitStatus
from provisioner.api.catalog import verify_catalog
from provisioner.cli.options import catalog_option, index_options, json_option
from provisioner.cli.output import progress, show, show_json
from provisioner.index.settings import Indexes


@click.group("catalog", short_help="Compare the catalog with the index.")
def command() -> None:
    """Work with the catalog."""


@command.command("verify")
@click.option(
    "--vendor-indexes",
    is_flag=True,
    help="Also ask PyTorch's and the vendors' indexes; one with a mirror is asked anyway.",
)
@index_options
@catalog_option
@json_option
def verify(
    vendor_indexes: bool,
    index_url: str | None,
    find_links: tuple[str, ...],
    mirrors: dict[str, str],
    catalogs: tuple[Path, ...],
    as_json: bool,
) -> int:
    """Check that every pin exists and that wheels cover what is stated, and list newer releases."""
    indexes = Indexes(index_url, find_links, mirrors)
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
