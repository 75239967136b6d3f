"""Getting every file that a lock installs onto this disk: in parallel, resumably, and checked."""

from __future__ import annotations

import tarfile
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from multiprocessing.pool import ThreadPool
from pathlib import Path

from provisioner._base.errors import OutsideError, ProvisionerError
from provisioner._base.events import Event, Reporter
from provisioner._base.storage import sha256_of
from provisioner._base.text import hide_secrets
from provisioner.index.client import IndexClient
from provisioner.index.settings import DEFAULT_INDEX
from provisioner.install.portable.building import check_out
from provisioner.install.portable.steps import Failure, Package
from provisioner.install.step_files import file_name, git_entry, installed_packages
from provisioner.lockfile.model import Lock, LockedPackage

_PARALLEL_DOWNLOADS = 8
# Gives the path where a package's file belongs, by calling the function that it is handed with that path.
Placer = Callable[[LockedPackage, Callable[[Path], None]], Path]


def fetch_all(lock: Lock, folder: Path, place: Placer, client: IndexClient, report: Reporter) -> dict[str, Path]:
    """By file name. `folder` is the lock's own, whose `wheels/` is looked in first."""
    packages = sorted(installed_packages(lock), key=lambda package: -_size(package))
    total, mutex, received = sum(map(_size, packages)), threading.Lock(), dict[str, int]()
    stopped = threading.Event()

    def progress(package: LockedPackage, count: int) -> None:
        with mutex:
            name = file_name(package)
            received[name] = min(received.get(name, 0) + count, _size(package))
            done = sum(received.values())
            report(Event("status", f"{len(packages)} files", task="fetch", done=done, total=total or None))

    def fetch(package: LockedPackage) -> tuple[str, Path]:
        if stopped.is_set():
            raise CancelledError
        path = place(package, lambda to: _fetch(package, folder, to, client, lambda count: progress(package, count)))
        progress(package, _size(package))
        return file_name(package), path

    # This pool's threads are daemons, so Ctrl-C need not wait for a server that hangs.
    with ThreadPool(_PARALLEL_DOWNLOADS) as pool:
        try:
            return dict(pool.imap_unordered(fetch, packages))
        except BaseException as error:
            stopped.set()
            client.http.cancel()
            if isinstance(error, Exception):
                pool.close()
                pool.join()
            raise


def _size(package: LockedPackage) -> int:
    return (package.file and package.file.size) or 0


def _fetch(package: LockedPackage, folder: Path, to: Path, client: IndexClient, count: Callable[[int], None]) -> None:
    file = package.file
    if file is None:
        if not to.is_file():
            _archive_checkout(package, to)
        return
    if to.is_file() and sha256_of(to) == file.sha256:
        return
    at_hand = (folder / (file.path or f"wheels/{file.name}")).absolute()
    if package.origin == "file" or (at_hand.is_file() and at_hand != to.absolute()):
        if not at_hand.is_file():
            raise ProvisionerError(f"`{at_hand}` is part of the lock, and is missing")
        url = at_hand.as_uri()
    elif package.origin == "url":
        linked = (found.url for found in client.linked_files(package.name) if found.name == file.name)
        url = next(linked, file.url or "")
    else:
        url = client.locate(package.name, file.name, package.index or DEFAULT_INDEX, file.sha256).url
    client.http.download(url, to, file.sha256, count)


def _archive_checkout(package: LockedPackage, to: Path) -> None:
    """With its `.git`, from which many projects read their version."""
    assert package.git
    git = git_entry(package.git)
    to.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="provisioner-") as tree:
        try:
            check_out(Package(package.name, package.version, to.name, url=git["url"], commit=git["commit"]), Path(tree))
        except Failure as failure:
            raise OutsideError(hide_secrets(str(failure))) from failure
        partial = to.with_name(to.name + ".part")
        with tarfile.open(partial, "w") as archive:
            archive.add(tree, ".", filter=_without_traces)
        partial.replace(to)


def _without_traces(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Leave out who fetched it, and git's logs, which may hold an address with its password."""
    parts = member.name.split("/")
    if ".git" in parts and parts[-1] in ("FETCH_HEAD", "logs", "hooks"):
        return None
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
