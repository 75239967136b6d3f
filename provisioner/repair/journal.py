"""The journal of one run: written once, before the first change. Its file name is its state."""

import json
from dataclasses import dataclass
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.storage import write_atomically
from provisioner._base.text import read_bytes
from provisioner._base.typed_json import check_format, from_json

FORMAT = 1
MAX_JOURNAL_BYTES = 512 * 2**20
APPLYING, DONE, UNDOING = STATES = ("applying.json", "done.json", "undoing.json")


@dataclass(frozen=True, kw_only=True)
class NewFile:
    staged: str  # below the run's folder; the file is in place once it is gone from there
    digest: str
    size: int
    mtime: int


@dataclass(frozen=True, kw_only=True)
class Entry:
    path: str  # from the environment's prefix, so that a copy of the environment undoes itself
    had_old: bool  # if so, it is kept as `old/<number of the entry>`
    new: NewFile | None = None


@dataclass(frozen=True, kw_only=True)
class Journal:
    summary: tuple[str, ...]
    entries: tuple[Entry, ...]
    removed_folders: tuple[str, ...]  # deepest first; kept as `old/folder-<number>`
    created_folders: tuple[str, ...]  # outermost first


def write_journal(journal: Journal, path: Path) -> None:
    write_atomically(path, json.dumps({"format": FORMAT, **vars(journal)}, default=vars).encode())


def read_journal(path: Path) -> Journal:
    try:
        data = json.loads(read_bytes(path, limit=MAX_JOURNAL_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"the journal `{path}` is damaged", hint=f"The old files are in `{path.parent}`.") from error
    check_format(data.get("format") if isinstance(data, dict) else None, FORMAT, f"the journal `{path}`")
    return from_json(Journal, data, f"the journal `{path}`")
