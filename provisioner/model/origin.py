"""Where a package comes from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# index: found by file name on the index named in `LockedPackage.index`, or on any mirror of it.
# url: at `LockedFile.url` alone.  file: inside the lock folder, at `LockedFile.path`.
# git: built from a commit.  folder: built from a local project.  provided: already there, and never installed.
Origin = Literal["index", "url", "file", "git", "folder", "provided"]


@dataclass(frozen=True, kw_only=True)
class GitSource:
    """One commit of a repository, and the folder in it that holds the package."""

    url: str
    commit: str
    subdirectory: str | None = None


@dataclass(frozen=True, kw_only=True)
class LocalProject:
    """A project's own folder. In a lock, `path` is relative to the lock folder."""

    path: str
    editable: bool = False
