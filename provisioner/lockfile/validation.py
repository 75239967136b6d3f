"""Checks on what a lock names, since its text goes into scripts, paths and command lines."""

from __future__ import annotations

import re

from provisioner._base.tables import Table
from provisioner.catalog.source_builds import COMMIT, git_url, inner_path
from provisioner.lockfile.model import LockedFile
from provisioner.model.origin import GitSource

NAME = re.compile(r"[a-z0-9][a-z0-9-]*")
URL = re.compile(r"(https?|file)://\S+")
MINOR_VERSION = re.compile(r"[0-9]\.[0-9]{1,2}")
_FILE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]*")
_SHA256 = re.compile(r"[0-9a-f]{64}")


def matching(table: Table, key: str, pattern: re.Pattern[str], value: str | None = None) -> str:
    text = table.text(key) if value is None else value
    if not pattern.fullmatch(text):
        raise table.error(key, f"`{text[:200]}` is not valid here")
    return text


def read_file(table: Table) -> LockedFile:
    path, size = table.optional_text("path"), table.integer("size", -1)
    return LockedFile(
        name=matching(table, "name", _FILE_NAME),
        sha256=matching(table.table("hashes"), "sha256", _SHA256),
        size=None if size < 0 else size,
        url=matching(table, "url", URL) if "url" in table or not path else None,
        path=path and table.parsed("path", inner_path, path),
    )


def read_git(table: Table) -> GitSource:
    folder = table.optional_text("subdirectory")
    return GitSource(
        url=table.parsed("url", git_url, table.text("url")),
        commit=matching(table, "commit-id", COMMIT),
        subdirectory=folder and table.parsed("subdirectory", inner_path, folder),
    )
