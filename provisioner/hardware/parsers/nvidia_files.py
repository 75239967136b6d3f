"""NVIDIA's kernel module and system toolkit. The toolkit is a detail, since a stack takes CUDA from wheels."""

from __future__ import annotations

import re
from collections.abc import Sequence

from provisioner.hardware.model import Reading, Source
from provisioner.hardware.parsers.scanning import VERSION, find_all


def parse_module(lines: Sequence[str]) -> Reading:
    versions = find_all(r"^NVRM version:.* (\d{3}\.\d{1,3}(?:\.\d{1,3})?) ", lines)
    return Reading(driver=next(iter(versions), None))


def parse_toolkit(lines: Sequence[str]) -> Reading:
    versions = find_all(rf"^(?:Cuda compilation tools, release [\d.]+, V|CUDA runtime version ?: ?){VERSION}", lines)
    versions += re.findall(rf'"CUDA SDK", ?"version" ?: ?"{VERSION}"', " ".join(lines), re.ASCII)
    return Reading(details={"system-cuda": versions[0]} if versions else {})


SOURCES = (
    Source(vendor="nvidia", parse=parse_module, files=("/proc/driver/nvidia/version",)),
    Source(
        vendor="nvidia",
        parse=parse_toolkit,
        files=("$CUDA_HOME/version.json", "/usr/local/cuda/version.json"),
        program="nvcc",
        arguments=(("--version",),),
        program_folders=("$CUDA_HOME/bin", "/usr/local/cuda/bin"),
    ),
)
