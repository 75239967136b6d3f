"""The version files of the Ascend driver, CANN, ATB and MindIE."""

from __future__ import annotations

import re
from collections.abc import Sequence

from provisioner.hardware.model import Reading, Source
from provisioner.hardware.parsers.scanning import VERSION, find_all, find_named

_HOME = "/usr/local/Ascend"
_CANN_ROOTS = (
    "$ASCEND_HOME_PATH",
    "$ASCEND_TOOLKIT_HOME",
    *(f"{home}/{root}" for home in (_HOME, "$HOME/Ascend") for root in ("cann", "ascend-toolkit/latest")),
)
_CANN_FILES = ("*-linux/ascend_toolkit_install.info", "*-linux/ascend_all_cann_install.info", "version.cfg")
_MINDIE_PARTS = ("mindie-rt", "mindie-torch", "mindie-service", "mindie-llm", "mindie-sd")
_RELEASE = r"(\d[\w.-]{0,60}?)(?:\.B\d+)?$"  # without the build number


def parse_driver(lines: Sequence[str]) -> Reading:
    """Other files have a `Version=` too; the driver's is the one above `ascendhal_version`."""
    versions = _find_pair(rf"^version ?= ?{VERSION}\nascendhal_version", lines)
    return Reading(driver=next(iter(versions), None))


def parse_cann(lines: Sequence[str]) -> Reading:
    versions = _find_pair(rf"^package_name ?= ?Ascend-cann(?:-toolkit)?\nversion ?= ?{VERSION}", lines)
    versions += find_all(rf"^toolkit_running_version ?= ?\[[^:]*:{VERSION}\]", lines)
    return Reading(site={"cann": versions[0]} if versions else {})


def parse_atb(lines: Sequence[str]) -> Reading:
    return Reading(details=find_named({"atb": rf"^Ascend-cann-atb ?: ?{_RELEASE}"}, lines))


def parse_mindie(lines: Sequence[str]) -> Reading:
    patterns = {part: rf"^{part} ?: ?{_RELEASE}" for part in _MINDIE_PARTS}
    return Reading(details=find_named({"mindie": rf"^Ascend-mindie ?: ?(?:MindIE )?{_RELEASE}", **patterns}, lines))


def _find_pair(pattern: str, lines: Sequence[str]) -> list[str]:
    return re.findall(pattern, "\n".join(lines), re.IGNORECASE | re.MULTILINE | re.ASCII)


SOURCES = (
    Source(vendor="ascend", parse=parse_driver, files=(f"{_HOME}/driver/version.info",)),
    Source(vendor="ascend", parse=parse_cann, files=tuple(f"{r}/{file}" for r in _CANN_ROOTS for file in _CANN_FILES)),
    Source(vendor="ascend", parse=parse_atb, files=(f"{_HOME}/nnal/atb/latest/version.info",)),
    Source(vendor="ascend", parse=parse_mindie, files=(f"{_HOME}/mindie/latest/version.info",)),
)
