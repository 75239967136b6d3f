"""What a file requires, read without running it and mostly without downloading it."""

from __future__ import annotations

import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from email.parser import HeaderParser
from pathlib import Path
from typing import IO

from provisioner._base.storage import cache_folder, write_atomically
from provisioner.index.http import Http, HttpError, local_path
from provisioner.index.pages import IndexFile
from provisioner.index.remote_zip import RangesUnsupportedError, RemoteFile

MAX_METADATA_BYTES = 16 * 1024 * 1024
_SMALL_WHEEL = 128 * 1024
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


@dataclass(frozen=True, kw_only=True)
class Metadata:
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    python: str | None = None
    version: str | None = None
    build_requires: tuple[str, ...] = ()
    obstacle: str | None = None  # why a source package cannot be locked unless it is declared


def parse_metadata(text: str) -> Metadata:
    headers = HeaderParser().parsestr(text.replace("\r\n", "\n").partition("\n\n")[0])

    def values(name: str) -> tuple[str, ...]:
        return tuple(" ".join(str(value).split()) for value in headers.get_all(name, ()))

    return Metadata(
        requires=values("Requires-Dist"),
        extras=values("Provides-Extra"),
        python=next(iter(values("Requires-Python")), None),
        version=next(iter(values("Version")), None),
    )


def cached_by_hash(sha256: str | None, read: Callable[[], Metadata]) -> Metadata:
    """A file's metadata never changes, so its hash is all the key that it needs."""
    if sha256 is None:
        return read()
    path = cache_folder("metadata-1") / f"{sha256}.json"
    with suppress(OSError, ValueError, TypeError, AttributeError):
        stored = json.loads(path.read_bytes())
        return Metadata(**{key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()})  # type: ignore[arg-type]
    metadata = read()
    with suppress(OSError):
        write_atomically(path, json.dumps(asdict(metadata)).encode(), durable=False)
    return metadata


def wheel_metadata(http: Http, file: IndexFile) -> Metadata:
    url = file.url
    try:
        if path := local_path(url):
            return _from_wheel(path, url)
        if file.has_metadata:
            try:
                metadata = parse_metadata(http.get(url + ".metadata").body.decode(errors="replace"))
                if metadata.version:
                    return metadata
            except HttpError as error:
                if error.status != 404:
                    raise
        if not file.size or file.size > _SMALL_WHEEL:
            with suppress(RangesUnsupportedError):
                return _from_wheel(RemoteFile(http, url, file.size), url)  # type: ignore[arg-type]
        with tempfile.TemporaryDirectory(prefix="provisioner-") as folder:
            http.download(url, Path(folder, file.name), file.sha256)
            return _from_wheel(Path(folder, file.name), url)
    except ZIP_FAULTS as error:
        raise HttpError(url, f"wrong bytes: this is not a sound wheel ({error})") from error


def _from_wheel(wheel: Path | IO[bytes], url: str) -> Metadata:
    with zipfile.ZipFile(wheel) as archive:
        for member in reversed(archive.infolist()):
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", member.filename) and member.file_size < MAX_METADATA_BYTES:
                return parse_metadata(archive.read(member).decode(errors="replace"))
    raise HttpError(url, "the wheel has no METADATA")
