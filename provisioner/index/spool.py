"""Holds large pages in a temporary file. A large lock fetches 70 MB of them, and may never parse one."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import IO

_SMALLEST_BYTES = 64 * 1024


class Spool:
    """The file has no name, so nobody else can open it. Safe to share between threads."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._mutex = threading.Lock()

    def keep(self, body: bytes) -> Callable[[], bytes]:
        """Return a function that gives the bytes back. They stay in memory if they are few, or the disk is full."""
        if len(body) >= _SMALLEST_BYTES:
            with self._mutex:
                try:
                    return self._append(body)
                except OSError:
                    pass
        return lambda: body

    def _append(self, body: bytes) -> Callable[[], bytes]:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        start, size = self._file.tell(), len(body)
        if self._file.write(body) != size:
            raise OSError("the disk is full")
        return lambda: self._read(start, size)

    def _read(self, start: int, size: int) -> bytes:
        assert self._file
        return os.pread(self._file.fileno(), size, start)
