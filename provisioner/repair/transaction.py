"""Changing an environment by renames alone, so that it can be put back from any point without free space.

No file is ever written into: installers hard-link files to their caches and to other environments.
"""

from __future__ import annotations

import errno
import json
import os
import shutil
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from provisioner._base.errors import InputError, ProvisionerError
from provisioner._base.files import list_folder
from provisioner._base.storage import write_atomically
from provisioner._base.text import read_bytes
from provisioner._base.typed_json import check_format, from_json
from provisioner.environment.records import digest_of_file
from provisioner.repair.boundary import Boundary

FORMAT = 1
MAX_JOURNAL_BYTES = 512 * 2**20
APPLYING, DONE, UNDOING = STATES = ("applying.json", "done.json", "undoing.json")


@dataclass(frozen=True, kw_only=True)
class NewFile:
    """A file that the run puts in place."""

    staged: str  # below the run's folder; the file is in place once it is gone from there
    digest: str
    size: int
    mtime: int


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One path that the run changes."""

    path: str  # from the environment's prefix, so that a copy of the environment undoes itself
    had_old: bool  # if so, it is kept as `old/<number of the entry>`
    new: NewFile | None = None


@dataclass(frozen=True, kw_only=True)
class Journal:
    """All that one run will change. It is written once, before the first change, and its file name is its state."""

    summary: tuple[str, ...]
    entries: tuple[Entry, ...]
    removed_folders: tuple[str, ...]  # deepest first; kept as `old/folder-<number>`
    created_folders: tuple[str, ...]  # outermost first


def _write_journal(journal: Journal, path: Path) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, **vars(journal)}, default=vars).encode())


def _read_journal(path: Path) -> Journal:
    try:
        data = json.loads(read_bytes(path, limit=MAX_JOURNAL_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"the journal `{path}` is damaged", hint=f"The old files are in `{path.parent}`.") from error
    check_format(data.get("format") if isinstance(data, dict) else None, FORMAT, f"the journal `{path}`")
    return from_json(Journal, data, f"the journal `{path}`")


class Staged(NamedTuple):
    """A finished file inside the run's folder."""

    path: str
    digest: str


class Edits(NamedTuple):
    files: Mapping[str, Staged | None]  # None removes the file
    folders: Sequence[str] = ()  # to remove too, if they end up empty


class Bytecode:
    """Finds the compiled copies of source files. Python tells a stale one only by size and whole seconds."""

    def __init__(self, boundary: Boundary) -> None:
        self._boundary = boundary
        self._listings: dict[str, dict[str, list[str]]] = {}

    def of(self, path: str) -> list[str]:
        folder, name = os.path.split(path)
        if not name.endswith(".py"):
            return []
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            for entry in list_folder(f"{folder}/__pycache__"):
                if entry.endswith(".pyc") and self._boundary.holds(compiled := f"{folder}/__pycache__/{entry}"):
                    listing.setdefault(entry.partition(".")[0], []).append(compiled)
        return self._listings[folder].get(name[:-3], [])


class Transaction:
    """One run's folder: its staged files, its journal, and the files that it replaced."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def state(self) -> str | None:
        return next((name for name in STATES if (self.folder / name).exists()), None)

    def journal(self) -> Journal:
        return _read_journal(self.folder / (self.state or APPLYING))

    def apply(self, boundary: Boundary, edits: Edits, summary: Sequence[str]) -> None:
        journal = self._describe(boundary, edits, summary)
        (self.folder / "old").mkdir()
        _write_journal(journal, self.folder / APPLYING)
        _sync_folder(self.folder)
        place, model = boundary.place, os.stat(boundary.python.paths["purelib"])
        for number, entry in enumerate(journal.entries):
            if entry.had_old:
                os.rename(place(entry.path), self._old(number))
        for number, folder in enumerate(journal.removed_folders):
            _set_folder_aside(place(folder), self._old(f"folder-{number}"))
        for folder in journal.created_folders:
            os.mkdir(place(folder))
            _share_like(model, place(folder), 0o7777)
        for entry in journal.entries:
            if entry.new:
                os.rename(f"{self.folder}/{entry.new.staged}", place(entry.path))

    def commit(self) -> None:
        os.rename(self.folder / APPLYING, self.folder / DONE)
        _sync_folder(self.folder)
        for name in set(list_folder(str(self.folder))) - {DONE, "old"}:
            shutil.rmtree(self.folder / name, ignore_errors=True)

    def changed_since(self, boundary: Boundary) -> list[str]:
        """Paths that no longer are as this run left them."""
        journal = self._checked_journal(boundary)
        place = boundary.place
        return [
            entry.path
            for entry in journal.entries
            if not (_is_ours(place(entry.path), entry.new) if entry.new else _is_free(place(entry.path)))
            and not entry.path.endswith(".pyc")
        ]

    def roll_back(self, boundary: Boundary) -> list[str]:
        """Safe to repeat. Returns the paths that something else has written since; they are left as they are."""
        journal, place, foreign = self._checked_journal(boundary), boundary.place, []
        os.rename(self.folder / (self.state or APPLYING), self.folder / UNDOING)
        self._take_back_additions(boundary, journal)
        for number, folder in reversed(list(enumerate(journal.removed_folders))):
            if not os.path.lexists(place(folder)) and os.path.isdir(self._old(f"folder-{number}")):
                os.rename(self._old(f"folder-{number}"), place(folder))
            os.makedirs(place(folder), exist_ok=True)
        for number, entry in enumerate(journal.entries):
            path = place(entry.path)
            if not entry.had_old or not os.path.lexists(self._old(number)):
                continue
            if os.path.lexists(path) and not path.endswith(".pyc") and not (entry.new and _is_ours(path, entry.new)):
                foreign.append(entry.path)
                continue
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.rename(self._old(number), path)
        self.discard()
        return foreign

    def discard(self) -> None:
        """The journal goes first: without one, the folder is only litter."""
        for name in STATES:
            (self.folder / name).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _take_back_additions(self, boundary: Boundary, journal: Journal) -> None:
        """With the bytecode that Python has made of the new files since."""
        known = {boundary.place(entry.path) for entry in journal.entries if entry.had_old}
        bytecode = Bytecode(boundary)
        for entry in journal.entries:
            path = boundary.place(entry.path)
            if entry.new and not os.path.lexists(f"{self.folder}/{entry.new.staged}") and _is_ours(path, entry.new):
                for compiled in set(bytecode.of(path)) - known:
                    os.unlink(compiled)
                    with suppress(OSError):
                        os.rmdir(os.path.dirname(compiled))
                if not entry.had_old:
                    os.unlink(path)
        for folder in map(boundary.place, reversed(journal.created_folders)):
            for empty in (f"{folder}/__pycache__", folder):
                with suppress(OSError):
                    os.rmdir(empty)

    def _old(self, name: int | str) -> str:
        return f"{self.folder}/old/{name}"

    def _checked_journal(self, boundary: Boundary) -> Journal:
        journal, place = self.journal(), boundary.place
        for path in (*(entry.path for entry in journal.entries), *journal.removed_folders, *journal.created_folders):
            if not boundary.holds(place(path)):
                raise InputError(f"the journal in `{self.folder}` names `{path}`, which leads out of the environment")
        return journal

    def _describe(self, boundary: Boundary, edits: Edits, summary: Sequence[str]) -> Journal:
        if outside := next((path for path in edits.files if not boundary.holds(path)), None):
            raise ProvisionerError(f"`{outside}` leads out of the environment or is its interpreter")
        for path, tool in boundary.system_owned(edits.files).items():
            raise ProvisionerError(f"`{path}` belongs to a system package", hint=f"Change it with {tool}'s tools.")
        leaving = {path for path in edits.files if not _is_free(path)}
        arriving = {path for path, new in edits.files.items() if new}
        needed = _with_parents(boundary, map(os.path.dirname, arriving))
        if both := needed & arriving:
            raise ProvisionerError(f"one package has a file at `{min(both)}`, and another a folder")
        removed = []
        candidates = _with_parents(boundary, [*map(os.path.dirname, leaving), *edits.folders])
        for folder in sorted(candidates - needed, reverse=True):
            emptied = all(f"{folder}/{name}" in leaving for name in list_folder(folder))
            if emptied and _is_folder(folder) and not boundary.is_fixture(folder):
                leaving.add(folder)
                removed.append(folder)
        created = sorted(folder for folder in needed if folder in leaving or not os.path.isdir(folder))
        if blocked := next((p for p in (*created, *arriving) if p not in leaving and os.path.lexists(p)), None):
            raise ProvisionerError(f"`{blocked}` is in the way of a new file or folder", hint="Move it away.")
        model, cut, folders = (
            os.stat(boundary.python.paths["purelib"]),
            len(boundary.prefix.rstrip("/")) + 1,
            set(removed),
        )
        entries = [
            Entry(path=path[cut:], had_old=path in leaving and path not in folders, new=new and self._new(new, model))
            for path, new in sorted(edits.files.items())
            if new or (path in leaving and path not in folders)
        ]
        return Journal(
            summary=tuple(summary),
            entries=tuple(entries),
            removed_folders=tuple(folder[cut:] for folder in removed),
            created_folders=tuple(folder[cut:] for folder in created),
        )

    def _new(self, staged: Staged, model: os.stat_result) -> NewFile:
        status = os.stat(staged.path)
        _share_like(model, staged.path, 0o755 if status.st_mode & stat.S_IXUSR else 0o644)
        name = staged.path[len(str(self.folder)) + 1 :]
        return NewFile(staged=name, digest=staged.digest, size=status.st_size, mtime=status.st_mtime_ns)


def _with_parents(boundary: Boundary, folders: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for folder in set(folders):
        while folder not in found and boundary.holds(folder):
            found.add(folder)
            folder = os.path.dirname(folder)
    return found


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _is_free(path: str) -> bool:
    """No file or link is there."""
    return not os.path.lexists(path) or _is_folder(path)


def _is_ours(path: str, new: NewFile) -> bool:
    try:
        status = os.lstat(path)
    except OSError:
        return False
    return status.st_size == new.size and (status.st_mtime_ns == new.mtime or digest_of_file(path) == new.digest)


def _share_like(model: os.stat_result, path: str, most: int) -> None:
    """Whoever could use site-packages can use this, whatever the umask and the user of this run."""
    with suppress(PermissionError):
        if os.geteuid() == 0 and (model.st_uid, model.st_gid) != (0, 0):
            os.chown(path, model.st_uid, model.st_gid)
        os.chmod(path, model.st_mode & most)


def _set_folder_aside(folder: str, to: str) -> None:
    try:
        if list_folder(folder):  # A running program wrote its bytecode there just now.
            return
        os.rename(folder, to)
    except OSError as error:
        if error.errno != errno.EXDEV:  # overlayfs cannot rename a folder of a lower layer.
            raise
        os.rmdir(folder)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Not every file system can.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
