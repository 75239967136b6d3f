"""Which paths may be changed: those inside the environment that no system package owns."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from provisioner._base import process
from provisioner._base.errors import OutsideError
from provisioner._base.files import is_below, list_folder, read_small
from provisioner.environment.snapshot import Interpreter
from provisioner.environment.state import NOTES_NAME, state_folder

_RPM_SECONDS = 120
_INTERPRETER = re.compile(r"python[\d.]*t?|pyvenv\.cfg")


class Boundary:
    """The edge of one environment."""

    def __init__(self, python: Interpreter) -> None:
        self.python = python
        self.prefix = python.prefix
        self.state = state_folder(python.kind, python.prefix, python.paths["purelib"])
        self.notes = os.path.join(self.state, NOTES_NAME)
        self.sites = {python.paths["purelib"], python.paths["platlib"]}
        self._roots = list(python.paths.values()) if python.kind == "system" else [python.prefix]
        self._real_roots = [os.path.realpath(root) for root in self._roots]
        self._real_folders: dict[str, str] = {}

    def holds(self, path: str) -> bool:
        """Whether `path` itself is inside. It may be a link; no folder above it may lead out."""
        folder, name = os.path.split(path)
        if "\0" in path or path != os.path.normpath(path) or not any(is_below(path, root) for root in self._roots):
            return False
        if folder in (self.prefix, self.python.paths["scripts"]) and _INTERPRETER.fullmatch(name):
            return False
        real = self.real(path)
        ours = is_below(real + "/", self._real_state) and path != self.notes
        return not ours and any(is_below(real, root) for root in self._real_roots)

    def place(self, path: str) -> str:
        """The absolute path for one of a journal."""
        return f"{self.prefix.rstrip('/')}/{path}"

    def real(self, path: str) -> str:
        """Return the path with the links among its folders followed."""
        folder, name = os.path.split(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        return os.path.join(self._real_folders[folder], name)

    def is_fixture(self, folder: str) -> bool:
        """A folder that stays even when it is empty."""
        return any(is_below(path + "/", folder) for path in (self.state, *self.python.paths.values()))

    def system_owned(self, paths: Collection[str]) -> dict[str, str]:
        """Those of `paths` that dpkg or rpm lists, each with that tool's name."""
        return {
            path: tool
            for path in paths
            for tool, owned in self._system_files.items()
            if owned and (path in owned or self.real(path) in owned)
        }

    @cached_property
    def _real_state(self) -> str:
        return os.path.realpath(self.state)

    @cached_property
    def _system_files(self) -> dict[str, set[str]]:
        """Read for a venv too: vendors ship whole ones as system packages."""
        info = Path(os.environ.get("DPKG_ADMINDIR") or "/var/lib/dpkg", "info")
        lists = {
            "dpkg": [read_small(str(info / name)) or "" for name in list_folder(str(info)) if name[-5:] == ".list"]
        }
        lists["rpm"] = [_rpm_files()] if shutil.which("rpm") else []
        roots = (*self._roots, *self._real_roots)
        return {
            tool: {line for text in texts if any(root in text for root in roots) for line in text.split("\n")}
            for tool, texts in lists.items()
        }


def _rpm_files() -> str:
    command = ["rpm", "--query", "--all", "--queryformat", "[%{FILENAMES}\\n]"]
    try:
        done = process.run(command, timeout=_RPM_SECONDS)
        if done.status:
            raise OutsideError(done.stderr.strip() or f"it ended with status {done.status}")
    except OutsideError as error:
        raise OutsideError(f"cannot ask rpm which files it owns, so nothing was changed: {error}") from error
    return done.stdout
