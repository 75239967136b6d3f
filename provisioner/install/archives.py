"""Packing a git checkout or a local project into one file, for a bundle or an image."""

from __future__ import annotations

import hashlib
import os
import tarfile
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from provisioner._base.errors import OutsideError, ProvisionerError
from provisioner._base.text import read_text
from provisioner.distributions.git_client import check_out, git
from provisioner.lockfile.files import STACK_FILE
from provisioner.lockfile.model import LockedPackage
from provisioner.model.origin import GitSource

_ARCHIVE_TIME = 946684800  # the year 2000: a wheel cannot hold a date before 1980
# A folder with one of these in it is an environment, a lock, a bundle or a cache.
_MARKS_OF_OTHER_THINGS = {"pyvenv.cfg", "conda-meta", ".provisioner", STACK_FILE, ".unfinished", "CACHEDIR.TAG"}


def project_folder(package: LockedPackage, lock_folder: Path) -> Path:
    """Return the folder of a local project, or raise an error if it is not there."""
    assert package.project
    folder = (lock_folder.resolve() / package.project.path).resolve()
    if not any((folder / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise ProvisionerError(
            f"`{package.name}` is a local project, and `{folder}` does not hold it",
            hint=f"The lock expects it at `{package.project.path}`, seen from the lock folder. Lock again if it moved.",
        )
    return folder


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


def project_state(folder: Path) -> str:
    """Return a digest that changes when one of the project's files does."""
    statuses = ((name, (folder / name).lstat()) for name in project_files(folder))
    state = [(name, status.st_size, status.st_mtime_ns) for name, status in statuses]
    return hashlib.sha256(repr(state).encode()).hexdigest()


def archive_project(folder: Path, to: Path) -> None:
    """Pack a project's own files, without those that its `.dockerignore` names. The same files give the same bytes."""
    names = project_files(folder)
    if (folder / ".dockerignore").is_file():
        from docker.utils.build import PatternMatcher

        lines = (line.strip() for line in read_text(folder / ".dockerignore").splitlines())
        matcher = PatternMatcher([line for line in lines if line and not line.startswith("#")])
        names = [name for name in names if not matcher.matches(Path(name))]

    def add_files(archive: tarfile.TarFile) -> None:
        for name in names:
            archive.add(folder / name, name, recursive=False, filter=_as_anyone_would_pack)

    _write(to, add_files)


def archive_checkout(source: GitSource, to: Path) -> None:
    """Pack a commit with its `.git`, from which many projects read their version."""
    with tempfile.TemporaryDirectory(prefix="provisioner-") as tree:
        check_out(source.url, source.commit, Path(tree))
        _write(to, lambda archive: archive.add(tree, ".", filter=_without_git_logs))


def _ignored_by_git(folder: Path) -> list[str]:
    with suppress(OutsideError):  # The folder is in no repository, or there is no git.
        listing = git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", folder=folder)
        return [name.rstrip("/") for name in listing.split("\0")]
    return []


def _is_leftover(name: str) -> bool:
    return name in (".git", "__pycache__") or name.endswith(".egg-info")


def _write(to: Path, fill: Callable[[tarfile.TarFile], None]) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    partial = to.with_name(to.name + ".part")
    with tarfile.open(partial, "w") as archive:
        fill(archive)
    partial.replace(to)


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def _as_anyone_would_pack(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    member.mtime = _ARCHIVE_TIME
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return None if member.isdev() else _without_owner(member)


def _without_git_logs(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """They may hold an address with its password."""
    parts = member.name.split("/")
    is_log = ".git" in parts and parts[-1] in ("FETCH_HEAD", "logs", "hooks")
    return None if is_log else _without_owner(member)
