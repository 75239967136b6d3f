"""A lock folder on disk: whether it is current, and replacing it without losing anything."""

from __future__ import annotations

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from provisioner._base.errors import InputError, OutsideError
from provisioner._base.storage import cache_folder, sha256_of
from provisioner._base.tables import Table
from provisioner._base.text import read_text
from provisioner.catalog.source_builds import inner_path
from provisioner.lockfile.files import STACK_FILE
from provisioner.lockfile.model import Lock

_CHECKSUMS = "\n# Of the files in this folder, and of this file up to here.\n[checksums]\n"
_WAIT_SECONDS = 600


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _recorded(folder: Path) -> dict[str, str]:
    if not (folder / STACK_FILE).is_file():
        return {}
    table = Table.read(folder / STACK_FILE)
    return {table.parsed("checksums", inner_path, name): value for name, value in table.mapping("checksums").items()}


def altered_files(folder: Path, lock: Lock) -> list[str]:
    """Files that are gone or were edited. Line endings do not count, since git may change them."""
    checksums = _recorded(folder)
    hashes = {p.file.path: p.file.sha256 for p in (*lock.packages, *lock.build_packages) if p.file and p.file.path}
    altered = [] if checksums else [STACK_FILE]
    for name, expected in checksums.items():
        path = folder / name
        try:
            found = sha256_of(path)[:16] if name in hashes else _checksum(read_text(path).partition(_CHECKSUMS)[0])
        except (InputError, OSError):
            found = None
        altered += [] if found == expected else [name]
    return altered


def write_folder(folder: Path, texts: Mapping[str, str], copies: Mapping[str, Path]) -> None:
    """All is written beside the folder first, so a failure leaves the old lock as it was. Other files stay."""
    folder = folder.resolve()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _exclusive(folder):
            ours = set(_recorded(folder))
            for name in {*texts, *copies} - ours:
                same = (
                    name in copies and (folder / name).is_file() and sha256_of(folder / name) == sha256_of(copies[name])
                )
                if os.path.lexists(folder / name) and not same:
                    hint = "Move it away, or choose another folder with `--out`."
                    raise InputError(f"`{folder / name}` is not part of a lock, and would be overwritten", hint=hint)
            # A folder of the user's own, or one that a shell may stand in, must stay the same folder.
            shared = bool(_files_in(folder) - ours) or folder == Path.cwd() or os.path.ismount(folder)
            with tempfile.TemporaryDirectory(
                prefix=f".{folder.name}.", dir=folder if shared else folder.parent
            ) as scratch:
                staged = Path(scratch, "new")
                _stage(staged, texts, copies)
                if not folder.exists():
                    staged.rename(folder)
                elif shared or not _exchange(staged, folder):
                    _move_each(staged, folder, ours - {*texts, *copies})
    except OSError as error:
        raise OutsideError(f"cannot write the lock to `{folder}`: {error.strerror or error}") from error


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()}


@contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    guards = cache_folder("locks")
    try:
        guards.mkdir(parents=True, exist_ok=True)
    except OSError:
        guards = Path(tempfile.gettempdir())
    try:
        with FileLock(guards / f"provisioner-{_checksum(str(folder))}.lock", timeout=_WAIT_SECONDS):
            yield
    except Timeout as error:
        raise OutsideError(f"another provisioner is still writing `{folder}`") from error


def _stage(staged: Path, texts: Mapping[str, str], copies: Mapping[str, Path]) -> None:
    checksums = {name: _checksum(text) for name, text in texts.items()}
    for name, source in copies.items():
        (staged / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, staged / name)
        checksums[name] = sha256_of(staged / name)[:16]
    listing = "".join(f'"{name}" = "{checksum}"\n' for name, checksum in sorted(checksums.items()))
    for name, text in texts.items():
        path = staged / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as stream:
            stream.write((text + _CHECKSUMS + listing if name == STACK_FILE else text).encode())
            stream.flush()
            os.fsync(stream.fileno())
        if name.endswith(".sh"):
            path.chmod(path.stat().st_mode | (path.stat().st_mode & 0o444) >> 2)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    if sys.platform != "linux":
        return False
    import ctypes

    at_cwd, exchange = -100, 2
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    shutil.copymode(second, first)
    return bool(rename and rename(at_cwd, os.fsencode(first), at_cwd, os.fsencode(second), exchange) == 0)


def _move_each(staged: Path, folder: Path, outdated: set[str]) -> None:
    """File by file, and back again if that is cut short. stack.toml goes last, so a kill shows as a stale lock."""
    kept = staged.with_name("old")
    moves = []
    for name in sorted(outdated | _files_in(staged), key=lambda name: name == STACK_FILE):
        moves += [(folder / name, kept / name)] if os.path.lexists(folder / name) else []
        moves += [] if name in outdated else [(staged / name, folder / name)]
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if not os.path.lexists(source):
                with suppress(OSError):
                    destination.rename(source)
        raise
