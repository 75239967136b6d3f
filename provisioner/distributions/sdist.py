"""Source packages and git checkouts that nobody has declared. Only pure Python with static metadata will do."""

from __future__ import annotations

import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from provisioner._base.errors import InputError
from provisioner._base.tables import parse_toml
from provisioner.distributions.archive import MAX_METADATA_BYTES, ZIP_FAULTS
from provisioner.distributions.metadata import Metadata, parse_metadata
from provisioner.distributions.store import Download, Store
from provisioner.index.http import HttpError
from provisioner.index.pages import IndexFile

MAX_SOURCE_BYTES = 64 * 1024 * 1024
_NATIVE = re.compile(r"\.(c|cc|cpp|cxx|cu|mu|pyx|rs|f|f90|go)$", re.IGNORECASE)
_NOT_BUILT = re.compile(r"(^|/)(tests?|docs?|examples?|benchmarks?)/")
WANTED = re.compile(r"PKG-INFO|pyproject\.toml|([^/]+/)?[^/]+\.egg-info/(requires\.txt|PKG-INFO)")
_LEGACY_BUILD = ("setuptools", "wheel")


def sdist_metadata(store: Store, file: IndexFile) -> Metadata:
    """Download a source package into the store, and read what it states without building it."""
    if (file.size or 0) > MAX_SOURCE_BYTES:
        return Metadata(obstacle=f"is larger than {MAX_SOURCE_BYTES >> 20} MiB")
    path = store.fetch(Download.from_index(file))
    try:
        return tree_metadata(dict(_members(path)))
    except (tarfile.TarError, *ZIP_FAULTS) as error:
        raise HttpError(file.url, f"wrong bytes: this is not a sound archive ({error})") from error


def _members(path: Path) -> Iterator[tuple[str, str]]:
    """Each file's path below the top folder, with its text if that matters. Nothing is unpacked."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                name = entry.filename.partition("/")[2]
                wanted = WANTED.fullmatch(name) and entry.file_size < MAX_METADATA_BYTES
                yield name, archive.read(entry).decode(errors="replace") if wanted else ""
        return
    with tarfile.open(path) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            name = member.name.removeprefix("./").partition("/")[2]
            stream = tar.extractfile(member) if WANTED.fullmatch(name) and member.size < MAX_METADATA_BYTES else None
            yield name, stream.read().decode(errors="replace") if stream else ""


def tree_metadata(files: Mapping[str, str]) -> Metadata:
    if native := next((name for name in files if _NATIVE.search(name) and not _NOT_BUILT.search(name)), None):
        return Metadata(obstacle=f"holds compiled code ({native})")
    try:
        pyproject = parse_toml(files.get("pyproject.toml", ""), "pyproject.toml")
        build = _texts(pyproject.get("build-system", {}).get("requires", _LEGACY_BUILD))
        metadata = _from_pyproject(pyproject.get("project")) or _from_sdist_files(files)
    except (InputError, AttributeError, TypeError):
        return Metadata(obstacle="has a pyproject.toml that cannot be read")
    if metadata is None:
        return Metadata(obstacle="states its requirements only when it is built")
    return replace(metadata, build_requires=build)


def _texts(items: Iterable[object]) -> tuple[str, ...]:
    return tuple(" ".join(str(item).split()) for item in items)


def _from_pyproject(project: Any) -> Metadata | None:
    if not project or {"dependencies", "optional-dependencies"} & set(project.get("dynamic", ())):
        return None
    extras = project.get("optional-dependencies", {})
    optional = (_under(line, f'extra == "{extra}"') for extra, lines in extras.items() for line in _texts(lines))
    return Metadata(
        requires=(*_texts(project.get("dependencies", ())), *_texts(optional)),
        extras=_texts(extras),
        python=project.get("requires-python"),
        version=project.get("version"),
    )


def _from_sdist_files(files: Mapping[str, str]) -> Metadata | None:
    info = files.get("PKG-INFO", "")
    metadata = parse_metadata(info)
    egg_info = sorted(name for name in files if ".egg-info/" in name and WANTED.fullmatch(name))
    is_static = re.match(r"Metadata-Version: 2\.[2-9]", info) and not re.search(r"(?im)^Dynamic: requires-dist", info)
    if metadata.requires or is_static:
        return metadata
    if not egg_info:
        return None
    requires, condition = [], ""
    for line in map(str.strip, files[egg_info[-1]].splitlines() if egg_info[-1].endswith(".txt") else ()):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            condition = " and ".join(filter(None, (marker and f"({marker})", extra and f'extra == "{extra}"')))
        elif line:
            requires.append(_under(line, condition))
    return replace(metadata, requires=tuple(requires))


def _under(requirement: str, condition: str) -> str:
    name, _, marker = requirement.partition(";")
    both = " and ".join(filter(None, (marker.strip() and f"({marker.strip()})", condition)))
    return f"{name.strip()} ; {both}" if both else name
