"""`provisioner bundle`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from provisioner._base.text import counted, size_text
from provisioner.api.bundle import bundle
from provisioner.cli.options import PATH, catalog_option, index_options, json_option
from provisioner.cli.output import progress, show, show_json, tell
from provisioner.model.indexes import Indexes


@click.command("bundle")
@click.argument("lock", type=PATH)
@click.option("--out", required=True, type=PATH, metavar="DIR", help="A new folder, or an earlier bundle to update.")
@click.option("--since", type=PATH, metavar="BUNDLE", help="Leave out the files that this older bundle holds.")
@index_options
@catalog_option
@json_option
def command(
    lock: Path,
    indexes: Indexes,
    as_json: bool,
    **options: Any,
) -> None:
    """Download every file of a lock into a folder that installs offline."""
    with progress("making the bundle") as report:
        result = bundle(lock, indexes=indexes, report=report, **options)
    if as_json:
        show_json(asdict(result) | {"folder": str(result.folder), "sbom": str(result.sbom)})
        return
    files = counted(len(result.files), "file")
    show(f"bundled {files} ({size_text(result.size)}) in {result.folder}, all hashes checked")
    first = "copy it over the older bundle. Then " if options["since"] else ""
    tell(f"On the target, {first}run its install.sh, or build its Dockerfile.")
