"""A git URL and revision to a commit, and to the files of that commit."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from provisioner._base import process
from provisioner._base.errors import InputError, OutsideError
from provisioner._base.text import hide_secrets
from provisioner.catalog.source_builds import COMMIT, git_url, inner_path
from provisioner.distributions.metadata import Metadata
from provisioner.distributions.sdist import WANTED, tree_metadata

_TIME_LIMIT = 600


def split_git_url(url: str) -> tuple[str, str, str | None]:
    """`git+URL@REVISION#subdirectory=PATH` as its three parts."""
    parts = urlsplit(url.removeprefix("git+"))
    path, at, revision = parts.path.rpartition("@")
    folder = parse_qs(parts.fragment).get("subdirectory")
    repository = git_url(f"{parts.scheme}://{parts.netloc}{path if at else parts.path}")
    return repository, revision if at else "HEAD", inner_path(folder[0]) if folder else None


def commit_of(url: str, revision: str) -> str:
    """Ask the repository which commit a branch or a tag names."""
    if COMMIT.fullmatch(revision):
        return revision
    if not re.fullmatch(r"\w[\w./+-]*", revision):
        raise InputError(f"`{revision}` is not a branch, a tag or a commit")
    listing = _git("ls-remote", "--", url, revision, f"{revision}^{{}}")
    commits = {name: commit for commit, _, name in (line.partition("\t") for line in listing.splitlines())}
    for name in (f"refs/tags/{revision}^{{}}", f"refs/tags/{revision}", f"refs/heads/{revision}", revision):
        if name in commits:
            return commits[name]
    hint = "A commit must be given whole, with its 40 digits."
    raise InputError(f"{hide_secrets(url)} has no branch or tag `{revision}`", hint=hint)


def git_metadata(url: str, commit: str, subdirectory: str | None) -> Metadata:
    """Fetch one commit, and read what it states without building it."""
    return tree_metadata(git_files(url, commit, subdirectory, WANTED.fullmatch))


def git_files(url: str, commit: str, subdirectory: str | None, is_wanted: Callable[[str], object]) -> dict[str, str]:
    """Fetch one commit, and return each file's path with its text. The text is empty unless the file is wanted."""
    with tempfile.TemporaryDirectory(prefix="provisioner-") as folder:
        _git("init", "--quiet", "--bare", folder)
        _git("fetch", "--quiet", "--depth=1", "--", url, commit, folder=Path(folder))
        tree = f"{commit}:{subdirectory.rstrip('/') + '/' if subdirectory else ''}"
        names = _git("ls-tree", "-r", "-z", "--name-only", tree, folder=Path(folder)).split("\0")
        return {name: _git("show", tree + name, folder=Path(folder)) if is_wanted(name) else "" for name in names}


def _git(*arguments: str, folder: Path | None = None) -> str:
    # A pre-commit hook runs with these set to the user's own repository.
    inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in inherited}
    command = ["git", *(["--git-dir", str(folder)] if folder else []), *arguments]
    try:
        done = process.run(command, env=environment | {"GIT_TERMINAL_PROMPT": "0"}, timeout=_TIME_LIMIT)
    except process.ProgramMissingError as error:
        raise OutsideError("a package comes from git, and git is not installed") from error
    if done.status:
        raise OutsideError(hide_secrets(f"`git {arguments[0]}` failed: {done.stderr.strip()}"))
    return done.stdout.encode(errors="surrogateescape").decode(errors="replace")
