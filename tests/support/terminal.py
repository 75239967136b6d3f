"""Runs the command line on a real pseudo-terminal, and reads the screen as a person would see it."""

import os
import pty
import select
import subprocess
import sys
import termios
import time
from contextlib import suppress
from fcntl import ioctl
from struct import pack

import pyte

_COLUMNS, _ROWS = 100, 60
# The screen is wider than the program is told, so that a long path stays on one line and can be filtered.
_SCREEN_COLUMNS = 400
_PATIENCE_SECONDS = 120
_STYLE_VARIABLES = ("TTY_", "NO_COLOR", "FORCE_COLOR")


class Terminal:
    def __init__(self, *arguments):
        self._screen = pyte.Screen(_SCREEN_COLUMNS, _ROWS)
        self._stream = pyte.ByteStream(self._screen)
        self._ours, theirs = pty.openpty()
        ioctl(theirs, termios.TIOCSWINSZ, pack("HHHH", _ROWS, _COLUMNS, 0, 0))
        variables = {"TERM": "xterm", "COLUMNS": str(_COLUMNS), "LINES": str(_ROWS), "PYTHONUTF8": "1"}
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_STYLE_VARIABLES)}
        command = [sys.executable, "-m", "provisioner", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=inherited | variables)
        os.close(theirs)
        self._deadline = time.monotonic() + _PATIENCE_SECONDS

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    @property
    def text(self):
        last = max(self._screen.buffer, default=0)
        rows = ("".join(self._screen.buffer[y][x].data for x in range(_SCREEN_COLUMNS)) for y in range(last + 1))
        return "\n".join(row.rstrip() for row in rows).rstrip()

    @property
    def shows_cursor(self):
        return not self._screen.cursor.hidden

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def wait_for(self, is_ready):
        """Return the screen's text once `is_ready` accepts it."""
        while not is_ready(self.text):
            assert self._read(), f"the command ended first:\n{self.text}"
        return self.text

    def finish(self):
        """Return the exit status, after reading all that is left."""
        while self._read():
            pass
        return self.process.wait()

    def _read(self):
        left = self._deadline - time.monotonic()
        is_ready = left > 0 and select.select([self._ours], [], [], left)[0]
        assert is_ready, f"timed out:\n{self.text}"
        data = b""
        with suppress(OSError):  # Linux reports the end of a terminal as an error.
            data = os.read(self._ours, 2**16)
        self._stream.feed(data)
        return bool(data)
