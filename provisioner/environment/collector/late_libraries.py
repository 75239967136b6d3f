"""Loads the libraries that a package's import left unloaded. A probe runs this file's text after its own code."""

from __future__ import annotations

import json
import os
import re

RESULT_NAME = "late-libraries.json"
_SECONDS = 30
_MAX_PRELOADS = 30


def load_late_libraries(paths: list[str], installed: dict[str, str], result_path: str) -> None:
    """Write the loader's error for each library, "" if it loads, or null if trying it showed nothing.

    `installed` gives the path of each library in the environment, by name.
    """
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        mapped = maps.read()
    errors = {path: "" if os.path.realpath(path) in mapped else _load_in_child(path, installed) for path in paths}
    with open(result_path, "w") as result:
        json.dump(errors, result)


def _load_in_child(path: str, installed: dict[str, str]) -> str | None:
    """A plugin may crash when something other than its host loads it, and two variants may clash."""
    import resource
    import signal

    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.alarm(_SECONDS)
            os.write(writing, json.dumps(_load(path, installed, set())[:1000]).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as answer:
        text = answer.read()
    os.waitpid(child, 0)
    return str(json.loads(text)) if text else None


def _load(path: str, installed: dict[str, str], tried: set[str]) -> str:
    """Packages often load another wheel's libraries just before they need them, so the same is done here."""
    import ctypes

    while True:
        try:
            ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        except OSError as error:
            message = str(error)
        else:
            return ""
        absent = re.match(r"([^/:]+): cannot open shared object", message)
        if not absent or absent[1] not in installed or absent[1] in tried or len(tried) > _MAX_PRELOADS:
            return message
        tried.add(absent[1])
        error_text = _load(installed[absent[1]], installed, tried)
        if error_text:
            return error_text
