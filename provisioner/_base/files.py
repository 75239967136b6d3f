"""Looking at files that may be absent, huge or forbidden. The collector embeds this, so it runs on Python 3.8."""

from __future__ import annotations

import os
import stat

MAX_METADATA_BYTES = 64 * 2**20


def read_small(path: str, limit: int = MAX_METADATA_BYTES) -> str | None:
    """Return the text of a regular file that is within the limit, and otherwise None."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
            return None
        with open(path, "rb") as stream:
            return stream.read().decode("utf-8-sig", "surrogateescape")
    except (OSError, ValueError):
        return None


def list_folder(path: str) -> list[str]:
    """Return the sorted names in a folder, or none if it cannot be read."""
    try:
        return sorted(os.listdir(path))
    except (OSError, ValueError):
        return []


def is_forbidden(path: str) -> bool:
    """Say whether this user may not read a path, or may not even see whether it is there."""
    try:
        return not os.access(path, os.R_OK | (os.X_OK if stat.S_ISDIR(os.stat(path).st_mode) else 0))
    except (OSError, ValueError) as error:
        return isinstance(error, PermissionError)


def is_below(path: str, folder: str) -> bool:
    """Say whether a path lies in a folder, by their text alone."""
    return path.startswith(folder.rstrip("/") + "/")
