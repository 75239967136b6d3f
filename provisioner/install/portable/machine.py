"""Whether this machine, or this base image, fits the lock."""

from __future__ import annotations

import configparser
import glob
import os
import platform
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .installed import version_problems
from .steps import BAD_INPUT, Failure, say


class Host(NamedTuple):
    """An interpreter and its system, or what a lock needs of them."""

    python: str  # X.Y, with a `t` for a free-threaded build
    arch: str
    glibc: str | None
    system: str = "Linux"
    implementation: str = "cpython"


def misfits(needed: Host, found: Host) -> list[str]:
    """Say why the files that are locked for one host cannot be installed on the other."""
    problems = []
    if (found.python, found.implementation) != (needed.python, needed.implementation):
        problems.append(f"the lock is for Python {needed.python}, and this is {found.implementation} {found.python}")
    if (found.system, found.arch) != (needed.system, needed.arch):
        problems.append(f"the lock is for Linux on the {needed.arch} CPU, and this is {found.system} on {found.arch}")
    if _numbers(found.glibc) < _numbers(needed.glibc):
        problems.append(f"the locked wheels need glibc {needed.glibc} or newer, and this has {found.glibc or 'none'}")
    return problems


def check_machine(manifest: Mapping[str, Any], *, system: bool) -> None:
    """Fail unless this interpreter fits the lock, may be changed, and has the tools for its builds."""
    _fail_on(f"this machine ({sys.executable})", _problems(manifest))
    is_environment = sys.prefix != sys.base_prefix or Path(sys.prefix, "conda-meta").is_dir()
    managed = externally_managed(sysconfig.get_path("stdlib")) if sys.prefix == sys.base_prefix else None
    if managed and not system:
        advice = "Activate a virtual environment, or pass --system."
        raise Failure(f"{sys.executable} is externally managed. {advice}\n{managed}", BAD_INPUT)
    if not is_environment and not system:
        raise Failure(
            f"{sys.executable} is a system interpreter. Activate a virtual environment, or pass --system.", BAD_INPUT
        )
    check_tools(manifest)


def externally_managed(stdlib: str) -> str | None:
    """Return the message of whoever marked this Python as one that pip must not change, as in PEP 668."""
    marker = Path(stdlib, "EXTERNALLY-MANAGED")
    if not stdlib or not marker.is_file():
        return None
    parser = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error, UnicodeError):
        parser.read(marker, encoding="utf-8")
    return parser.get("externally-managed", "Error", fallback="") or f"{marker} says so."


def check_base_image(manifest: Mapping[str, Any]) -> None:
    """Fail unless this image fits the lock, and brings what the Dockerfile cannot install."""
    tools = [f"it lacks {tool}. {advice}" for tool, advice in manifest["base_tools"].items() if not _has_tool(tool)]
    _fail_on("the base image", [*_problems(manifest), *_site_problems(manifest), *tools])


def check_tools(manifest: Mapping[str, Any]) -> None:
    """Fail unless the system has the programs and headers that the lock's builds need."""
    missing = [tool for tool in manifest["tools"] if not _has_tool(tool)]
    if not missing:
        return
    advice = [manifest["base_tools"][tool] for tool in missing if tool in manifest["base_tools"]]
    packaged = [tool for tool in missing if tool not in manifest["base_tools"]]
    if packaged:
        advice.append(f"As root, `sh installer/system.sh {' '.join(packaged)}` in the lock folder installs that.")
    raise Failure(" ".join([f"this lock builds from source, and the system lacks {', '.join(missing)}.", *advice]))


def _has_tool(tool: str) -> bool:
    if tool == "Python.h":
        return Path(sysconfig.get_path("include"), tool).is_file()
    return shutil.which(tool) is not None


def _fail_on(subject: str, problems: Sequence[str]) -> None:
    if problems:
        raise Failure("\n  ".join([f"{subject} does not fit the lock:", *problems]))


def _problems(manifest: Mapping[str, Any]) -> list[str]:
    python = "{}.{}".format(*sys.version_info) + ("t" if sysconfig.get_config_var("Py_GIL_DISABLED") else "")
    here = Host(python, platform.machine(), _glibc(), platform.system(), sys.implementation.name)
    needed = Host(manifest["python"], manifest["arch"], manifest["glibc"])
    return [*misfits(needed, here), *version_problems(manifest["provided"], "expected to be provided")]


def _site_problems(manifest: Mapping[str, Any]) -> Iterator[str]:
    for site in manifest["base_brings"]:
        component, wanted = site["component"], site["version"]
        files = (Path(file) for pattern in site["paths"] for file in sorted(glob.glob(pattern)))
        matches = (re.search(site["pattern"], file.read_text(errors="replace")) for file in files)
        found = next((match[1] for match in matches if match), None)
        if found is None:
            say(f"warning: cannot tell whether the base image has {component} {wanted}")
        elif not f"{found.lower()}.".startswith(f"{wanted.lower()}."):
            yield f"the lock is for {component} {wanted}, and this has {found}; lock with `{component}=={found}`"


def _glibc() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1]
    except (AttributeError, IndexError, OSError, ValueError):
        return None


def _numbers(version: str | None) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version or "")[:2]]
