"""Making the image of a lock: the base, the build context, the build and the push."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provisioner._base.errors import InputError, OutsideError
from provisioner._base.events import Reporter
from provisioner._base.text import read_text
from provisioner.catalog.model import Catalog
from provisioner.images import engine
from provisioner.images.build_context import fetched_files, folder_files, todays_installer
from provisioner.images.builder import BaseMisfitError, run_build
from provisioner.images.hardware import (
    container_needs,
    default_base,
    default_tag,
    docker_arch,
    image_name,
    run_command,
    why_no_base,
)
from provisioner.index.client import IndexClient
from provisioner.index.settings import Indexes
from provisioner.install.folder import is_bundle
from provisioner.lockfile.model import Lock
from provisioner.lockfile.validation import checked

if TYPE_CHECKING:
    from docker import DockerClient

_BASE_ARGUMENT = re.compile(r'^ARG\s+BASE_IMAGE(?:="?([^\s"]*)"?)?\s*$', re.MULTILINE)
_CHECK_STAGE = re.compile(r"^FROM\s+\S+\s+AS\s+checked\s*$", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    """The image that `build` made, and the command that runs it."""

    tag: str
    image_id: str
    size: int  # in bytes, unpacked
    base_image: str | None  # with its digest, if pinned; None if the user's template names its own
    pushed: str | None  # the tag with the digest that the registry gave it
    run_command: str
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """The user's choices for one build."""

    tag: str | None
    base_image: str | None
    network: str | None
    push: bool
    pin_base: bool


def build_image(
    lock: Lock, folder: Path, catalog: Catalog, indexes: Indexes, options: BuildOptions, report: Reporter
) -> BuildResult:
    """Build the Dockerfile in `folder`, with today's installer."""
    tag = _tag(options, folder.resolve().name, lock)
    dockerfile = read_text(folder / "Dockerfile")
    base = _base(dockerfile, options.base_image, options.pin_base, lock, catalog)
    settings: dict[str, Any] = {"network_mode": options.network and checked(options.network, "network name")}
    index_client = None if is_bundle(folder) else IndexClient(indexes, lock.indexes)

    with engine.connect() as client, tempfile.TemporaryDirectory(prefix="provisioner-") as scratch:
        _check_cpu(client, lock)
        if base:
            base = _prepare_base(client, base, options.pin_base, lock, report)
            settings["buildargs"] = {"BASE_IMAGE": base}
        files = folder_files(folder) | todays_installer(lock, folder, catalog.images, Path(scratch))
        if _CHECK_STAGE.search(dockerfile):  # First alone, so that a wrong base costs no download.
            light = {path: file for path, file in files.items() if not path.startswith("wheels/")}
            run_build(client, light, report, target="checked", **settings)
        if index_client:
            files |= fetched_files(lock, folder, index_client, report)
        if base and "@" in base:
            settings["labels"] = {"org.opencontainers.image.base.digest": base.partition("@")[2]}
        image_id = run_build(client, files, report, tag=tag, **settings)
        size = client.images.get(tag).attrs["Size"]
        pushed = engine.push(client, tag, report) if options.push else None
    return BuildResult(
        tag=tag,
        image_id=image_id,
        size=size,
        base_image=base,
        pushed=pushed,
        run_command=run_command(lock, catalog.images, tag),
        notes=tuple(entry.note for entry in container_needs(lock, catalog.images) if entry.note),
    )


def _tag(options: BuildOptions, folder_name: str, lock: Lock) -> str:
    if options.push and not options.tag:
        raise InputError("pushing needs a tag that names your registry", hint="Add `--tag REGISTRY/NAME:TAG`.")
    if options.tag is None:
        return default_tag(folder_name, lock)
    return checked(options.tag.replace("{target}", image_name(folder_name)), "image tag")


def _base(dockerfile: str, asked: str | None, pin: bool, lock: Lock, catalog: Catalog) -> str | None:
    argument = _BASE_ARGUMENT.search(dockerfile)
    if not argument:
        if asked is not None or pin:
            raise InputError("the lock's Dockerfile has no `ARG BASE_IMAGE`, so its base cannot be set or pinned")
        return None
    base: str | None = argument[1]
    if asked is not None:
        lock = replace(lock, image=replace(lock.image, base=checked(asked, "image name")))
        base = default_base(lock, catalog.images)
    if not base:
        raise InputError(f"no base image. {why_no_base(lock, catalog.images)}", hint="Name one with --base-image.")
    return checked(base, "image name")


def _check_cpu(client: DockerClient, lock: Lock) -> None:
    version = client.api.version()
    if (version["Os"], version["Arch"]) != ("linux", docker_arch(lock.target.arch)):
        raise OutsideError(
            f"the lock is for the {lock.target.arch} CPU, and this engine runs {version['Os']}/{version['Arch']}",
            hint=f"Point DOCKER_HOST at an engine on {lock.target.arch}, or emulate that CPU with "
            f"`docker buildx build --platform linux/{docker_arch(lock.target.arch)}` on the lock folder.",
        )


def _prepare_base(client: DockerClient, base: str, pin: bool, lock: Lock, report: Reporter) -> str:
    details = engine.ensure_image(client, base, report)
    if details["Architecture"] != docker_arch(lock.target.arch):
        raise BaseMisfitError(
            f"the base image does not fit the lock: {base} is for {details['Architecture']}, "
            f"and the lock for the {lock.target.arch} CPU"
        )
    pinned = engine.digest_reference(details, base) if pin else base
    if pinned is None:
        raise InputError(f"cannot pin {base}: it came from no registry, so it has no digest", hint="Push it first.")
    return pinned
