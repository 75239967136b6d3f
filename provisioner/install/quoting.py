"""Text from a lock or a user, made safe for its place in a script or a Dockerfile."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from provisioner._base.errors import InputError
from provisioner._base.text import printable, single_line

_FORMS = {
    "image name": r"[A-Za-z0-9][A-Za-z0-9._:/@-]{0,400}",
    "image tag": r"([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9]+(([./]|__?|-+)[a-z0-9]+)*(:\w[\w.-]{0,127})?",
    "network name": r"\w[\w.:-]*",
    "variable name": r"[A-Za-z_][A-Za-z0-9_]*",
    "system package": r"[A-Za-z0-9][A-Za-z0-9+._:=~-]*",
    "step name": r"[A-Za-z0-9][A-Za-z0-9-]*",
    "package name": r"[A-Za-z0-9][A-Za-z0-9._-]*",
    "version": r"[A-Za-z0-9][A-Za-z0-9.+!_-]*",
    "file name": r"[A-Za-z0-9][A-Za-z0-9.+!_-]*",
    "path inside the lock": r"\w[\w.+!-]*(/\w[\w.+!-]*)*",
    "SHA-256": r"[0-9a-f]{64}",
    "commit": r"[0-9a-f]{40}|[0-9a-f]{64}",
    "URL": r"[a-z][a-z0-9+]*://[!-~]+",
}


def checked(text: str, form: str) -> str:
    """`text`, if it is a well-formed name of that kind; such a name needs no quoting."""
    if not re.fullmatch(_FORMS[form], text, re.ASCII):
        raise InputError(f"{text[:200]!r} is not a valid {form}")
    return text


def shell(text: str) -> str:
    return shlex.quote(single_line(text, "a value"))


def quoted(text: str) -> str:
    """A Dockerfile value that stands for itself."""
    return f'"{_escaped(text)}"'


def before(folders: Sequence[str], variable: str) -> str:
    """A Dockerfile value that puts folders first in a search path. An empty entry would mean the current folder."""
    return f'"{_escaped(":".join(folders))}${{{variable}:+:${variable}}}"'


def comment(text: str) -> str:
    return printable(" ".join(text.split())).rstrip("\\ ")


def _escaped(text: str) -> str:
    return re.sub(r'(["\\$])', r"\\\1", single_line(text, "a value"))
