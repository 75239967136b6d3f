"""The state folder of an environment, held by one run at a time."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from provisioner._base.errors import InputError, OutsideError, ProvisionerError
from provisioner._base.events import Event, Reporter
from provisioner.repair.boundary import Boundary
from provisioner.repair.transaction import APPLYING, DONE, UNDOING, Transaction

_LOCK_NAME = "lock"


class Workspace:
    """A run's folder is made before any work. If that is killed early, it keeps `undo` away from the run before."""

    def __init__(self, folder: Path, report: Reporter) -> None:
        self._report = report
        self._folder = folder
        numbers = sorted(int(path.name) for path in folder.iterdir() if path.name.isdecimal() and not path.is_symlink())
        self._earlier = [Transaction(folder / str(number)) for number in numbers]
        self.run = Transaction(folder / str(max(numbers, default=0) + 1))

    @property
    def interrupted(self) -> list[Transaction]:
        return [run for run in self._earlier if run.state in (APPLYING, UNDOING)]

    def begin(self, boundary: Boundary) -> None:
        self._recover(boundary)
        self.run.folder.mkdir()

    def _recover(self, boundary: Boundary) -> None:
        for run in reversed(self.interrupted):
            self._report(Event("log", "rolling back a run that was cut short"))
            self.roll_back(run, boundary)
        for run in self._earlier:
            if run.state is None:
                run.discard()

    def roll_back(self, run: Transaction, boundary: Boundary) -> None:
        for path in run.roll_back(boundary):
            self._report(Event("warning", f"{path} was written by something else meanwhile, and stays as it is"))

    def commit(self, *, undoable: bool = True) -> None:
        """Only the last run can be undone, so the files that earlier ones replaced go."""
        self.run.commit()
        for run in (*self._earlier, *([] if undoable else [self.run])):
            run.discard()

    def undo(self, boundary: Boundary, *, dry_run: bool) -> tuple[str, ...]:
        """Take back the last run, and return what it had done."""
        last = self._earlier[-1] if self._earlier else None
        if last is None or last.state is None:
            if last and not dry_run:
                self._report(Event("log", "the last run was cut short while the environment was untouched"))
                self._recover(boundary)
            return ()
        summary = last.journal().summary
        if last.state == DONE and (changed := last.changed_since(boundary)):
            raise ProvisionerError(
                f"cannot undo: {len(changed)} of the files changed after that run, such as `{changed[0]}`",
                hint=f"Undoing would mix two installs. The old files are in `{last.folder}`; {DONE} there names them.",
            )
        if not dry_run:
            self.roll_back(last, boundary)
        return summary


@contextmanager
def open_workspace(state: str, report: Reporter) -> Iterator[Workspace]:
    """Keep other runs out of an environment. Nothing is left behind unless there is something to undo."""
    folder = Path(state)
    if folder.is_symlink():
        raise InputError(f"`{folder}` is a link; it must be a folder of the environment's own")
    descriptor = _lock(folder)
    try:
        workspace = Workspace(folder, report)
        try:
            yield workspace
        finally:
            if workspace.run.state is None:
                workspace.run.discard()
    finally:
        with suppress(OSError):
            (folder / _LOCK_NAME).unlink()
            folder.rmdir()
        os.close(descriptor)


def _lock(folder: Path) -> int:
    """The kernel frees it when its holder dies. Unlike `filelock`'s, this lock's file can be deleted safely."""
    import fcntl

    path = folder / _LOCK_NAME
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except FileNotFoundError:
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise OutsideError(
                    "another repair or sync is running in this environment", hint="Wait for it."
                ) from None
            raise OutsideError(f"cannot lock `{path}`: {error.strerror}") from error
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return descriptor
        os.close(descriptor)  # Its holder deleted it just before we got it.
