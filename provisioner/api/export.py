"""`provisioner export`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from provisioner._base.errors import InputError, unknown_name
from provisioner._base.text import listed, read_text
from provisioner.catalog.loader import load_catalog
from provisioner.images.apptainer import render_definition
from provisioner.images.image import choose_base
from provisioner.install.folder import is_bundle
from provisioner.lockfile.files import open_lock

FORMATS = ("apptainer",)


def export(lock: str | Path, *, format: str, base_image: str | None = None, catalogs: Sequence[str | Path] = ()) -> str:
    """Return the image of a lock or a bundle in another tool's format. Its paths start at the lock's folder."""
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    locked, folder = open_lock(lock)
    projects = [package.name for package in locked.packages if package.project]
    if projects and not is_bundle(folder):
        raise InputError(
            f"the lock's folder does not hold the local project {listed(projects, 'and')}",
            hint="Run `provisioner bundle`, and export the bundle.",
        )
    # The folder's own Dockerfile is the one that fits the installer beside it.
    dockerfile = read_text(folder / "Dockerfile")
    return render_definition(dockerfile, choose_base(dockerfile, base_image, False, locked, load_catalog(catalogs)))
