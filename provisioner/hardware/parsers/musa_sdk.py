"""The MUSA SDK's `version.json`, `musa_version_query` and `mcc --version`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from provisioner.hardware.model import Reading, Source
from provisioner.hardware.parsers.scanning import VERSION, find_named

_ROOTS = ("$MUSA_HOME", "/usr/local/musa")
_FOLDERS = tuple(f"{root}/bin" for root in _ROOTS)
_TOOLKIT = re.compile(rf'musa_toolkits"? ?: ?\{{[^{{}}]{{0,1000}}?"version" ?: ?"{VERSION}"', re.IGNORECASE | re.ASCII)


def parse_sdk(lines: Sequence[str]) -> Reading:
    """Every library has a `version` of its own; the SDK's is in the block `musa_toolkits`."""
    toolkit = _TOOLKIT.search(" ".join(lines))
    return Reading(site={"musa-sdk": toolkit[1]} if toolkit else {})


def parse_compiler(lines: Sequence[str]) -> Reading:
    """The first line gives clang's version, not mcc's."""
    return Reading(details=find_named({"mcc": rf"^mcc version {VERSION}"}, lines))


SOURCES = (
    Source(
        vendor="musa",
        parse=parse_sdk,
        files=tuple(f"{root}/version.json" for root in _ROOTS),
        program="musa_version_query",
        program_folders=_FOLDERS,
    ),
    Source(vendor="musa", parse=parse_compiler, program="mcc", arguments=(("--version",),), program_folders=_FOLDERS),
)
