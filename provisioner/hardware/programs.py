"""Running a vendor's tool, which may hang in the driver, flood its output or not start at all."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress

from provisioner._base.errors import OutsideError


def run_program(command: Sequence[str], *, timeout: float, limit: int) -> tuple[int, bytes]:
    """The exit status, and both streams together."""
    name = os.path.basename(command[0])
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, "LC_ALL": "C"},
            start_new_session=True,
        )
    except OSError as error:
        raise OutsideError(f"{name} could not be started: {error.strerror}") from error
    assert process.stdout
    deadline, output = time.monotonic() + timeout, b""
    try:
        while select.select([process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            chunk = os.read(process.stdout.fileno(), 65536)
            if not chunk:
                return process.wait(max(0, deadline - time.monotonic())), output
            if len(output := output + chunk) > limit:
                raise OutsideError(f"{name} printed more than the limit of {limit // 2**20} MiB")
        raise subprocess.TimeoutExpired(command, timeout)
    except subprocess.TimeoutExpired as error:
        raise OutsideError(f"{name} did not answer within {timeout:g} seconds; the driver may be stuck") from error
    finally:
        process.stdout.close()
        if process.returncode is None:
            # A process that is stuck in the kernel outlives even this signal, so the wait is short.
            with suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait(1)
