"""Listings with one `Key: value` a line: the output of `pip show`, and of sglang's `check_env`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from provisioner.inputs.inventory import Inventory, Listing
from provisioner.inputs.lines import Line
from provisioner.inputs.locations import NAME

_SHOWN_NAME = re.compile(rf"Name: *({NAME})", re.IGNORECASE)
_SHOWN_VERSION = re.compile(r"Version: *(\S+)", re.IGNORECASE)
_SITE_PYTHON = re.compile(r"Location:.*/python(3\.\d{1,2})t?/", re.IGNORECASE)

_FIELD = re.compile(r"([\w.,() -]{1,200}?) *: *(.*)")
_CHECK_ENV = re.compile(r"PyTorch *: *\d|sglang *: *\d", re.IGNORECASE)
_DEVICES = re.compile(r"[gn]pu ((?:\d+, ?)*\d+)")
_DRIVER = re.compile(r"(?:cuda|ascend|musa) driver version")
_ABSENT = ("module not found", "not available", "not found", "none")
_NOT_PACKAGES = ("python", "nvcc", "hipcc", "mcc", "bisheng")
# Older releases print the modules that they import, and not the packages.
_PACKAGE_OF_MODULE = {
    "pytorch": "torch",
    "pil": "pillow",
    "zmq": "pyzmq",
    "multipart": "python-multipart",
    "flashinfer": "flashinfer-python",
}


def is_pip_show(lines: Sequence[str]) -> bool:
    """Say whether these lines hold a package as `pip show` prints it."""
    return any(_shown(lines, index) for index in range(len(lines)))


def read_pip_show(lines: Sequence[str], origin: str) -> Listing:
    """Read each package's name and version. A licence may list bundled libraries in the same way."""
    inventory = Inventory()
    in_licence = False
    for index, line in enumerate(lines):
        if line.lower().startswith(("license:", "location:")):
            in_licence = line.lower().startswith("license:")
        # A paste may end a package early, so one that has its own summary counts anywhere.
        has_summary = any(after.lower().startswith("summary:") for after in lines[index + 2 : index + 3])
        if (shown := _shown(lines, index)) and (has_summary or not in_licence):
            inventory.pin(*shown, f"{origin}:{index + 1}")
        elif python := _SITE_PYTHON.match(line):
            inventory.python = python[1]
    return inventory.listing()


def _shown(lines: Sequence[str], index: int) -> tuple[str, str] | None:
    name = _SHOWN_NAME.fullmatch(lines[index])
    following = (line for line in lines[index + 1 : index + 3] if line) if name else iter(())
    version = _SHOWN_VERSION.fullmatch(next(following, ""))
    return (name[1], version[1]) if name and version else None


def is_check_env(lines: Sequence[str]) -> bool:
    """Say whether these lines are sglang's report."""
    return any(_CHECK_ENV.match(line) for line in lines)


def read_check_env(lines: Sequence[str], origin: str) -> Listing:
    """Read the packages, the Python, the devices and the driver. The system's toolkit is no part of the stack."""
    inventory = Inventory()
    devices: list[str] = []
    driver = None
    for number, line in enumerate(lines, 1):
        field = _FIELD.fullmatch(line)
        if not field or field[2].lower() in _ABSENT:
            continue
        key, value, place = field[1].lower(), field[2], f"{origin}:{number}"
        if key == "python" and (python := re.match(r"3\.\d{1,2}\b", value)):
            inventory.python = python[0]
        elif numbers := _DEVICES.fullmatch(key):
            devices += [value[:200]] * len(numbers[1].split(","))
        elif _DRIVER.fullmatch(key) and re.fullmatch(r"\d[\w.]*", value):
            driver = value
        elif key == "cann" and (cann := re.search(r"\d[\w.]*", value)):
            inventory.lines.append(Line(f"cann=={cann[0]}", place))
        elif re.fullmatch(NAME, key) and re.fullmatch(r"\d\S*", value) and key not in _NOT_PACKAGES:
            inventory.pin(_PACKAGE_OF_MODULE.get(key, field[1]), value, place)
    return replace(inventory.listing(), driver=driver, devices=tuple(devices))
