"""A Jetson's release file and device tree. Its GPU is part of the processor, so the PCI bus may not show it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from provisioner.hardware.model import Device, Reading, Source
from provisioner.hardware.parsers.scanning import find_all

_RELEASE = re.compile(r"\bR(\d{1,3}) \(release\), REVISION: (\d{1,3}(?:\.\d{1,3})?)(?:,|$)", re.ASCII)


def parse_release(lines: Sequence[str]) -> Reading:
    """Read the version of Jetson Linux: `R36 (release), REVISION: 4.3` is L4T 36.4.3. It does not tell the chip."""
    match = next(filter(None, map(_RELEASE.search, lines)), None)
    return Reading(site={"l4t": f"{match[1]}.{match[2]}"} if match else {})


def parse_device_tree(lines: Sequence[str]) -> Reading:
    """Read the processor's name, such as `tegra234`."""
    names = find_all(r"nvidia,(tegra\d{3})(?![\w-]*-)", lines)
    return Reading(devices=tuple(Device(name=name) for name in names[:1]))


SOURCES = (
    Source(vendor="nvidia", parse=parse_release, files=("/etc/nv_tegra_release",)),
    Source(vendor="nvidia", parse=parse_device_tree, files=("/proc/device-tree/compatible",)),
)
