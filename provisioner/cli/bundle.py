from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click

from provisioner.api.bundle import bundle
from provisioner.cli.options import PATH, catalog_option, index_options, json_option
from provisioner.cli.output import progress, show, show_json, tell
from provisioner.index.settings import Indexes


@click.command("bundle")
@click.argument("lock", type=PATH)
@click.option("--out", required=True, type=PATH, metavar="DIR", help="A new folder, or an earlier bundle to update.")
@index_options
@catalog_option
@json_option
def command(
    lock: Path,
    out: Path,
    index_url: str | None,
    find_links: tuple[str, ...],
    mirrors: dict[str, str],
    catalogs: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Fetch every file of a lock into a folder that installs offline."""
    with progress() as report:
        indexes = Indexes(index_url, find_links, mirrors)
        result = bundle(lock, out=out, indexes=indexes, catalogs=catalogs, report=report)
    if as_json:
        show_json({**asdict(result), "folder": str(result.folder), "sbom": str(result.sbom)})
        return
    show(f"bundled {len(result.files)} files ({result.size / 1e6:,.1f} MB) in {result.folder}, all hashes checked")
    tell("On the target, run its install.sh, or build its Dockerfile.")
