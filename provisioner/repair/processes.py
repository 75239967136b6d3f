"""Running programs that use an environment."""

from __future__ import annotations

import os
from pathlib import Path

from provisioner._base.files import list_folder
from provisioner.environment.snapshot import Interpreter


def users_of(python: Interpreter) -> list[str]:
    """`name (pid)` of each one that this user can see. Arguments are left out: they may hold secrets."""
    scripts, site = (
        os.fsencode(python.paths["scripts"] + "/"),
        os.fsencode(os.path.realpath(python.paths["platlib"]) + "/"),
    )
    found = []
    for pid in filter(str.isdecimal, list_folder("/proc")):
        try:
            folder = Path("/proc", pid)
            started_here = python.kind != "system" and (folder / "cmdline").read_bytes().startswith(scripts)
            if int(pid) != os.getpid() and (started_here or site in (folder / "maps").read_bytes()):
                found.append(f"{(folder / 'comm').read_text(errors='replace').strip()} ({pid})")
        except OSError:
            continue
    return found
