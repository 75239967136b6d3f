"""A `docker buildx bake` file, so that a build farm can build many targets at once."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.events import Event, Reporter
from provisioner._base.storage import write_atomically
from provisioner.images.hardware import default_tag, docker_arch
from provisioner.lockfile.files import STACK_FILE, read_lock
from provisioner.lockfile.model import Lock

BAKE_FILE = "docker-bake.json"


def write_bake_file(out: Path, report: Reporter) -> None:
    """List every lock in `out`, so that locking one target keeps the others in the file."""
    locks = {}
    for path in sorted(out.glob(f"*/{STACK_FILE}")):
        try:
            locks[path.parent.name] = read_lock(path.parent)
        except InputError as error:
            report(Event("warning", f"`{path.parent}` is left out of {BAKE_FILE}: {error}"))
    text, path = render_bake(locks).encode(), out / BAKE_FILE
    if len(locks) > 1 and not (path.is_file() and path.read_bytes() == text):
        write_atomically(path, text)


def render_bake(locks: Mapping[str, Lock]) -> str:
    """`locks` is keyed by the names of the lock folders, which lie beside the file."""
    targets: dict[str, object] = {}
    for folder, lock in sorted(locks.items()):
        name = re.sub(r"[^A-Za-z0-9_-]", "_", folder)
        while name in targets or name == "default":
            name += "_"
        repository, _, version = default_tag(folder, lock).partition(":")
        targets[name] = {
            "context": "./" + re.sub(r"([$%])\{", r"\1\1{", folder),
            "platforms": [f"linux/{docker_arch(lock.target.arch)}"],
            "tags": [f'${{REGISTRY == "" ? "" : "${{REGISTRY}}/"}}{repository}:{version}'],
        }
    document = {"variable": {"REGISTRY": {"default": ""}}, "group": {"default": {"targets": list(targets)}}}
    return json.dumps({**document, "target": targets}, indent=2) + "\n"
