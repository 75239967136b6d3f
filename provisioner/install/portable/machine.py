"""Does this machine, or this base image, fit the lock?"""

from __future__ import annotations

import glob
import os
import platform
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .installed import version_problems
from .steps import BAD_INPUT, Failure, say


def check_machine(manifest: Mapping[str, Any], *, system: bool) -> None:
    _fail_on("this machine", [*_platform_problems(manifest), *_provided_problems(manifest)])
    if sys.prefix == sys.base_prefix and not Path(sys.prefix, "conda-meta").is_dir() and not system:
        raise Failure(
            f"{sys.executable} is a system interpreter. Activate a virtual environment, or pass --system.", BAD_INPUT
        )
    check_tools(manifest["tools"])


def check_base_image(manifest: Mapping[str, Any]) -> None:
    problems = [*_platform_problems(manifest), *_provided_problems(manifest), *_site_problems(manifest)]
    _fail_on("the base image", problems)


def check_tools(tools: Sequence[str]) -> None:
    headers = Path(sysconfig.get_path("include"), "Python.h")
    missing = [tool for tool in tools if not (headers.is_file() if tool == "Python.h" else shutil.which(tool))]
    if missing:
        raise Failure(
            f"this lock builds from source, and the system lacks {', '.join(missing)}. "
            f"As root, `sh installer/system.sh {' '.join(missing)}` in the lock folder installs what is missing."
        )


def _fail_on(subject: str, problems: Sequence[str]) -> None:
    if problems:
        raise Failure("\n  ".join([f"{subject} does not fit the lock:", *problems]))


def _platform_problems(manifest: Mapping[str, Any]) -> Iterator[str]:
    python = "{}.{}".format(*sys.version_info)
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        python += "t"
    if sys.implementation.name != "cpython":
        python += f" ({sys.implementation.name})"
    if python != manifest["python"]:
        yield f"the lock is for Python {manifest['python']}, and {sys.executable} is Python {python}"
    if sys.platform != "linux" or platform.machine() != manifest["arch"]:
        yield f"the lock is for Linux on the {manifest['arch']} CPU, not {platform.system()} on {platform.machine()}"
    glibc = _glibc()
    if glibc is None or _numbers(glibc) < _numbers(manifest["glibc"]):
        yield f"the locked wheels need glibc {manifest['glibc']} or newer, and this has {glibc or 'no glibc'}"


def _provided_problems(manifest: Mapping[str, Any]) -> Iterator[str]:
    return version_problems(manifest["provided"], "expected to be provided")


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


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]
