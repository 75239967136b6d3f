"""What the dynamic loader would load for each library of a set of packages, and what it would not find."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from provisioner.native.facts import LibraryFacts
from provisioner.native.names import is_extension_module

_NAMESPACE = re.compile(r"_Z(?:T[VIS])?NK?(\d{1,3})")
_INTERPRETER_SYMBOLS = ("Py", "_Py")


class SystemLibraries(Protocol):
    """The machine on which the packages run."""

    @property
    def search_path(self) -> Sequence[str]:
        """The folders of LD_LIBRARY_PATH."""

    @property
    def program_rpath(self) -> Sequence[str]:
        """The folders in the interpreter's own RPATH, which also serve each library that has no RUNPATH."""

    def open(self, path: str) -> LibraryFacts | None:
        """Return the library at this path. Two paths to one file must give facts with the same `path`."""

    def find(self, name: str) -> LibraryFacts | None:
        """Return the library of this name in the system's usual folders."""

    def find_versions(self, name: str) -> Iterable[LibraryFacts]:
        """Return the system's libraries whose names begin with this one."""

    def is_in_environment(self, library: LibraryFacts) -> bool:
        """Say whether a library that no package owns is still part of the environment, as conda's are."""

    def origin(self, library: LibraryFacts) -> str:
        """Return the folder that `$ORIGIN` stands for in this library."""

    def exports(self, library: LibraryFacts) -> frozenset[str] | None:
        """Return the symbols that a library defines, or None if they are not known."""


class NoSystem:
    """A machine of which nothing is known, for judging wheels that are not installed."""

    search_path: Sequence[str] = ()
    program_rpath: Sequence[str] = ()

    def open(self, path: str) -> LibraryFacts | None:
        """Find nothing."""
        return None

    def find(self, name: str) -> LibraryFacts | None:
        """Find nothing."""
        return None

    def find_versions(self, name: str) -> Iterable[LibraryFacts]:
        """Find nothing."""
        return ()

    def is_in_environment(self, library: LibraryFacts) -> bool:
        """Know of no such library."""
        return False

    def origin(self, library: LibraryFacts) -> str:
        """Return the library's folder."""
        return posixpath.dirname(library.path) or "."

    def exports(self, library: LibraryFacts) -> frozenset[str] | None:
        """Return the symbols that were read with the library."""
        return library.defined


@dataclass(frozen=True)
class Closure:
    """A library with all that it loads, at any depth, and the names that were not found."""

    libraries: tuple[LibraryFacts, ...]
    absent: frozenset[str]


@dataclass(frozen=True)
class MissingSymbols:
    """Symbols, or symbol versions, that a library needs and that the libraries it loads should define."""

    library: LibraryFacts
    symbols: tuple[str, ...]
    suppliers: tuple[LibraryFacts, ...]
    absent: frozenset[str]  # Needed libraries that were not found. Their symbols are not among `symbols`.
    variants: int  # How many builds of this library its package has. All of them lack symbols.


class Linker:
    """Links a set of packages without loading them.

    A package's library counts as found wherever it lies, since packages load their libraries by path.
    `owners` gives the package for the path of each library. Libraries of one package are variants of each other if
    their paths are the same once the matches of `variant_pattern` are taken out.
    """

    def __init__(
        self,
        libraries: Iterable[LibraryFacts],
        owners: Mapping[str, object],
        system: SystemLibraries,
        variant_pattern: str,
    ) -> None:
        self._own = {library.path: library for library in sorted(libraries, key=lambda library: library.path)}
        self._owners = owners
        self._system = system
        self._variant = re.compile(variant_pattern)
        self._by_name: dict[str, list[LibraryFacts]] = {}
        for library in self._own.values():
            for name in {library.name, posixpath.basename(library.path)}:
                self._by_name.setdefault(name, []).append(library)
        self._direct: dict[str, dict[str, LibraryFacts | None]] = {}
        self._closures: dict[str, Closure] = {}
        self._namespaces: dict[tuple[str, str], bool] = {}

    def loads(self, library: LibraryFacts) -> Mapping[str, LibraryFacts | None]:
        """Return what the loader would take for each name that the library needs."""
        if library.path not in self._direct:
            self._direct[library.path] = {name: self.find(name, library) for name in library.needed}
        return self._direct[library.path]

    def find(self, name: str, by: LibraryFacts) -> LibraryFacts | None:
        """Return the library that `by` gets when it asks for `name`, in the order of ld.so(8)."""
        if "/" in name:
            return self._search(posixpath.basename(name), self._folders(by, [posixpath.dirname(name)]))
        first = [] if by.runpath else [*self._folders(by, by.rpath), *self._system.program_rpath]
        found = self._search(name, first)
        if found:
            return found
        copies = self._by_name.get(name, ())
        own = max(copies, key=lambda copy: len(posixpath.commonprefix([copy.path, by.path])), default=None)
        found = self._search(name, self._system.search_path)
        if found and not (own and self._may_be_loaded_first(own, name, by)):
            return found
        return self._search(name, self._folders(by, by.runpath)) or own or self._system.find(name)

    def closure(self, library: LibraryFacts) -> Closure:
        """Return all that loading this library would load."""
        if library.path not in self._closures:
            loaded = [library]
            seen = {library.path}
            absent = set()
            for current in loaded:
                for name, found in self.loads(current).items():
                    if found is None:
                        absent.add(name)
                    elif found.path not in seen:
                        seen.add(found.path)
                        loaded.append(found)
            # The loader does not search for a name that it has loaded for another library.
            absent -= {other.name for other in loaded}
            self._closures[library.path] = Closure(tuple(loaded), frozenset(absent))
        return self._closures[library.path]

    def variants(self) -> list[list[LibraryFacts]]:
        """Group the libraries of which a package loads the one that fits."""
        groups: dict[tuple[object, str], list[LibraryFacts]] = {}
        for path, library in self._own.items():
            groups.setdefault((self._owners[path], self._variant.sub("", path)), []).append(library)
        result: list[list[LibraryFacts]] = []
        for group in groups.values():
            # A library that needs another of its group adds to it, and does not replace it.
            names = {library.name for library in group}
            additions = [library for library in group if names.intersection(library.needed)]
            result += filter(None, ([library for library in group if library not in additions], additions))
        return result

    def missing_symbols(self) -> list[MissingSymbols]:
        """Return one entry for each library that cannot get its symbols, unless a variant of it can."""
        # What one library of a package loads may serve its others, so an absent one leaves them all in doubt.
        in_doubt = {self._owners[path] for path, library in self._own.items() if self.closure(library).absent}
        problems = []
        for group in self.variants():
            faults = []
            for library in group:
                fault = self._check(library, len(group), certain=self._owners[library.path] not in in_doubt)
                if fault is None:
                    break
                faults.append(fault)
            else:
                problems.append(min(reversed(faults), key=lambda fault: len(fault.absent)))
        return problems

    def _check(self, library: LibraryFacts, variants: int, *, certain: bool) -> MissingSymbols | None:
        closure = self.closure(library)
        blame = self._missing_versions(library) or self._missing_names(library, closure, certain)
        if not blame:
            return None
        suppliers = {supplier.path: supplier for suppliers in blame.values() for supplier in suppliers}
        return MissingSymbols(library, tuple(sorted(blame)), tuple(suppliers.values()), closure.absent, variants)

    def _missing_versions(self, library: LibraryFacts) -> dict[str, list[LibraryFacts]]:
        """The loader checks the versions before any symbol. It lets a library pass that defines none at all."""
        blame = {}
        for name, supplier in self.loads(library).items():
            if supplier and supplier.version_definitions:
                for version in set(library.version_needs.get(name, ())) - set(supplier.version_definitions):
                    if not any(version in copy.version_definitions for copy in self._other_copies(name, library)):
                        blame[version] = [supplier]
        return blame

    def _missing_names(self, library: LibraryFacts, closure: Closure, certain: bool) -> dict[str, list[LibraryFacts]]:
        owner = self._owners[library.path]
        others = [other for other in closure.libraries if self._owners.get(other.path, owner) != owner]
        # An outside copy of a package's library stands in for it, and must define the same symbols.
        others += [other for other in closure.libraries if other.path not in self._own and other.name in self._by_name]
        if library.path in self._imported and not closure.absent:
            outside = (other for other in closure.libraries if other.path not in self._own)
            others += filter(self._system.is_in_environment, outside)
        if not others:
            return {}
        missing = {
            name
            for name, file in library.undefined.items()
            if not name.startswith(_INTERPRETER_SYMBOLS) and file not in closure.absent
        }
        for other in closure.libraries[1:]:
            if not missing:
                return {}
            exports = self._system.exports(other)
            if exports is None:
                return {}
            missing = {name for name in missing if name not in exports}
        # An absent part of a supplier, such as libfoo_net beside libfoo, may define symbols of the same namespace.
        incomplete = set(map(_family, closure.absent))
        blame = {}
        for name in missing:
            file = library.undefined[name]
            suppliers = self._suppliers(name, file, others, certain)
            if not suppliers or (not file and incomplete.intersection(_family(other.name) for other in suppliers)):
                continue
            elsewhere = self._other_copies(file, library) if file else self._may_be_preloaded(name)
            if not any(name in (self._system.exports(other) or ()) for other in elsewhere):
                blame[name] = suppliers
        return blame

    def _suppliers(self, name: str, file: str, others: list[LibraryFacts], certain: bool) -> list[LibraryFacts]:
        """Blame by the symbol's version, else by its C++ namespace, else all of them if no library is absent."""
        if file:
            return [other for other in others if other.name == file]
        match = _NAMESPACE.match(name)
        if match:
            prefix = "_ZN" + name[match.start(1) : match.end() + int(match[1])]
            for other in others:
                if self._has_namespace(other, prefix):
                    return [other]
        return others if certain else []

    def _has_namespace(self, library: LibraryFacts, prefix: str) -> bool:
        key = (library.path, prefix)
        if key not in self._namespaces:
            self._namespaces[key] = any(name.startswith(prefix) for name in self._system.exports(library) or ())
        return self._namespaces[key]

    @cached_property
    def _imported(self) -> set[str]:
        """The paths of the extension modules and of all that they load."""
        modules = (library for path, library in self._own.items() if is_extension_module(path))
        return {loaded.path for module in modules for loaded in self.closure(module).libraries}

    @cached_property
    def _loaded(self) -> list[LibraryFacts]:
        closures = map(self.closure, self._own.values())
        return list({other.path: other for closure in closures for other in closure.libraries}.values())

    def _may_be_preloaded(self, symbol: str) -> list[LibraryFacts]:
        """Some libraries name no supplier, and count on their package to load one for the whole process first."""
        first_word = re.split("[^a-z]", symbol, maxsplit=1)[0]
        return [*self._loaded, *self._system.find_versions(f"lib{first_word}.so")]

    def _other_copies(self, name: str, by: LibraryFacts) -> list[LibraryFacts]:
        """Where no search path leads to a name, the order of the imports decides which copy is loaded."""
        folders = [*self._folders(by, by.runpath or by.rpath), *self._system.search_path]
        if self._search(name, folders) or (not by.runpath and self._search(name, self._system.program_rpath)):
            return []
        return [*self._by_name.get(name, ()), *filter(None, [self._system.find(name)])]

    def _may_be_loaded_first(self, own: LibraryFacts, name: str, by: LibraryFacts) -> bool:
        """An RPATH comes before LD_LIBRARY_PATH. What it loads serves all, and those with no RUNPATH inherit it."""
        for other in self._own.values():
            if other.rpath and not other.runpath and (name in other.needed or not by.runpath):
                found = self._search(name, self._folders(other, other.rpath))
                if found and found.path == own.path:
                    return True
        return False

    def _folders(self, library: LibraryFacts, written: Sequence[str]) -> list[str]:
        origin = self._system.origin(library)
        return [folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for folder in written]

    def _search(self, name: str, folders: Sequence[str]) -> LibraryFacts | None:
        for folder in folders:
            path = posixpath.join(folder, name)
            found = self._own.get(posixpath.normpath(path)) or self._system.open(path)
            if found:
                return found
        return None


def _family(name: str) -> str:
    return re.split("[_.-]", name, maxsplit=1)[0]
