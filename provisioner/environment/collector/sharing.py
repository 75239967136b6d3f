"""What it means that two packages claim one path."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

from provisioner._base.files import read_small
from provisioner.environment.collector.packages import Installed

MODULE_FILE = re.compile(r"\.(py|so(\.\d\w*)*)$")
MAX_STUB_BYTES = 1024  # with a licence in its comments
_STUB_WORDS = frozenset(
    {"from", "import", "__import__", "try", "except", "ImportError", "ModuleNotFoundError", "pass", "__path__"}
    | {"__name__", "pkgutil", "extend_path", "pkg_resources", "declare_namespace"}
)


def is_namespace_stub(path: str, sizes: list[int]) -> bool:
    """It only joins a namespace, and no owner recorded a file too large to be the same in other words."""
    if not path.endswith("/__init__.py") or max(sizes) > MAX_STUB_BYTES:
        return False
    return is_namespace_code(read_small(path, MAX_STUB_BYTES) or "")


def is_namespace_code(text: str) -> bool:
    """Say whether this `__init__.py` does nothing but join a namespace package."""
    code = re.sub(r"(?s)#[^\n]*|\"{3}.*?\"{3}|'{3}.*?'{3}", "", text)
    words = set(re.findall(r"\w+", code))
    return words <= _STUB_WORDS and bool(words & {"extend_path", "declare_namespace"})


def mark_twins(packages: list[Installed], claims: dict[str, Any], contested: set[str]) -> None:
    """A package is the twin of another if that claims most of its modules and libraries too."""
    for number in {claim[0] for path in contested for claim in claims[path]}:
        code = [path for path, _, _ in packages[number].rows if path in claims and MODULE_FILE.search(path)]
        shared = Counter(claim[0] for path in code for claim in claims[path] if claim[0] != number)
        names = {packages[other].facts["name"] for other, count in shared.items() if 2 * count > len(code)}
        packages[number].facts["twin_of"] = sorted(names)
