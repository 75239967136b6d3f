"""`provisioner export`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

from provisioner._base.errors import InputError, unknown_name
from provisioner._base.events import Event, Reporter, ignore
from provisioner._base.text import listed, read_text
from provisioner.catalog.loader import load_catalog
from provisioner.distributions.store import Store
from provisioner.images.apptainer import render_definition
from provisioner.images.bake import render_bake
from provisioner.images.clusters import apptainer_help, render_pod
from provisioner.images.context import DIGEST_LABEL, require_linux
from provisioner.images.editing import for_own_base
from provisioner.images.hardware import default_base, default_tag, on_base
from provisioner.images.image import choose_base
from provisioner.index.client import IndexClient
from provisioner.index.settings import beside_lock
from provisioner.install.folder import is_bundle, wheels_in
from provisioner.install.sbom import render_sbom
from provisioner.lockfile.constraints import additions_of, render_constraints
from provisioner.lockfile.files import STACK_FILE, open_lock, read_lock
from provisioner.lockfile.validation import checked

FORMATS = ("apptainer", "bake", "constraints", "pod", "sbom")


def export(
    lock: str | Path,
    *,
    format: str,
    base_image: str | None = None,
    tag: str | None = None,
    catalogs: Sequence[str | Path] = (),
    report: Reporter = ignore,
) -> str:
    """Return the image of a lock or a bundle in another tool's format. Its paths start at the lock's folder.

    For `bake`, `lock` is the folder that holds the locks, such as `locks`. `constraints` gives the limits that the
    lock adds to its requirements, for plain uv or pip. `pod` runs the image `tag`.
    """
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    if format == "bake":
        return _bake_file(Path(lock), base_image)
    locked, folder = open_lock(lock)
    if format == "constraints":
        if added := additions_of(locked):
            report(Event("warning", f"a constraint adds no package, so also install {shlex.join(added)}"))
        return render_constraints(locked)
    catalog, name = load_catalog(catalogs), folder.resolve().name
    if format == "sbom":
        store = Store(lambda: IndexClient(beside_lock(None, folder), locked.indexes), report)
        return render_sbom(locked, default_base(on_base(locked, base_image), catalog.images), wheels_in(folder), store)
    require_linux(locked)
    projects = [package.name for package in locked.packages if package.project]
    if format == "pod":
        if projects and not tag:
            raise InputError(
                f"the image's tag depends on the code of the local project {listed(projects, 'and')}",
                hint="Pass the tag that `provisioner build` printed with `--tag`.",
            )
        image = checked(tag, "image name") if tag else default_tag(name, locked)
        return render_pod(locked, catalog.images, name, image, report)
    if projects and not is_bundle(folder):
        raise InputError(
            f"the lock's folder does not hold the local project {listed(projects, 'and')}",
            hint="Run `provisioner bundle`, and export the bundle.",
        )
    dockerfile = read_text(folder / "Dockerfile")
    if base_image is not None:
        dockerfile = for_own_base(dockerfile)
    if DIGEST_LABEL not in dockerfile:
        dockerfile += f"\nLABEL {DIGEST_LABEL}={locked.digest}\n"
    base = choose_base(dockerfile, base_image, False, locked, catalog)
    return render_definition(dockerfile, base, apptainer_help(locked, catalog.images))


def _bake_file(parent: Path, base_image: str | None) -> str:
    if base_image is not None:
        raise InputError("a bake file names no base image", hint="Give bake `--set NAME.args.BASE_IMAGE=IMAGE`.")
    locks = {path.parent.name: read_lock(path) for path in parent.glob(f"*/{STACK_FILE}")}
    if not locks:
        raise InputError(f"`{parent}` holds no lock folder", hint="Name the folder above your locks, such as `locks`.")
    return render_bake({name: lock for name, lock in locks.items() if lock.target.os == "linux"}, parent)
