"""Native libraries: other copies that load first, and symbols that nothing defines."""

from __future__ import annotations

import os
import re
import sys
from fnmatch import fnmatchcase
from typing import Any

from provisioner._base.files import list_folder, read_small
from provisioner.environment.collector.elf import Library, NotALibraryError

_LIBRARY_NAME = re.compile(r"\.so(\.\d\w*)*$")
_NAMESPACE = re.compile(rb"_Z(?:T[VIS])?NK?(\d{1,3})")
_SHOWN_SYMBOLS = 5


def owned_libraries(claims: dict[str, Any]) -> dict[str, list[str]]:
    """The packages' shared libraries, by file name."""
    found: dict[str, list[str]] = {}
    for path in claims:
        if ".so" in path and _LIBRARY_NAME.search(path):
            found.setdefault(os.path.basename(path), []).append(path)
    return found


def _variable_folders(variable: str) -> list[str]:
    return [folder for folder in re.split("[:;]", os.environ.get(variable, "")) if folder]


def find_other_copies(
    libraries: dict[str, list[str]], claims: dict[str, Any], rules: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Libraries for which a variable leads first to a copy of another size."""
    searches = [(["*"], [("LD_LIBRARY_PATH", folder) for folder in _variable_folders("LD_LIBRARY_PATH")])]
    for rule in rules:
        roots = [(variable, os.environ[variable]) for variable in rule["variables"] if os.environ.get(variable)]
        searches.append((rule["names"], [(v, os.path.join(root, s)) for v, root in roots for s in ("lib64", "lib")]))
    others = [("LD_PRELOAD", path) for path in re.split("[: ]", os.environ.get("LD_PRELOAD", "")) if "/" in path]
    for patterns, folders in searches:
        first: dict[str, tuple[str, str]] = {}
        for variable, folder in folders:
            for name in list_folder(folder):
                if name in libraries and any(fnmatchcase(name, pattern) for pattern in patterns):
                    first.setdefault(name, (variable, os.path.join(folder, name)))
        others += first.values()
    copies = []
    for variable, path in others:
        own = [file for file in libraries.get(os.path.basename(path), ()) if os.path.isfile(file)]
        if own and os.path.isfile(path) and os.path.getsize(path) not in map(os.path.getsize, own):
            copies.append({"variable": variable, "path": path, "package": claims[own[0]][0][0], "own": own[0]})
    return copies


class Linker:
    """Finds what each library would load. A package's library counts as found, since packages preload by path."""

    def __init__(self, libraries: dict[str, list[str]], claims: dict[str, Any], arch: str) -> None:
        self._claims, self._arch = claims, arch
        self._opened: dict[str, Library | None] = {}
        self._direct: dict[str, dict[str, Library | None]] = {}
        self._tried_names: set[str] = set()
        paths = sorted(path for same_name in libraries.values() for path in same_name)
        self._own = {library: path for path in paths for library in [self._open(path)] if library}
        self._by_name: dict[str, list[Library]] = {}
        for library, path in self._own.items():
            for name in {library.soname, os.path.basename(path)}:
                self._by_name.setdefault(name, []).append(library)
        cached = re.findall(r"/[!-~]+\.so[.\d]*(?=\0)", read_small("/etc/ld.so.cache") or "")
        usual = [os.path.join(sys.base_prefix, "lib"), f"/usr/lib/{arch}-linux-gnu", "/usr/lib64", "/usr/lib", "/lib64"]
        self._system = list(dict.fromkeys([*map(os.path.dirname, cached), *usual]))
        self._search_path = _variable_folders("LD_LIBRARY_PATH")

    def unresolved(self) -> list[dict[str, Any]]:
        """One entry for each library that lacks symbols which another package's library should define."""
        closures = {library: self._closure(library) for library in self._own}
        # What one library of a package loads may serve its others, so an absent one leaves them all in doubt.
        in_doubt = {self._owner(library) for library, (_, absent) in closures.items() if absent}
        faults = {library: self._judge(library, *closures[library], in_doubt) for library in self._own}
        variants: dict[tuple[int, str], list[Library]] = {}
        for library, path in self._own.items():
            # Some wheels hold one library for each version of what they extend, and load the one that fits.
            variants.setdefault((self._owner(library), re.sub(r"\d+|cpu|cuda", "", path)), []).append(library)
        return [
            dict(faults[group[-1]] or {}, variants=len(group))
            for group in variants.values()
            if all(faults[library] for library in group)
        ]

    def _judge(
        self, library: Library, loaded: list[Library], absent: set[str], in_doubt: set[int]
    ) -> dict[str, Any] | None:
        owner = self._owner(library)
        suppliers = [other for other in loaded if other in self._own and self._owner(other) != owner]
        if not suppliers:
            return None
        versions = library.undefined()
        missing = {name for name in versions if not name.startswith((b"Py", b"_Py")) and versions[name] not in absent}
        for other in loaded:
            missing -= other.defined if missing else set()
        names: list[bytes] = []
        blamed: set[int] = set()
        for name in sorted(missing):
            found = self._suppliers(name, versions[name], suppliers, certain=owner not in in_doubt)
            if found and (versions[name] or not self._may_be_preloaded(name)):
                names.append(name)
                blamed.update(map(self._owner, found))
        if not names:
            return None
        return {
            "package": owner,
            "path": self._own[library],
            "suppliers": sorted(blamed),
            "count": len(names),
            "symbols": [name.decode(errors="replace")[:300] for name in names[:_SHOWN_SYMBOLS]],
            "absent": sorted(absent),
        }

    def _suppliers(self, name: bytes, file: str | None, suppliers: list[Library], certain: bool) -> list[Library]:
        """By the symbol's version, else by its C++ namespace, else any of them if no library is absent."""
        if file:
            return [library for library in suppliers if library.soname == file]
        match = _NAMESPACE.match(name)
        prefix = b"_ZN" + name[match.start(1) : match.end() + int(match[1])] if match else None
        by_namespace = next((library for library in suppliers if prefix and library.has_namespace(prefix)), None)
        return [by_namespace] if by_namespace else suppliers if certain else []

    def _may_be_preloaded(self, name: bytes) -> bool:
        """Some libraries name no supplier, and count on their package to load one for the whole process first."""
        word = re.match(rb"[a-z]*", name)
        start = "lib" + (word[0].decode() if word else "") + ".so"
        if start not in self._tried_names:
            self._tried_names.add(start)
            for folder in self._search_path + self._system:
                for file in list_folder(folder):
                    if file.startswith(start):
                        self._open(os.path.join(folder, file))
        return any(other and other.defines(name) for other in self._opened.values())

    def _closure(self, library: Library) -> tuple[list[Library], set[str]]:
        loaded, absent = [library], set()
        for current in loaded:
            if current.path not in self._direct:
                self._direct[current.path] = {name: self._find(name, current) for name in current.needed}
            for name, found in self._direct[current.path].items():
                if found is None:
                    absent.add(name)
                elif found not in loaded:
                    loaded.append(found)
        return loaded, absent

    def _find(self, name: str, by: Library) -> Library | None:
        def search(folders: list[str]) -> Library | None:
            return next(filter(None, (self._open(os.path.join(folder, name)) for folder in folders)), None)

        own = sorted(self._by_name.get(name, ()), key=lambda other: -len(os.path.commonpath([other.path, by.path])))
        return search(by.rpath + self._search_path + by.runpath) or next(iter(own), None) or search(self._system)

    def _open(self, path: str) -> Library | None:
        if not os.path.isfile(path):
            return None
        real = os.path.realpath(path)
        if real not in self._opened:
            try:
                self._opened[real] = Library(path, self._arch)
            except NotALibraryError:
                self._opened[real] = None
        return self._opened[real]

    def _owner(self, library: Library) -> int:
        return int(self._claims[self._own[library]][0][0])
