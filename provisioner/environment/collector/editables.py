"""Packages whose code lies where a `.pth` file or setuptools' finder points."""

from __future__ import annotations

import os
import re
from typing import Any

from provisioner._base.files import is_below, list_folder, read_small
from provisioner.environment.collector.packages import Installed


def follow_pointers(packages: list[Installed], claims: dict[str, Any], sites: list[dict[str, Any]]) -> None:
    """Notes the places that are `gone`, and the unowned folders that an editable install is `hidden_by`."""
    for site in sites:
        for name in list_folder(site["path"]) if site["kind"] == "environment" else ():
            if name.endswith(".pth") or (name.startswith("__editable___") and name.endswith("_finder.py")):
                file = os.path.join(site["path"], name)
                for number, _, _ in claims.get(file, ())[:1]:
                    _follow(packages[number], file, claims)


def _follow(package: Installed, file: str, claims: dict[str, Any]) -> None:
    text, editable = read_small(file, 2**20) or "", package.facts.get("origin") == "editable"
    if file.endswith(".pth"):
        lines = [line.rstrip() for line in text.splitlines() if not line.startswith(("#", "import ", "import\t"))]
        places = [os.path.normpath(os.path.join(package.site, line)) for line in lines if line]
        modules = [name for place in places if editable for name in list_folder(place) if _is_package(place, name)]
        stale = [name for name in modules if _is_package(package.site, name)]
    else:
        mapping = dict(re.findall(r"'([\w.]+)': '([^'\\]+)'", "".join(re.findall(r"(?m)^MAPPING\b.*", text))))
        places = list(mapping.values())
        # The finder is asked last, so even a folder without __init__.py goes before it.
        stale = [name for name in mapping if os.path.isdir(os.path.join(package.site, name))]
    found = {
        "gone": [place for place in places if _is_gone(place) and _is_gone(place + ".py")],
        "hidden_by": [os.path.join(package.site, name) for name in stale],
    }
    for key, paths in found.items():
        for path in paths:
            if not any(is_below(claimed, path) for claimed in claims):
                package.facts.setdefault(key, []).append(path)


def _is_package(folder: str, name: str) -> bool:
    return name.isidentifier() and os.path.isfile(os.path.join(folder, name, "__init__.py"))


def _is_gone(path: str) -> bool:
    try:
        os.stat(path)
    except (OSError, ValueError) as error:
        return isinstance(error, (FileNotFoundError, NotADirectoryError))
    return False
