"""Finds the catalog's files, and keeps the validated result in the cache, since parsing costs more than solving."""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.storage import cache_folder, data_folder, write_atomically
from provisioner._base.text import read_text
from provisioner.catalog.model import Catalog
from provisioner.catalog.shipped import FOLDER, Shipped

_loaded: dict[str, Catalog] = {}


def load_catalog(folders: Sequence[str | Path] = ()) -> Catalog:
    """Read the built-in catalog, then the folders in `PROVISIONER_CATALOG`, then `folders`.

    The folder in `PROVISIONER_BASE_CATALOG`, if there is one, takes the place of the built-in catalog.
    """
    base = os.environ.get("PROVISIONER_BASE_CATALOG") or data_folder("profiles")
    from_environment = filter(None, os.environ.get("PROVISIONER_CATALOG", "").split(os.pathsep))
    paths = [Path(folder) for folder in (base, *from_environment, *folders)]
    layers = [_texts(path) for path in paths]
    digest = hashlib.sha256("\1".join("\0".join(layer.values()) for layer in layers).encode()).hexdigest()
    if digest not in _loaded:
        cached = cache_folder("catalogs") / f"{digest[:32]}-{_code_stamp()}.pickle"
        _loaded[digest] = _from_cache(cached) or _validate(layers, digest, cached)
    return replace(_loaded[digest], shipped=Shipped(paths))


def _texts(folder: Path) -> dict[str, str]:
    if not folder.is_dir():
        raise InputError(f"the catalog folder `{folder}` does not exist")
    paths = sorted((path for path in folder.rglob("*.toml") if not path.name.startswith(".")), key=Path.as_posix)
    if not paths and not (folder / FOLDER).is_dir():
        raise InputError(f"the catalog folder `{folder}` holds no .toml file")
    return {str(path): read_text(path) for path in paths}


def _code_stamp() -> str:
    """Changes with the classes that the cache holds."""
    with os.scandir(Path(__file__).parent) as entries:
        files = sorted((e.name, e.stat().st_size, e.stat().st_mtime_ns) for e in entries if e.name.endswith(".py"))
    return hashlib.sha256(repr((sys.version, files)).encode()).hexdigest()[:16]


def _from_cache(path: Path) -> Catalog | None:
    try:
        with path.open("rb") as stream:
            # Loading a pickle runs code, so take none that another user could have written.
            status = os.fstat(stream.fileno())
            if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
                return None
            catalog = pickle.load(stream)
    except Exception:  # A damaged pickle can raise anything.
        return None
    return catalog if isinstance(catalog, Catalog) else None


def _validate(layers: list[dict[str, str]], digest: str, cached: Path) -> Catalog:
    from provisioner._base.tables import Table, parse_toml
    from provisioner.catalog.reading import read_catalog

    tables = [[Table(parse_toml(text, name), name) for name, text in layer.items()] for layer in layers]
    catalog = read_catalog(tables, digest)
    with suppress(OSError):
        write_atomically(cached, pickle.dumps(catalog), durable=False)
        cached.chmod(0o600)
    return catalog
