"""Links the installed libraries, or takes the last result if no file or folder that it rests on has changed."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from contextlib import suppress
from typing import Any

from provisioner._base.files import list_folder, read_small
from provisioner.environment.collector.packages import Installed
from provisioner.native.names import is_library_name

_MAX_CACHE_BYTES = 256 * 2**20
_KEPT_FILES = 64  # two for each environment


def link_libraries(
    packages: list[Installed],
    libraries: dict[str, list[str]],
    claims: dict[str, Any],
    interpreter: dict[str, Any],
    depth: str,
    wanted: dict[str, Any] | None,
) -> dict[str, Any]:
    """Return the snapshot's keys about native libraries. A deep run trusts no cached value."""
    if wanted is None:
        return {}
    owners = {path: claims[path][0][0] for paths in libraries.values() for path in paths}
    owners.update(_conda_libraries(packages, interpreter["prefix"]))
    if not owners:
        return {"libraries": []}
    sites = {number: packages[number].site for number in owners.values()}
    cache = _Cache(wanted["cache"], interpreter["executable"], trusted=depth != "deep")
    question = _digest([sorted(owners.items()), sorted(sites.items()), os.environ.get("LD_LIBRARY_PATH"), wanted])
    last = cache.read("result", question)
    if last and all(stamp(path) == seen for path, seen in last["stamps"].items()):
        return dict(last["result"])

    from provisioner.environment.collector.linking import Disk, describe_libraries

    disk = Disk(interpreter, cache.read("facts", str(wanted["code"])) or {}, deep=depth == "deep")
    result = describe_libraries(disk, owners, sites, wanted)
    cache.write("facts", str(wanted["code"]), disk.stored)
    cache.write("result", question, {"stamps": disk.stamps, "result": result})
    return result


def stamp(path: str) -> list[int] | None:
    """Return what changes when a file is written or replaced, or when a folder gains or loses a name."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ino, status.st_mode]


def _conda_libraries(packages: list[Installed], prefix: str) -> dict[str, int]:
    """Some of conda's packages have no RECORD. Their files are in conda's own lists."""
    unlisted = [package for package in packages if package.facts["installer"] == "conda" and not package.rows]
    folder = os.path.join(prefix, "conda-meta")
    owners = {}
    for name in list_folder(folder) if unlisted else ():
        text = read_small(os.path.join(folder, name)) or ""
        for package in unlisted:
            if f"site-packages/{package.facts['folder']}" in text:
                paths = filter(is_library_name, re.findall(r'"(lib/[^"]+)"', text))
                owners.update({os.path.join(prefix, path): package.number for path in paths})
    return owners


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


class _Cache:
    """The files of one environment on one host. Nodes may share a home folder, and have other system libraries."""

    def __init__(self, folder: str | None, executable: str, *, trusted: bool) -> None:
        self._folder = folder
        self._name = _digest([executable, sys.version, os.uname().nodename])[:32]
        self._trusted = trusted

    def read(self, kind: str, question: str) -> Any:
        if not self._folder or not self._trusted:
            return None
        text = read_small(os.path.join(self._folder, f"{self._name}.{kind}"), _MAX_CACHE_BYTES) or ""
        check, _, content = text.partition("\n")
        return json.loads(content) if check == _check(question, content) else None

    def write(self, kind: str, question: str, value: Any) -> None:
        if not self._folder:
            return
        content = json.dumps(value, separators=(",", ":"))
        path = os.path.join(self._folder, f"{self._name}.{kind}")
        scratch = f"{path}.{os.urandom(6).hex()}"
        with suppress(OSError):  # A cache that cannot be written only costs time.
            os.makedirs(self._folder, exist_ok=True)
            with open(scratch, "w", encoding="ascii") as stream:
                stream.write(f"{_check(question, content)}\n{content}")
            os.replace(scratch, path)
            files = [os.path.join(self._folder, name) for name in list_folder(self._folder)]
            for old in sorted(files, key=os.path.getmtime)[:-_KEPT_FILES]:
                os.unlink(old)


def _check(question: str, content: str) -> str:
    """A damaged file fails this check as an outdated one does."""
    return hashlib.sha256(f"{question}\n{content}".encode(errors="replace")).hexdigest()
