"""What it means that two packages claim one path."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from provisioner._base.files import read_small
from provisioner.environment.collector.packages import Installed
from provisioner.environment.namespaces import MAX_STUB_BYTES, is_namespace_code

MODULE_FILE = re.compile(r"\.(py|so(\.\d\w*)*)$")


def is_namespace_stub(path: str, sizes: list[int]) -> bool:
    """It only joins a namespace, and no owner recorded a file too large to be the same in other words."""
    if not path.endswith("/__init__.py") or max(sizes) > MAX_STUB_BYTES:
        return False
    return is_namespace_code(read_small(path, MAX_STUB_BYTES) or "")


def mark_twins(packages: list[Installed], claims: dict[str, Any], contested: set[str]) -> None:
    """A package is the twin of another if that claims most of its modules and libraries too."""
    for number in {claim[0] for path in contested for claim in claims[path]}:
        code = [path for path, _, _ in packages[number].rows if path in claims and MODULE_FILE.search(path)]
        shared = Counter(claim[0] for path in code for claim in claims[path] if claim[0] != number)
        names = {packages[other].facts["name"] for other, count in shared.items() if 2 * count > len(code)}
        packages[number].facts["twin_of"] = sorted(names)
