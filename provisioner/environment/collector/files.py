"""Files on disk against what their owners recorded."""

from __future__ import annotations

import os
import stat
from typing import Any

from provisioner._base.files import is_below, list_folder
from provisioner.environment.collector.launchers import can_start, entry_point, is_whole_launcher, launches
from provisioner.environment.collector.modules import is_stray
from provisioner.environment.collector.packages import Installed
from provisioner.environment.collector.sharing import is_namespace_stub, mark_twins
from provisioner.environment.collector.workers import core_count, start_map
from provisioner.environment.records import SYSTEM_INSTALLERS, digest_of_file, is_bookkeeping, is_stash_name

# Beyond contested files, this many bytes are hashed. Opening a file costs as much as hashing `_FILE_COST` bytes.
_HASH_BUDGET = {"quick": 32 * 2**20, "careful": 256 * 2**20}
_FILE_COST = 32 * 2**10


def claims_by_path(packages: list[Installed]) -> dict[str, list[tuple[int, str, int]]]:
    """For each path, its owners' number, digest and size."""
    claims: dict[str, list[tuple[int, str, int]]] = {}
    for package in packages:
        if "state" not in package.facts:
            number = package.number
            for path, digest, size in package.rows:
                if not is_bookkeeping(path):
                    claims.setdefault(path, []).append((number, digest, size))
    return claims


class FileCheck:
    """Starts hashing contested files at once, as they take longest. `finish` does the rest."""

    def __init__(
        self,
        packages: list[Installed],
        claims: dict[str, list[tuple[int, str, int]]],
        interpreter: dict[str, Any],
        sites: list[dict[str, Any]],
    ) -> None:
        self._packages, self._claims, self._sites = packages, claims, sites
        self._prefix, self._scripts = interpreter["prefix"], interpreter["paths"]["scripts"]
        self._groups: dict[tuple[str, bool, tuple[int, ...], tuple[int, ...], str], list[str]] = {}
        self._strays: dict[tuple[str, tuple[int, ...]], bool] = {}
        self._unchecked = {p.number for p in packages if p.facts["installer"] in SYSTEM_INSTALLERS}
        self._contested = {
            path
            for path, owners in claims.items()
            if len(owners) > 1 and len({digest for _, digest, _ in owners if digest}) > 1
        }
        first = sorted(filter(self._may_read, self._contested), key=lambda path: (-claims[path][0][2], path))
        self._wait_for_contested = start_map(self._by_hash, first, core_count())
        mark_twins(packages, claims, self._contested)

    def finish(self, depth: str) -> list[dict[str, Any]]:
        suspects = []
        for path, owners in self._claims.items():
            number, digest, size = owners[0]
            package = self._packages[number]
            if not self._may_read(path):
                if self._sites[package.facts["site"]]["kind"] == "environment":
                    self._note(path, "outside")
            elif path not in self._contested and number not in self._unchecked:
                status = self._status(path)
                if status and depth == "deep" and self._is_script(path):
                    self._check_launcher(path, package, digest)
                elif status and digest and size not in (-1, status.st_size):
                    if not self._is_script(path):
                        self._note(path, "changed")
                elif status and digest:
                    suspects.append((status.st_mtime_ns <= package.written, status.st_size, path))
        wait = start_map(self._by_hash, _worth_hashing(suspects, depth), core_count())
        self._wait_for_contested()
        wait()
        return [
            {
                "state": state,
                "contested": contested,
                "owners": owners,
                "holders": holders,
                "kind": kind,
                "paths": sorted(paths),
            }
            for (state, contested, owners, holders, kind), paths in sorted(self._groups.items())
        ]

    def _may_read(self, path: str) -> bool:
        return path.startswith(self._packages[self._claims[path][0][0]].site + "/") or is_below(path, self._prefix)

    def _status(self, path: str) -> os.stat_result | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            if not path.endswith(".pyc"):
                self._note(path, "missing")
        except (OSError, ValueError):
            self._note(path, "unreadable")
        else:
            if stat.S_ISREG(status.st_mode):
                return status
            if self._claims[path][0][2] > 0:  # Some wheels record folders, as empty files.
                self._note(path, "changed")
        return None

    def _by_hash(self, path: str) -> None:
        if path in self._contested and not self._status(path):
            return
        script = self._is_script(path)
        if script and path not in self._contested:
            return
        owners = [(number, digest, digest.partition("=")[0]) for number, digest, _ in self._claims[path] if digest]
        found = {algorithm: digest_of_file(path, algorithm) for algorithm in {owner[2] for owner in owners}}
        holders = tuple(sorted({number for number, digest, algorithm in owners if found[algorithm] == digest}))
        if script:
            served = (number for number, _, _ in owners if launches(path, entry_point(self._packages[number], path)))
            holders = tuple(sorted({*holders, *served}))
        if not holders and not script:
            self._note(path, "changed" if all(found.values()) else "unreadable")
        elif 0 < len(holders) < len({owner[0] for owner in owners}):
            stub = is_namespace_stub(path, [size for _, _, size in self._claims[path]])
            self._note(path, "held", holders, "script" if script else "stub" if stub else "file")

    def _check_launcher(self, path: str, package: Installed, digest: str) -> None:
        target = entry_point(package, path)
        if target and digest:
            whole = digest_of_file(path, digest) == digest or is_whole_launcher(path, target)
            if not (whole and can_start(path)):
                self._note(path, "changed")

    def _is_script(self, path: str) -> bool:
        """A launcher names its interpreter, so moving an environment rewrites it."""
        if os.path.dirname(path) != self._scripts:
            return False
        try:
            with open(path, "rb") as stream:
                return stream.read(2) == b"#!"
        except OSError:
            return False

    def _note(self, path: str, state: str, holders: tuple[int, ...] = (), kind: str = "file") -> None:
        owners = tuple(sorted({number for number, _, _ in self._claims[path]}))
        site = self._packages[owners[0]].site
        shown = path[len(site) + 1 :] if is_below(path, site) else os.path.relpath(path, site)
        contested = len(owners) > 1 and path in self._contested
        if kind == "file" and state in ("held", "missing", "changed") and self._is_stray(shown, owners, contested):
            kind = "stray"
        self._groups.setdefault((state, contested, owners, holders, kind), []).append(shown)

    def _is_stray(self, shown: str, owners: tuple[int, ...], contested: bool) -> bool:
        """A whole folder counts only if packages disagree about it. Otherwise it may be a second public package."""
        top, _, inner = shown.partition("/")
        module = top if inner else top[:-3]
        # A library or a data file is found by its path, so no import shows that it is used.
        if not (shown.endswith(".py") and module.isidentifier()) or (inner and not contested):
            return False
        if (module, owners) not in self._strays:
            self._strays[module, owners] = is_stray(module, [self._packages[number] for number in owners], self._sites)
        return self._strays[module, owners]


def _worth_hashing(suspects: list[tuple[bool, int, str]], depth: str) -> list[str]:
    """All when deep. Else files written after their RECORD and, when careful, small ones, within a budget."""
    if depth == "deep":
        return [path for _, _, path in sorted(suspects, key=lambda suspect: -suspect[1])]
    budget, chosen = _HASH_BUDGET[depth], []
    for _, size, path in sorted(suspect for suspect in suspects if depth == "careful" or not suspect[0]):
        if size + _FILE_COST <= budget:
            budget -= size + _FILE_COST
            chosen.append(path)
    return chosen


def find_leftovers(
    sites: list[dict[str, Any]], packages: list[Installed], claims: dict[str, Any]
) -> list[dict[str, Any]]:
    """pip renames what it replaces to `~...` and deletes that at the end, unless it is killed."""
    found = []
    for number, site in enumerate(sites):
        if site["kind"] != "environment":
            continue
        names = list_folder(site["path"])
        nested = [
            name + "/" + child
            for name in names
            if name.isidentifier()
            for child in list_folder(os.path.join(site["path"], name))
            if child[0] == "~"
        ]
        for name in [name for name in names if name[0] == "~"] + nested:
            path = os.path.join(site["path"], name)
            is_unowned = os.path.isdir(path) and not os.path.islink(path) and not any(is_below(p, path) for p in claims)
            if is_unowned and _is_named_by_pip(path, packages):
                found.append({"site": number, "path": name})
    return found


def _is_named_by_pip(path: str, packages: list[Installed]) -> bool:
    """A user's own `~backup` is no leftover. pip's is metadata, or is named after a folder of some package."""
    parent, name = os.path.split(path)
    if name.endswith((".dist-info", ".egg-info")):
        return True
    start = len(parent) + 1
    recorded = {row[0][start:].partition("/")[0] for p in packages for row in p.rows if is_below(row[0], parent)}
    return any(is_stash_name(name, original) for original in recorded)
