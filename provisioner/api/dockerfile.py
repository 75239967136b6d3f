"""`provisioner dockerfile`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from provisioner.catalog.loader import load_catalog
from provisioner.images.context import render_dockerfile
from provisioner.install.folder import bundled_files
from provisioner.lockfile.files import open_lock


def dockerfile(lock: str | Path, *, base_image: str | None = None, catalogs: Sequence[str | Path] = ()) -> str:
    """The Dockerfile of a lock or a bundle, whose folder is its build context."""
    locked, folder = open_lock(lock)
    bundled = bundled_files(folder, locked)
    return render_dockerfile(locked, load_catalog(catalogs), base_image=base_image, bundled=bundled)
