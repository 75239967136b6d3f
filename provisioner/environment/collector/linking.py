"""Reads the installed libraries, and links them as this machine's loader would."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import translate
from typing import Any

from provisioner._base.files import is_below, list_folder, read_small
from provisioner.environment.collector.libraries import variable_folders
from provisioner.environment.collector.link_cache import stamp
from provisioner.native import elf
from provisioner.native.facts import LibraryFacts
from provisioner.native.linker import Linker, MissingSymbols

# A plain run searches the text of a library only if it has GPU code, and at most this many other bytes.
_MAX_TEXT_BYTES = 128 * 2**20
_SHOWN_SYMBOLS = 5
_LOADER_CACHE = "/etc/ld.so.cache"


class Disk:
    """This machine's libraries. `stamps` notes each file and folder that an answer rested on."""

    def __init__(self, interpreter: dict[str, Any], stored: dict[str, Any], *, deep: bool) -> None:
        self.stamps: dict[str, list[int] | None] = {}
        self.stored: dict[str, Any] = {}  # For each path, its stamp and its facts as JSON.
        self._earlier = stored
        self._deep = deep
        self._arch = interpreter["arch"]
        self._by_path: dict[str, LibraryFacts | None] = {}
        self._by_file: dict[str, LibraryFacts | None] = {}
        self._exports: dict[str, frozenset[str] | None] = {}
        self._listings: dict[str, set[str]] = {}
        self._conda_prefix = os.path.realpath(interpreter["prefix"]) if interpreter["kind"] == "conda" else None
        self.search_path = variable_folders("LD_LIBRARY_PATH")
        self.program_rpath = self._read_program_rpath()
        self._stamp(_LOADER_CACHE)
        cached = re.findall(r"/[!-~]+\.so[.\d]*(?=\0)", read_small(_LOADER_CACHE) or "")
        usual = [os.path.join(sys.base_prefix, "lib"), f"/usr/lib/{self._arch}-linux-gnu", "/usr/lib64", "/usr/lib"]
        self._system_folders = list(dict.fromkeys([*map(os.path.dirname, cached), *usual, "/lib64", "/lib"]))

    def open_own(self, path: str, *, text: bool) -> LibraryFacts | None:
        """Return a package's library, under this very path. `text` allows a search through its bytes."""
        return self._open(path, path, text=text)

    def open(self, path: str) -> LibraryFacts | None:
        """Return the library at this path."""
        if path not in self._by_path:
            folder, name = os.path.split(path)
            self._by_path[path] = None
            if name in self._list(folder):
                # Only the folder is resolved, so that the name stays that by which the library is asked for.
                self._by_path[path] = self._open(path, os.path.join(os.path.realpath(folder), name), text=False)
        return self._by_path[path]

    def find(self, name: str) -> LibraryFacts | None:
        """Return the library of this name in the system's usual folders."""
        found = (self.open(os.path.join(folder, name)) for folder in self._system_folders)
        return next(filter(None, found), None)

    def find_versions(self, name: str) -> Iterable[LibraryFacts]:
        """Return the system's libraries whose names begin with this one."""
        folders = [*self.search_path, *self._system_folders]
        paths = [
            os.path.join(folder, file) for folder in folders for file in self._list(folder) if file.startswith(name)
        ]
        return filter(None, map(self.open, paths))

    def is_in_environment(self, library: LibraryFacts) -> bool:
        """Say whether conda installed this library."""
        return self._conda_prefix is not None and is_below(os.path.realpath(library.path), self._conda_prefix)

    def origin(self, library: LibraryFacts) -> str:
        """Return the folder that the library's file is in."""
        return os.path.dirname(os.path.realpath(library.path) if os.path.islink(library.path) else library.path)

    def exports(self, library: LibraryFacts) -> frozenset[str] | None:
        """Read the symbols that a library defines."""
        if library.path not in self._exports:
            self._exports[library.path] = None
            with suppress(OSError, elf.NotALibraryError), open(library.path, "rb", buffering=0) as stream:
                self._exports[library.path] = elf.read_exports(stream, library.path)
        return self._exports[library.path]

    def _open(self, path: str, shown: str, *, text: bool) -> LibraryFacts | None:
        seen = self._stamp(path)
        if seen is None or not stat.S_ISREG(seen[-1]):
            return None
        real = os.path.realpath(path)
        if real not in self._by_file:
            facts = self._read(shown, seen, text=text)
            self._by_file[real] = facts if facts and facts.arch == self._arch else None
        return self._by_file[real]

    def _read(self, path: str, seen: list[int], *, text: bool) -> LibraryFacts | None:
        earlier = self._earlier.get(path)
        if earlier and earlier[0] == seen:
            self.stored[path] = earlier
            return LibraryFacts.from_json(earlier[1])
        try:
            with open(path, "rb", buffering=0) as stream:
                facts = elf.read_seekable(stream, path)
                if text and (self._deep or facts.gpu_code):
                    limit = None if self._deep else _MAX_TEXT_BYTES
                    facts = elf.read_seekable(stream, path, text=True, max_text_bytes=limit)
        except (OSError, elf.NotALibraryError):
            return None
        self.stored[path] = [seen, facts.to_json()]
        return facts

    def _read_program_rpath(self) -> list[str]:
        path = os.path.realpath(sys.executable)
        program = self._open(path, path, text=False)
        if program is None or program.runpath:
            return []
        return [re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: os.path.dirname(path), folder) for folder in program.rpath]

    def _list(self, folder: str) -> set[str]:
        if folder not in self._listings:
            self._stamp(folder or ".")
            self._listings[folder] = set(list_folder(folder or "."))
        return self._listings[folder]

    def _stamp(self, path: str) -> list[int] | None:
        if path not in self.stamps:
            self.stamps[path] = stamp(path)
        return self.stamps[path]


def describe_libraries(
    disk: Disk, owners: dict[str, int], sites: dict[int, str], wanted: dict[str, Any]
) -> dict[str, Any]:
    """Return the snapshot's keys about native libraries. `sites` gives each owner's import folder."""
    is_base, is_notable = _matcher(wanted["base"]), _matcher(wanted["notable"])
    own: dict[str, LibraryFacts] = {}
    for path in sorted(owners, key=lambda path: (os.path.islink(path), path)):
        # The libraries of run times and frameworks are the largest, and their names say what their text would.
        library = disk.open_own(path, text=not is_notable(os.path.basename(path)))
        if library and library.path in owners:
            own[library.path] = library
    linker = Linker(own.values(), owners, disk, wanted["variant"])
    by_package: dict[int, list[LibraryFacts]] = {}
    for path, library in own.items():
        needed = tuple(name for name in library.needed if not is_base(name))
        mentioned = tuple(filter(is_notable, library.mentioned))
        by_package.setdefault(owners[path], []).append(replace(library, needed=needed, mentioned=mentioned))
    described = []
    found: set[str] = set()
    for number, libraries in sorted(by_package.items()):
        absent = {library.path: sorted(linker.closure(own[library.path]).absent) for library in libraries}
        if not any(absent.values()) and not any(_is_notable(library, is_notable) for library in libraries):
            continue
        for library in libraries:
            found.update(name for name in (*library.needed, *library.mentioned) if linker.find(name, library))
            described.append(_describe(library, number, sites[number], absent[library.path]))
    unresolved = [_describe_missing(missing, owners) for missing in linker.missing_symbols()]
    return {"libraries": described, "found_libraries": sorted(found), "unresolved": unresolved}


def _matcher(patterns: Sequence[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)").match


def _is_notable(library: LibraryFacts, is_notable: Callable[[str], object]) -> bool:
    names = (library.name, *library.needed, *library.mentioned)
    return bool(library.gpu_code or library.static_runtimes or any(map(is_notable, names)))


def _describe(library: LibraryFacts, package: int, site: str, absent: list[str]) -> dict[str, Any]:
    short = LibraryFacts(
        path=os.path.relpath(library.path, site),
        extent=library.extent,
        soname=None if library.name == os.path.basename(library.path) else library.soname,
        needed=library.needed,
        mentioned=library.mentioned,
        static_runtimes=library.static_runtimes,
        gpu_code=library.gpu_code,
    )
    return {"package": package, "facts": short.to_json(), **({"absent": absent} if absent else {})}


def _describe_missing(missing: MissingSymbols, owners: dict[str, int]) -> dict[str, Any]:
    paths = [supplier.path for supplier in missing.suppliers]
    return {
        "package": owners[missing.library.path],
        "path": missing.library.path,
        "suppliers": sorted({owners[path] for path in paths if path in owners}),
        "outside": sorted(path for path in paths if path not in owners),
        "count": len(missing.symbols),
        "symbols": [symbol[:300] for symbol in missing.symbols[:_SHOWN_SYMBOLS]],
        "absent": sorted(missing.absent),
        "variants": missing.variants,
    }
