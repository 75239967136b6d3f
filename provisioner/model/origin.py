"""Where a package comes from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# index: found by file name on the index named in `LockedPackage.index`, or on any mirror of it.
# url: at `LockedFile.url` alone.  file: inside the lock folder, at `LockedFile.path`.
# git: built from a commit.  provided: already there, and never installed.
Origin = Literal["index", "url", "file", "git", "provided"]


@dataclass(frozen=True, kw_only=True)
class GitSource:
    url: str
    commit: str
    subdirectory: str | None = None
