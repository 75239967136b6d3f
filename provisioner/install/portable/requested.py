"""An image's last check: it imports each package that the user asked for, as far as that needs no device."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path
from typing import Any

from .installed import distributions, import_check
from .steps import Failure, canonical, say

SWITCH = "PROVISIONER_CHECK_IMPORTS"
_SECONDS = 600
_MISSING_LIBRARY = re.compile(r"(\S+\.so[\w.]*): cannot open shared object file")
_BROKEN = re.compile(r"^ModuleNotFoundError: |undefined symbol: |version `\w+_[\d.]+' not found")
_TOP_MODULE = re.compile(r"([A-Za-z]\w*)(/__init__\.py|\.py|(\.[\w-]+)?\.so)")


def import_requested(manifest: Mapping[str, Any], scratch: Path) -> None:
    """Fail if an import lacks a module, a library or a symbol. Any other failure may come from the absent device."""
    wanted = manifest.get("requested")
    if not wanted or os.environ.get(SWITCH) == "0":
        return
    present = distributions()
    for name in wanted["packages"]:
        module = _main_module(name, present[name])
        if module is None or module in manifest["imports"]:
            continue
        command, environment = import_check(sys.executable, module, manifest["variables"])
        error = _error_of(command, {**environment, **wanted["variables"]}, scratch)
        if error is None:
            say(f"import {module}: ok")
        elif wanted["strict"] and _is_broken(error, wanted["driver_libraries"]):
            hint = f"To build it anyway, set {SWITCH}=0 among the image's variables."
            raise Failure(f"{error}\neverything is installed, but `import {module}` fails. {hint}")
        else:
            say(f"warning: `import {module}` fails here, perhaps because there is no device: {error.splitlines()[-1]}")


def _main_module(name: str, distribution: metadata.Distribution) -> str | None:
    """Return the module with the package's name, or else its only one."""
    matches = (_TOP_MODULE.fullmatch(path.as_posix()) for path in distribution.files or ())
    modules = {match[1] for match in matches if match}
    named = [module for module in modules if canonical(module) == name]
    if named:
        return min(named)
    return modules.pop() if len(modules) == 1 else None


def _error_of(command: list[str], environment: Mapping[str, str], folder: Path) -> str | None:
    try:
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        return f"it took more than {_SECONDS} seconds"
    if result.returncode == 0:
        return None
    return result.stderr.decode(errors="replace").strip() or f"it ended with status {result.returncode}"


def _is_broken(error: str, driver_libraries: list[str]) -> bool:
    missing = [os.path.basename(path) for path in _MISSING_LIBRARY.findall(error)]
    if any(fnmatchcase(library, pattern) for library in missing for pattern in driver_libraries):
        return False
    last_line = error.splitlines()[-1]
    return bool(_MISSING_LIBRARY.search(last_line) or _BROKEN.search(last_line))
