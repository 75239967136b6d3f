"""Import names that two places provide, and which of them Python takes."""

from __future__ import annotations

import os
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any

from provisioner._base.files import is_below, list_folder, read_small
from provisioner.environment.collector.sharing import MODULE_FILE

_MODULE_SUFFIXES = (*EXTENSION_SUFFIXES, ".py")


def find_shadows(sites: list[dict[str, Any]], claims: dict[str, Any]) -> list[dict[str, Any]]:
    places: dict[str, list[tuple[int, int, str]]] = {}
    for number, site in enumerate(sites):
        for entry in list_folder(site["path"]):
            name, dot, suffix = entry.partition(".")
            if name.isidentifier() and name != "__pycache__" and (not dot or dot + suffix in _MODULE_SUFFIXES):
                rank = _MODULE_SUFFIXES.index(dot + suffix) if dot else -1
                places.setdefault(name, []).append((number, rank, os.path.join(site["path"], entry)))
    shadows = []
    for name, found in sorted(places.items()):
        if len(found) < 2:
            continue
        ordered = [(number, path, _entry_file(path, rank)) for number, rank, path in sorted(found)]
        # A folder without __init__.py counts only if nothing else has the name.
        winner = next((place for place in ordered if place[2]), None)
        if winner is None or _shares_its_name(winner[2] or ""):
            continue
        first = _provider(winner, claims)
        for place in ordered:
            hidden = _provider(place, claims)
            if hidden["owners"] and not set(hidden["owners"]) & set(first["owners"]):
                shadows.append(_shadow(name, first, hidden, claims))
    return shadows


def find_inner_shadows(sites: list[dict[str, Any]], claims: dict[str, Any]) -> list[dict[str, Any]]:
    """Recorded modules inside a package that a folder of their name hides."""
    shadows = []
    for path in claims:
        entry = path[:-3] + "/__init__.py"
        if path.endswith(".py") and os.path.isfile(entry) and os.path.isfile(path):
            for number, site in enumerate(sites):
                parts = path[len(site["path"]) + 1 : -3].split("/")
                if is_below(path, site["path"]) and parts[1:] and all(map(str.isidentifier, parts)):
                    first = _provider((number, path[:-3], entry), claims)
                    hidden = _provider((number, path, path), claims)
                    if not set(hidden["owners"]) & set(first["owners"]):
                        shadows.append(_shadow(".".join(parts), first, hidden, claims))
    return shadows


def _shadow(module: str, first: dict[str, Any], hidden: dict[str, Any], claims: dict[str, Any]) -> dict[str, Any]:
    for provider in (first, hidden):
        place, owners = provider["path"], provider["owners"]
        provider["has_more"] = bool(owners) and any(
            claim[0][0] in owners and MODULE_FILE.search(path) and path != place and not is_below(path, place)
            for path, claim in claims.items()
        )
    return {"module": module, "first": first, "hidden": hidden}


def _entry_file(path: str, rank: int) -> str | None:
    files = [path] if rank >= 0 else [os.path.join(path, "__init__" + suffix) for suffix in _MODULE_SUFFIXES]
    return next(filter(os.path.isfile, files), None)


def _shares_its_name(file: str) -> bool:
    text = read_small(file, 2**14) or ""
    return "extend_path" in text or "declare_namespace" in text


def _provider(place: tuple[int, str, str | None], claims: dict[str, Any]) -> dict[str, Any]:
    number, path, file = place
    files = [file] if file else [other for other in claims if other.endswith((".py", ".so")) and is_below(other, path)]
    owners = {claim[0] for name in files for claim in claims.get(name, ())}
    return {"site": number, "path": path, "owners": sorted(owners)}
