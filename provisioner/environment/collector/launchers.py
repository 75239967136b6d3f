"""The scripts that installers write for entry points. They name the interpreter, so a hash says little of them."""

from __future__ import annotations

import os
import re

from provisioner._base.files import read_small
from provisioner.environment.collector.packages import Installed

_SCRIPT_SECTION = re.compile(r"(?ms)^\[(?:console|gui)_scripts\](.*?)(?=^\[|\Z)")


def entry_point(package: Installed, path: str) -> tuple[str, str] | None:
    """The module and the name in it that the package wants this script to call."""
    declared = "\n".join(_SCRIPT_SECTION.findall(package.read("entry_points.txt") or ""))
    match = re.search(rf"(?m)^\s*{re.escape(os.path.basename(path))}\s*=\s*([\w.]+)\s*:\s*(\w+)", declared)
    return (match[1], match[2]) if match else None


def launches(path: str, target: tuple[str, str] | None) -> bool:
    text = read_small(path, 2**16) or ""
    return target is not None and bool(re.search(rf"from {re.escape(target[0])} import {target[1]}\b", text))


def is_whole_launcher(path: str, target: tuple[str, str]) -> bool:
    return launches(path, target) and bool(re.search(r"\(\)\)\s*$", read_small(path, 2**16) or ""))


def can_start(path: str) -> bool:
    match = re.match(r"#!\s*(/\S+)", read_small(path, 2**16) or "")
    return not match or (os.path.exists(match[1]) and bool(os.stat(path).st_mode & 0o111))
