"""What a file's name says about it. This is apart from the readers, which a run from the cache does not import."""

from __future__ import annotations

import re

_LIBRARY = re.compile(r"\.so(\.\d\w*)*$")
_EXTENSION_MODULE = re.compile(r"\.(?:cpython-[^./]+|abi3t?)\.so$")


def is_library_name(path: str) -> bool:
    """Say whether a file is named like a shared library."""
    return ".so" in path and _LIBRARY.search(path) is not None


def is_extension_module(path: str) -> bool:
    """Say whether a library is named as only Python's extension modules are."""
    return _EXTENSION_MODULE.search(path) is not None
