"""Opening a project's folder: a local project, or a checkout."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from provisioner._base.errors import OutsideError
from provisioner._base.files import read_small
from provisioner.distributions.archive import MAX_METADATA_BYTES
from provisioner.distributions.git_client import git
from provisioner.distributions.metadata import Metadata
from provisioner.distributions.source_tree import tree_metadata

# A folder with one of these in it is an environment, a lock, a bundle or a cache.
_MARKS_OF_OTHER_THINGS = {"pyvenv.cfg", "conda-meta", ".provisioner", "stack.toml", ".unfinished", "CACHEDIR.TAG"}


def folder_metadata(folder: Path, root: Path | None = None) -> Metadata:
    """Read what a project states. With `root`, no link is followed out of that folder."""
    return tree_metadata(project_files(folder), lambda name: read_project_file(folder / name, root))


def read_project_file(path: Path, root: Path | None) -> str:
    """Return a file's text, or "" if there is none, or if it lies outside `root`."""
    text = read_small(str(path), MAX_METADATA_BYTES)
    if not text or (root and not path.resolve().is_relative_to(root.resolve())):
        return ""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def project_files(folder: Path) -> list[str]:
    """List a project's own files: not those that git ignores, that a build leaves, or that belong to other things."""
    ignored = {".git", "build", *_ignored_by_git(folder)}
    found = []
    for parent, folders, files in os.walk(folder):
        prefix = "" if parent == str(folder) else f"{os.path.relpath(parent, folder)}/"
        if prefix and _MARKS_OF_OTHER_THINGS & {*folders, *files}:
            folders.clear()
            continue
        links = [name for name in folders if os.path.islink(f"{parent}/{name}")]
        folders[:] = [name for name in folders if prefix + name not in ignored and not _is_leftover(name)]
        found += [prefix + name for name in (*files, *links) if prefix + name not in ignored and name != ".git"]
    return sorted(found)


def _ignored_by_git(folder: Path) -> list[str]:
    with suppress(OutsideError):  # The folder is in no repository, or there is no git.
        listing = git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", folder=folder)
        return [name.rstrip("/") for name in listing.split("\0")]
    return []


def _is_leftover(name: str) -> bool:
    return name in (".git", "__pycache__") or name.endswith(".egg-info")
