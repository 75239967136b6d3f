"""Finding the wheel that a package came from, and getting it onto this disk."""

from __future__ import annotations

import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from provisioner._base.errors import OutsideError, ProvisionerError
from provisioner._base.events import Event, Reporter
from provisioner._base.parallel import Once
from provisioner._base.storage import cache_folder, sha256_of
from provisioner.doctor.case import Case
from provisioner.doctor.drift import same_version
from provisioner.environment.collector.interpreter import MAX_METADATA_BYTES, read_small
from provisioner.environment.snapshot import Package
from provisioner.index.client import IndexClient
from provisioner.index.http import local_path
from provisioner.index.pages import IndexFile
from provisioner.index.remote_zip import RangesUnsupportedError, RemoteFile
from provisioner.index.settings import DEFAULT_INDEX, Indexes
from provisioner.lockfile.model import LockedPackage

T = TypeVar("T")
R = TypeVar("R")
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, UnicodeError)
_PARALLEL_DOWNLOADS = 8
_OLD_PLATFORMS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class OtherBuildError(Exception):
    """The wheel is sound, but is not the one that was installed."""


@dataclass(frozen=True)
class Download:
    """A wheel or a source package, and where it is."""

    name: str
    url: str
    sha256: str | None
    size: int | None
    index: str = ""

    @property
    def cached(self) -> Path:
        return cache_folder("wheels") / (self.sha256 or "unhashed") / self.name

    @property
    def at_hand(self) -> Path | None:
        return local_path(self.url) or (self.cached if self.sha256 and self.cached.is_file() else None)


def damaged_wheel(wheel: Download | Path, error: Exception) -> OutsideError:
    return OutsideError(f"`{wheel.name}` is not a sound wheel: {error}")


def _metadata_file(archive: zipfile.ZipFile, name: str) -> str:
    with archive:
        for member in archive.infolist():
            if member.filename.endswith(f".dist-info/{name}") and member.filename.count("/") == 1:
                with archive.open(member) as stream:
                    return stream.read(MAX_METADATA_BYTES).decode(errors="replace")
    raise zipfile.BadZipFile(f"it has no {name}")


class Wheels:
    """Safe to share between threads. It makes no request until one is needed."""

    def __init__(self, case: Case, indexes: Indexes, lock_folder: Path | None, report: Reporter) -> None:
        self._case, self._indexes, self.lock_folder, self._report = case, indexes, lock_folder, report
        self._client: Once[IndexClient] = Once()
        self._remote: Once[RemoteFile | None] = Once()
        self._fetched: Once[Path] = Once()
        self._mutex = threading.Lock()
        self.expected_bytes = self._counted = 0

    @property
    def client(self) -> IndexClient:
        vendors = {**self._case.catalog.indexes, **(self._case.lock.indexes if self._case.lock else {})}
        return self._client.get(None, lambda: IndexClient(self._indexes, vendors))

    def each(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """In parallel. The first failure, or Ctrl-C, stops the other transfers."""
        with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
            try:
                return list(pool.map(work, items))
            except OtherBuildError:  # Another plan follows, which needs the connection and the other files.
                raise
            except BaseException:
                self.client.http.cancel()
                pool.shutdown(cancel_futures=True)
                raise

    def locked(self, package: LockedPackage) -> Download:
        """From the lock folder if it is a bundle, else from the cache, else from the package's own index."""
        file, index = package.file, package.index or DEFAULT_INDEX
        assert file
        assert self.lock_folder
        url = (self.lock_folder / (file.path or f"wheels/{file.name}")).absolute().as_uri()
        found = Download(file.name, url, file.sha256, file.size, index)
        if found.at_hand and found.at_hand.is_file():
            return found
        if package.origin == "file":
            raise ProvisionerError(f"`{found.at_hand}` is part of the lock, and is missing")
        if found.cached.is_file() and self._is_sound(found.cached, file.sha256):
            url = found.cached.as_uri()
        elif package.origin == "url":
            linked = (other.url for other in self.client.linked_files(package.name) if other.name == file.name)
            url = next(linked, file.url or "")
        else:
            url = self.client.locate(package.name, file.name, index, file.sha256).url
        return Download(file.name, url, file.sha256, file.size, index)

    def candidates(self, name: str, version: str, like: Package | None) -> Iterator[Download]:
        """Wheels of this version for this interpreter, the likeliest first. Indexes are asked only if need be."""
        locked = self._case.lock and self._case.lock.by_name.get(name)
        if locked and locked.origin != "provided":
            yield from [self.locked(locked)] if locked.file and locked.file.is_wheel else []
            return
        if like and like.receipt and like.receipt.identity.isalnum():
            for kept in (cache_folder("wheels") / like.receipt.identity).glob("*.whl"):
                if self._is_sound(kept, like.receipt.identity):
                    yield Download(kept.name, kept.as_uri(), like.receipt.identity, None)
        yield from self._fitting(self.client.linked_files(name), version, like, "")
        if not like or like.origin in ("index", "wheel"):
            index = self._index_of(name, version, like)
            yield from self._fitting(self.client.files(name, index), version, like, index)

    def remote(self, wheel: Download) -> RemoteFile | None:
        """None if the server does not do ranges."""

        def begin() -> RemoteFile | None:
            try:
                return RemoteFile(self.client.http, wheel.url, wheel.size)
            except RangesUnsupportedError:
                return None

        return self._remote.get(wheel.url, begin)

    def peek(self, wheel: Download) -> zipfile.ZipFile | None:
        """The wheel's directory, if it can be had without the whole. Nothing in it is verified."""
        try:
            source = wheel.at_hand or self.remote(wheel)
            return zipfile.ZipFile(source) if source else None
        except (*ZIP_ERRORS, RangesUnsupportedError, ValueError, OSError):
            return None

    def metadata_file(self, wheel: Download, name: str) -> str:
        """By range request where that works."""
        with suppress(*ZIP_ERRORS, RangesUnsupportedError):
            if not wheel.at_hand and (archive := self.peek(wheel)):
                return _metadata_file(archive, name)
        try:
            return _metadata_file(zipfile.ZipFile(self.fetch(wheel)), name)
        except ZIP_ERRORS as error:
            raise damaged_wheel(wheel, error) from error

    def fetch(self, file: Download) -> Path:
        """The whole file, held against its hash."""
        return self._fetched.get(file.url, lambda: self._fetch(file))

    def _fetch(self, file: Download) -> Path:
        from filelock import FileLock

        if here := local_path(file.url):
            if file.sha256 and not self._is_sound(here, file.sha256):
                raise OutsideError(f"`{here}` is not the expected file: its SHA-256 should be {file.sha256}")
            return here
        file.cached.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{file.cached}.lock"):  # Runs in other environments share the cache.
            found = self.client.http.download(file.url, file.cached, file.sha256, self._count)
            verified = replace(file, sha256=found).cached
            verified.parent.mkdir(exist_ok=True)
            return file.cached.replace(verified)

    def _is_sound(self, path: Path, sha256: str) -> bool:
        return self._fetched.get((path, sha256), lambda: path if sha256_of(path) == sha256 else Path()) == path

    def _count(self, size: int) -> None:
        with self._mutex:
            self._counted += size
        total = self.expected_bytes or None
        self._report(Event("status", "downloading", task="fetch", done=self._counted, total=total))

    def _fitting(self, files: list[IndexFile], version: str, like: Package | None, index: str) -> list[Download]:
        stated = read_small(f"{self._case.snapshot.folder_of(like)}/WHEEL") if like else None
        ranked = []
        for file in files:
            try:
                _, found, build, tags = parse_wheel_filename(file.name)
            except InvalidWheelFilename:
                continue
            ranks = [self._tag_ranks[tag] for tag in tags if tag in self._tag_ranks]
            if ranks and same_version(str(found), version):
                as_installed = any(f"Tag: {tag}" in (stated or "") for tag in tags)
                ranked.append(((as_installed, -min(ranks), build), file))
        ranked.sort(key=lambda entry: entry[0], reverse=True)
        return [Download(file.name, file.url, file.sha256, file.size, index) for _, file in ranked]

    @cached_property
    def _tag_ranks(self) -> dict[Tag, int]:
        python = self._case.snapshot.interpreter
        version = tuple(map(int, python.python.split(".")))
        platforms = []
        for minor in range(int((python.glibc or "2.0").split(".")[1]), 4, -1):
            platforms += [
                f"{name}_{python.arch}" for name in (f"manylinux_2_{minor}", _OLD_PLATFORMS.get(minor)) if name
            ]
        platforms += [f"musllinux_1_{minor}_{python.arch}" for minor in (2, 1) if not python.glibc]
        platforms.append(f"linux_{python.arch}")
        short = f"cp{version[0]}{version[1]}"
        tags = [
            *cpython_tags(version, [short + python.abi_flags], platforms),
            *compatible_tags(version, short, platforms),
        ]
        return {tag: rank for rank, tag in reversed(list(enumerate(tags)))}

    def _index_of(self, name: str, version: str, like: Package | None) -> str:
        """A package that is bound to a vendor's index never comes from another."""
        catalog = self._case.catalog
        if like and like.receipt and like.receipt.index in self.client.urls:
            return like.receipt.index
        component = catalog.of_package(name, self._case.vendor)
        if component:
            label = version.partition("+")[2]
            for release in catalog.releases.get(component.follows or component.name, ()):
                if release.index and (
                    release.pin == version or (label and release.labelled and release.build == label)
                ):
                    return release.index
        bound = (key for key, index in catalog.vendor_indexes.items() if name in index.packages)
        return next((key for key in bound if catalog.vendor_indexes[key].vendor == self._case.vendor), DEFAULT_INDEX)
