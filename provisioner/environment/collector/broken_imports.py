"""Imports that are sure to fail, found by reading the source and running none of it.

Only statements at the top level of a module count, since those always run. Where code could supply the module in
some other way, nothing is reported.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from typing import Any

from provisioner._base.files import list_folder, read_small
from provisioner.environment.collector.modules import main_modules
from provisioner.environment.collector.packages import Installed

_STATEMENT = re.compile(r"\n(?:import +([\w., ]+)|from +([\w.]+) +import +(\([^)]*\)|.*))")
_PATH_EDIT = re.compile(r"sys\.path\b|meta_path|addsitedir|path_hooks|__path__")
_MAX_SOURCE_BYTES = 2**20
_MAX_FILES = 3000  # of one package


def find_broken_imports(
    chosen: list[Installed], claims: dict[str, Any], sites: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Return the first failing import of each chosen package."""
    search_path = _SearchPath(sites, claims)
    found = []
    for package in chosen:
        if "record" in package.facts:
            continue
        for module, path in main_modules(package, sites).items():
            failure = _Walk(package, search_path, claims).first_failure(module, path)
            if failure:
                found.append(dict(failure, package=package.number, module=module))
                break
    return found


class _SearchPath:
    """Says what Python would find for a name."""

    def __init__(self, sites: list[dict[str, Any]], claims: dict[str, Any]) -> None:
        self._sites, self._claims = sites, claims
        from_variable = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        self._folders = [*sys.path, *from_variable, *(site["path"] for site in sites)]
        self._specs: dict[str, Any] = {}

    def absent_part(self, module: str) -> tuple[str, str] | None:
        """Return the first part of a dotted name that is not there, and the `__init__.py` of its parent, if any."""
        top, *inner = module.split(".")
        if top in sys.builtin_module_names or top == "__main__":
            return None
        if top not in self._specs:
            self._specs[top] = PathFinder.find_spec(top, self._folders)
        if self._specs[top] is None:
            return top, ""
        name, entry = top, self._specs[top].origin or ""
        for part in inner:
            # A lone module, an extension or a namespace can have parts that are no files.
            if not entry.endswith("/__init__.py") or entry not in self._claims:
                return None
            folder = os.path.dirname(entry)
            place = os.path.join(folder, part)
            name += "." + part
            if not (os.path.isdir(place) or os.path.isfile(place + ".py")):
                is_unclear = any(file.endswith(".so") or file == part + ".pyc" for file in list_folder(folder))
                return None if is_unclear else (name, entry)
            entry = place + "/__init__.py"
        return None

    def may_be_hooked(self, name: str) -> bool:
        """Say whether code that runs when Python starts knows this name."""
        for site in self._sites:
            files = list_folder(site["path"])
            hooks = " ".join(self._read(site, file) for file in files if file.endswith(".pth"))
            for file in files:
                if file.endswith(".py") and (file[:-3] in hooks or file.endswith("customize.py")):
                    hooks += self._read(site, file)
            if name in hooks or ".egg\n" in hooks or ".zip" in hooks:
                return True
        return False

    @staticmethod
    def _read(site: dict[str, Any], file: str) -> str:
        return read_small(os.path.join(site["path"], file), _MAX_SOURCE_BYTES) or ""


class _Walk:
    """Follows the imports of one package through its own files."""

    def __init__(self, package: Installed, search_path: _SearchPath, claims: dict[str, Any]) -> None:
        self._package, self._search_path, self._claims = package, search_path, claims
        self._own = {path for path, _, _ in package.rows}
        self._texts: dict[str, str] = {}
        self._imported_by: dict[str, tuple[str, int] | None] = {}  # each file: the file and line that import it
        self._foreign: set[str] = set()

    def first_failure(self, module: str, path: str) -> dict[str, Any] | None:
        """Return where `import module` fails, or None if that cannot be shown."""
        depth = module.count(".") + 1 + path.endswith("/__init__.py")
        root = path.rsplit("/", depth)[0]
        self._imported_by[path] = None
        waiting = [path]
        unsure: set[tuple[str, str]] = set()
        for file in waiting:
            if len(self._texts) >= _MAX_FILES:
                break
            text = self._texts[file] = "\n" + (read_small(file, _MAX_SOURCE_BYTES) or "")
            for offset, name, members in _imports(text, file[len(root) + 1 :]):
                own_files = list(self._own_files(root, name, members))
                absent = self._absent(name, own_files, root)
                if absent and absent not in unsure and self._always_runs(file, offset):
                    if not self._may_appear(*absent):
                        return self._failure(file, offset, *absent)
                    unsure.add(absent)
                for own in own_files:
                    if own not in self._imported_by:
                        self._imported_by[own] = (file, offset)
                        waiting.append(own)
        return None

    def _own_files(self, root: str, name: str, members: list[str]) -> Iterator[str]:
        """Return the package's files that one statement runs."""
        place = root
        for part in name.split("."):
            place += "/" + part
            yield from self._file_of(place)
        for member in members:
            # `from a import b` runs a/b.py only if `a` has nothing else of that name.
            for file in self._file_of(f"{place}/{member}"):
                parent = read_small(place + "/__init__.py", _MAX_SOURCE_BYTES) or ""
                others = re.sub(rf"from +(?:\.|{re.escape(name)}) +import +(?:\([^)]*\)|.*)", "", parent)
                if not re.search(rf"\b{member}\b|__getattr__|import \*|sys\.modules", others):
                    yield file

    def _file_of(self, place: str) -> list[str]:
        return [file for file in (place + "/__init__.py", place + ".py") if file in self._own][:1]

    def _absent(self, name: str, own_files: list[str], root: str) -> tuple[str, str] | None:
        for file in own_files:
            if file not in self._imported_by and not os.path.exists(file) and not os.path.exists(file + "c"):
                return re.sub(r"(/__init__)?\.py$", "", file[len(root) + 1 :]).replace("/", "."), ""
        if own_files:
            return None
        self._foreign.add(name.partition(".")[0])
        return self._search_path.absent_part(name)

    def _always_runs(self, file: str, offset: int) -> bool:
        """Parse the files that lead here. The quick search also finds lines inside strings."""
        import ast
        import warnings

        step: tuple[str, int] | None = (file, offset)
        while step:
            text = self._texts[step[0]]
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    statements = ast.parse(text[1:]).body
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                return False
            line = text.count("\n", 0, step[1] + 1)
            if not any(isinstance(node, (ast.Import, ast.ImportFrom)) and node.lineno == line for node in statements):
                return False
            step = self._imported_by[step[0]]
        return True

    def _may_appear(self, name: str, parent: str) -> bool:
        """Say whether some code could make the module importable by then."""
        top, last = name.partition(".")[0], name.rpartition(".")[2]
        if parent:
            return self._supplier_may_add(parent, top, last)
        if name != top:
            return False  # It is the package's own file, and was deleted.
        if any(map(_PATH_EDIT.search, self._texts.values())) or self._search_path.may_be_hooked(top):
            return True
        for path in self._own:
            text = (read_small(path, _MAX_SOURCE_BYTES) or "") if path.endswith(".py") else ""
            if "sys.modules" in text and re.search(rf"""["']{top}["']""", text):
                return True
        # A package that was imported before may hold a copy, and put its folder on the path.
        holders = "|".join(map(re.escape, self._foreign))
        copy = re.compile(rf"/(?:{holders})/(?:.*/)?{top}(?:/|\.py$|\.[^/]*so$)")
        return any(
            top in path and (path in self._own or copy.search(path)) and _names(path, top) for path in self._claims
        )

    def _supplier_may_add(self, parent: str, top: str, last: str) -> bool:
        if re.search(rf"\b{last}\b|sys\.modules|__path__", read_small(parent, _MAX_SOURCE_BYTES) or ""):
            return True
        supplier = self._claims[parent][0][0]
        sources = [path for path, owners in self._claims.items() if owners[0][0] == supplier and path.endswith(".py")]
        for path in (*sources, *self._texts):
            text = read_small(path, _MAX_SOURCE_BYTES) or ""
            if "meta_path" in text or ("sys.modules" in text and re.search(rf"""["'.]{last}["']""", text)):
                return True
        return self._search_path.may_be_hooked(f"{top}.{last}")

    def _failure(self, file: str, offset: int, name: str, parent: str) -> dict[str, Any]:
        return {
            "missing": name,
            "path": os.path.relpath(file, self._package.site),
            "line": self._texts[file].count("\n", 0, offset + 1),
            "supplier": self._claims[parent][0][0] if parent else None,
        }


def _names(path: str, module: str) -> bool:
    """Say whether a path could be a vendored copy of a top-level module."""
    folder, found, rest = path.rpartition("/" + module)
    if not found or rest[:1] not in (".", "/"):
        return False
    return "vendor" in folder or "party" in folder or not os.path.isfile(folder + "/__init__.py")


def _imports(text: str, relative_path: str) -> Iterator[tuple[int, str, list[str]]]:
    """Return the offset, the full module name and the imported members of each unindented import."""
    parents = relative_path.split("/")[:-1]
    for match in _STATEMENT.finditer(text):
        if match[1]:
            for clause in match[1].split(","):
                for name in clause.split()[:1]:
                    yield match.start(), name, []
            continue
        name = match[2].lstrip(".")
        level = len(match[2]) - len(name)
        if level > len(parents):
            continue
        if level:
            name = ".".join(filter(None, [*parents[: len(parents) - level + 1], name]))
        clauses = re.sub(r"#.*|[()]", "", match[3]).split(",")
        members = [word for clause in clauses for word in clause.split()[:1] if word.isidentifier()]
        yield match.start(), name, members
