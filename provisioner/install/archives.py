"""Packing a git checkout or a local project into one file, for a bundle or an image."""

from __future__ import annotations

import hashlib
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from provisioner._base.errors import ProvisionerError
from provisioner._base.text import read_text
from provisioner.distributions.folder import project_files
from provisioner.distributions.git_client import check_out
from provisioner.lockfile.model import LockedPackage
from provisioner.model.origin import GitSource

_ARCHIVE_TIME = 946684800  # the year 2000: a wheel cannot hold a date before 1980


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
        names = [name for name in names if not matcher.matches(name)]  # type: ignore[arg-type]

    def add_files(archive: tarfile.TarFile) -> None:
        for name in names:
            archive.add(folder / name, name, recursive=False, filter=_as_anyone_would_pack)

    _write(to, add_files)


def archive_checkout(source: GitSource, to: Path) -> None:
    """Pack a commit with its `.git`, from which many projects read their version."""
    with tempfile.TemporaryDirectory(prefix="provisioner-") as tree:
        check_out(source.url, source.commit, Path(tree))
        _write(to, lambda archive: archive.add(tree, ".", filter=_without_git_logs))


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
