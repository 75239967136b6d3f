"""A build context as a stream, so that gigabytes of wheels are never copied to a temporary file."""

from __future__ import annotations

import tarfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from provisioner.events import Event, Reporter
from provisioner.images.fetching import fetch_all
from provisioner.images.step_files import file_name, needed_by
from provisioner.index.client import IndexClient
from provisioner.locking.model import Lock, LockedPackage
from provisioner.storage import cache_folder

_CHUNK_BYTES = 1 << 20


def folder_files(folder: Path) -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def fetched_files(lock: Lock, folder: Path, client: IndexClient, report: Reporter) -> dict[str, Path]:
    """Each step's files, placed in that step's folder, where the installer looks first.

    They are fetched here, so the index's address, credentials and certificates never reach the engine.
    """
    fetched = fetch_all(lock, folder, _place_in_cache, client, report)
    return {
        f"steps/{step.name}/{file_name(package)}": fetched[file_name(package)]
        for step in lock.steps
        for package in needed_by(lock, step)
        if package.origin != "file"
    }


def _place_in_cache(package: LockedPackage, fetch: Callable[[Path], None]) -> Path:
    from filelock import FileLock

    place = cache_folder("wheels") / (package.file.sha256 if package.file else "git")
    place.mkdir(parents=True, exist_ok=True)
    with FileLock(place / ".lock"):
        fetch(place / file_name(package))
    return place / file_name(package)


def tar_stream(files: Mapping[str, Path], report: Reporter) -> Iterator[bytes]:
    """Owners, times and the umask are left out, so that they cannot upset the layer cache."""
    done, total = 0, sum(path.stat().st_size for path in files.values())
    for name, path in files.items():
        member, status = tarfile.TarInfo(name), path.stat()
        member.size, member.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
        yield member.tobuf(tarfile.PAX_FORMAT)
        with path.open("rb") as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                done += len(chunk)
                report(Event("status", "sending the context", task="build", done=done, total=total))
                yield chunk
        if padding := -member.size % tarfile.BLOCKSIZE:
            yield bytes(padding)
    yield bytes(2 * tarfile.BLOCKSIZE)
