"""A build context as a stream or as a folder of links, so that gigabytes of wheels need not be copied."""

from __future__ import annotations

import json
import os
import shutil
import tarfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from provisioner._base.events import Event, Reporter
from provisioner.catalog.images import Images
from provisioner.index.client import IndexClient
from provisioner.install.fetching import fetch_all
from provisioner.install.folder import bundled_files
from provisioner.install.step_files import MANIFEST_FILE, file_name, needed_by, render_installer
from provisioner.lockfile.model import Lock

_CHUNK_BYTES = 1 << 20


def folder_files(folder: Path) -> dict[str, Path]:
    """Return every file of a lock folder, by its path in the context."""
    return {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}


def todays_installer(lock: Lock, folder: Path, images: Images, scratch: Path) -> dict[str, Path]:
    """Write today's installer into `scratch`, so that its fixes reach an old lock. Return its files by their paths."""
    texts = render_installer(lock, images, bundled_files(folder, lock))
    # The Dockerfile stays as it is, and so does what goes with it: it may come from a catalog that is not given now.
    stored = {"base_brings", "base_tools"}
    with suppress(OSError, ValueError, AttributeError):
        kept = {key: value for key, value in json.loads((folder / MANIFEST_FILE).read_bytes()).items() if key in stored}
        texts[MANIFEST_FILE] = json.dumps(json.loads(texts[MANIFEST_FILE]) | kept, indent=2) + "\n"
    for name, text in texts.items():
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_text(text, encoding="utf-8")
    return {name: scratch / name for name in texts}


def fetched_files(lock: Lock, folder: Path, client: IndexClient, report: Reporter) -> dict[str, Path]:
    """Each step's files, placed in that step's folder, where the installer looks first.

    They are fetched here, so the index's address, credentials and certificates never reach the engine.
    """
    fetched = fetch_all(lock, folder, client, report)
    return {
        f"steps/{step.name}/{file_name(package)}": fetched[file_name(package)]
        for step in lock.steps
        for package in needed_by(lock, step)
        if package.origin != "file"
    }


@contextmanager
def context_folder(files: Mapping[str, Path], scratch: Path) -> Iterator[Path]:
    """Lay the files out in a folder under `scratch`. They are hard links where the disk allows it."""
    folder = scratch / "context"  # BuildKit knows a context by this name, and sends only what has changed.
    try:
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(path.resolve(), folder / name)
            except OSError:
                shutil.copy2(path, folder / name)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class TarStream:
    """Owners, times and the umask are left out, so that they cannot upset the layer cache.

    It has a length because the engine holds back a build's output until it has seen the end of the request, and it
    may never read as far as the end of a chunked one.
    """

    def __init__(self, files: Mapping[str, Path], report: Reporter) -> None:
        self._report = report
        self._members = []
        for name, path in files.items():
            member, status = tarfile.TarInfo(name), path.stat()
            member.size, member.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
            self._members.append((member.tobuf(tarfile.PAX_FORMAT), path, member.size))

    def __len__(self) -> int:
        return sum(len(header) + size + _padding(size) for header, _, size in self._members) + 2 * tarfile.BLOCKSIZE

    def __iter__(self) -> Iterator[bytes]:
        done, total = 0, sum(size for _, _, size in self._members)
        for header, path, size in self._members:
            yield header
            with path.open("rb") as stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    done += len(chunk)
                    self._report(
                        Event("status", "sending the context", task="build", done=done, total=total, in_bytes=True)
                    )
                    yield chunk
            yield bytes(_padding(size))
        yield bytes(2 * tarfile.BLOCKSIZE)


def _padding(size: int) -> int:
    return -size % tarfile.BLOCKSIZE
