"""Running a command in a child that dies, or fails, just before its Nth change to a folder."""

import os
import signal
import sys
import warnings

from provisioner.cli import run

_CHANGES = ("os.rename", "os.mkdir", "os.remove", "os.rmdir")


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def run_until(step, folder, arguments, fault=kill):
    """The exit status, or None if the command ended without reaching that step."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if child:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return None if status == 100 else status
    steps, status = 0, 101

    def watch(event, details):
        nonlocal steps
        # `rmtree` gives names relative to an open folder.
        if event in _CHANGES and (str(details[0]).startswith(str(folder)) or not os.path.isabs(details[0])):
            steps += 1
            if steps == step:
                fault()

    try:
        sys.addaudithook(watch)
        status = run([str(argument) for argument in arguments])
    finally:
        os._exit(status if steps >= step or status else 100)
