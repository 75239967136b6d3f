"""`provisioner compile`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from provisioner.api.compile import compile_wheels
from provisioner.cli.options import PATH, catalog_option, index_options, json_option
from provisioner.cli.output import progress, show, show_json, tell
from provisioner.model.indexes import Indexes


@click.command("compile")
@click.argument("lock", type=PATH)
@click.option("--out", required=True, type=PATH, metavar="DIR", help="The folder for the wheels. Locks can share it.")
@click.option("--python", metavar="PATH", help="The interpreter or environment to build with. It is not changed.")
@click.option("--builder", metavar="BUILDER", help="Build in the lock's image, with one of the builders of `build`.")
@click.option("--base-image", metavar="IMAGE", help="Build in the lock's image, on this base.")
@click.option("--network", metavar="MODE", help="The network of the image's steps, such as host or none.")
@index_options
@catalog_option
@json_option
def command(
    lock: Path,
    indexes: Indexes,
    as_json: bool,
    **options: Any,
) -> None:
    """Build a lock's source packages into wheels, for its torch and its chips.

    Give the folder to `lock`, `sync`, `bundle` or `build` with `--find-links`, and they compile nothing.
    """
    with progress() as report:
        result = compile_wheels(lock, indexes=indexes, report=report, **options)
    if as_json:
        show_json({"folder": str(result.folder), "built": result.built, "kept": result.kept})
        return
    for word, names in (("built", result.built), ("kept", result.kept)):
        for name in names:
            show(f"{word} {result.folder / name}")
    if result.built or result.kept:
        tell(f"Add `--find-links {shlex.quote(str(result.folder))}` to `lock`, `sync`, `bundle` or `build`.")
    else:
        tell("The lock has nothing to compile.")
