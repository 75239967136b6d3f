"""`provisioner build`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from provisioner._base.errors import InputError
from provisioner.api.build import build
from provisioner.cli.options import PATH, catalog_option, index_options, json_option
from provisioner.cli.output import progress, show, show_json, tell
from provisioner.images.image import BuildResult
from provisioner.model.indexes import Indexes


@click.command("build")
@click.argument("locks", nargs=-1, required=True, type=PATH, metavar="LOCK...")
@click.option("--tag", "-t", metavar="NAME:TAG", help="The image's name; {target} stands for the lock folder's name.")
@click.option("--base-image", metavar="IMAGE", help="Build on this image instead of the Dockerfile's.")
@click.option("--network", metavar="MODE", help="The network of the build's steps, such as host or none.")
@click.option("--push", is_flag=True, help="Push the image to the registry in its tag.")
@click.option("--pin-base", is_flag=True, help="Name the base by its digest, and record that in the image.")
@click.option(
    "--builder",
    default="docker",
    metavar="BUILDER",
    help="docker (the engine's classic builder; the default), buildx, buildx:NAME, podman or buildah.",
)
@click.option("--no-cache", is_flag=True, help="Run every step again.")
@index_options
@catalog_option
@json_option
def command(
    locks: tuple[Path, ...],
    indexes: Indexes,
    as_json: bool,
    **options: Any,
) -> None:
    """Build the image of each lock or bundle, and print how to run it."""
    if locks[1:] and options["tag"] and "{target}" not in options["tag"]:
        raise InputError("several locks cannot share one tag", hint="Put {target} in it.")
    results = []
    for lock in locks:
        with progress() as report:
            results.append(build(lock, indexes=indexes, report=report, **options))
        if not as_json:
            _show(results[-1])
    if as_json:
        show_json({"images": [asdict(result) for result in results]})


def _show(result: BuildResult) -> None:
    base = f" on {result.base_image}" if result.base_image else ""
    size = "" if result.size is None else f" ({result.size / 1e9:.2f} GB)"
    tell(f"built {result.tag}{size}{base}", colour="green")
    if result.pushed:
        tell(f"pushed {result.pushed}")
    for note in result.notes:
        tell(f"note: {note}")
    show(result.run_command)
