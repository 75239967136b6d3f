"""The interpreter and its import path, worked out without running any `.pth` file."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from provisioner._base.files import is_forbidden, list_folder, read_small

_PATH_EDIT = re.compile(r"""sys\.path\.(insert\(\s*0\s*,|append\()\s*r?(['"])([^'"]+)\2\s*\)""")


def _enter_venv() -> str | None:
    """Under `-S`, Python before 3.14 does not notice its venv. Returns the text of pyvenv.cfg."""
    folder = os.path.dirname(os.path.abspath(sys.executable))
    for place in (folder, os.path.dirname(folder)):
        settings = read_small(os.path.join(place, "pyvenv.cfg"))
        if settings is not None:
            sys.prefix = sys.exec_prefix = os.path.dirname(folder)
            return settings
    return None


def describe_interpreter() -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The interpreter, and the folders that it imports packages from, in order."""
    venv = _enter_venv()
    import site
    import sysconfig

    prefix, system = os.path.abspath(sys.prefix), os.uname()
    short = "{}.{}".format(*sys.version_info)
    paths = {name: os.path.normpath(sysconfig.get_path(name)) for name in ("purelib", "platlib", "scripts", "data")}
    own_headers = os.path.join(prefix, "include", "site", "python" + short)
    paths["headers"] = sysconfig.get_path("include") if venv is None else own_headers
    conda = os.path.isdir(os.path.join(prefix, "conda-meta"))
    try:
        glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2]
    except (OSError, ValueError):
        glibc = ""
    interpreter = {
        "executable": os.path.abspath(sys.executable),
        "prefix": prefix,
        "kind": "venv" if venv is not None else "conda" if conda else "system",
        "version": "{}.{}.{}".format(*sys.version_info),
        "implementation": sys.implementation.name,
        "abi_flags": getattr(sys, "abiflags", ""),
        "system": system.sysname,
        "arch": system.machine,
        "glibc": glibc or None,
        "paths": paths,
        "stdlib": sysconfig.get_path("stdlib"),
    }
    isolated = venv is not None and not re.search(r"(?im)^include-system-site-packages\s*=\s*true", venv)
    own = {os.path.realpath(paths[name]) for name in ("purelib", "platlib")}

    def shared(root: str) -> list[tuple[str, str]]:
        return [(p, "environment" if os.path.realpath(p) in own else "base") for p in site.getsitepackages([root])]

    folders = shared(prefix) if venv is not None else []
    if not isolated:
        folders += [] if os.environ.get("PYTHONNOUSERSITE") else [(site.getusersitepackages(), "user")]
        folders += shared(sys.base_prefix)
    return interpreter, _import_path(folders)


def _import_path(folders: list[tuple[str, str]]) -> list[dict[str, Any]]:
    sites: list[dict[str, Any]] = []
    closed: dict[str, str] = {}

    def add(path: str, kind: str, via: str | None = None, first: bool = False) -> bool:
        if is_forbidden(path) and (kind == "environment" or os.path.isdir(path)):
            closed.setdefault(os.path.abspath(path), kind)
            return False
        if "\0" in path or not os.path.isdir(path) or any(os.path.samefile(path, s["path"]) for s in sites):
            return False
        sites.insert(0 if first else len(sites), {"path": os.path.abspath(path), "kind": kind, "via": via})
        return True

    kinds = {os.path.realpath(path): kind for path, kind in reversed(folders)}
    for path in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        add(path, kinds.get(os.path.realpath(path), "pythonpath"))
    for folder, kind in folders:
        add(folder, kind)
        for name in list_folder(folder):
            if not name.endswith(".pth") or name.startswith("."):
                continue
            file = os.path.join(folder, name)
            text = read_small(file, 2**20) or ""
            for line in text.splitlines():
                if line.startswith(("import ", "import\t")):
                    for call, _, path in _PATH_EDIT.findall(line):
                        add(path, "pth", file, first=call != "append(")
                elif line.strip() and not line.startswith("#"):
                    # easy_install's files move their entries to the front.
                    add(os.path.join(folder, line.rstrip()), "pth", file, first="sys.__plen" in text)
    return sites + [{"path": path, "kind": kind, "via": None, "readable": False} for path, kind in closed.items()]
