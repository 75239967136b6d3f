"""A project's name, read from its files without running them."""

from __future__ import annotations

import ast
import configparser
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path

from provisioner._base.tables import Table, parse_toml
from provisioner._base.text import read_text
from provisioner.inputs.locations import NAME

PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")


def is_project(folder: Path) -> bool:
    """Say whether an installer could build this folder."""
    return any(os.path.isfile(folder / name) for name in PROJECT_FILES)


def folder_project_name(folder: Path) -> str | None:
    """Return the name of the project in this folder, or None if only a build would tell."""
    texts = {name: read_text(folder / name) for name in PROJECT_FILES if (folder / name).is_file()}
    return project_name(texts, str(folder))


def project_name(texts: Mapping[str, str], origin: str) -> str | None:
    """Return the name that these files state. `texts` holds those of `PROJECT_FILES` that exist."""
    name = (
        _from_pyproject(texts.get("pyproject.toml", ""), f"{origin}/pyproject.toml")
        or _from_setup_py(texts.get("setup.py", ""))
        or _from_setup_cfg(texts.get("setup.cfg", ""))
    )
    # setuptools writes each run of other characters as one dash.
    name = re.sub(r"[^A-Za-z0-9._]+", "-", (name or "").strip())
    return name if re.fullmatch(NAME, name) else None


def _from_pyproject(text: str, origin: str) -> str | None:
    table = Table(parse_toml(text, origin), origin)
    return table.table("project").optional_text("name") or table.table("tool").table("poetry").optional_text("name")


def _from_setup_cfg(text: str) -> str | None:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        return None
    return parser.get("metadata", "name", fallback=None)


def _from_setup_py(text: str) -> str | None:
    """The name counts only if every call of `setup` gives the same literal, directly or through a constant."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Old scripts are full of invalid escapes.
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    calls = [node for node in nodes if isinstance(node, ast.Call) and _is_setup(node.func)]
    values = [keyword.value for call in calls for keyword in call.keywords if keyword.arg == "name"]
    names = {_literal(value, nodes) for value in values}
    return names.pop() if len(names) == 1 else None


def _is_setup(function: ast.expr) -> bool:
    return getattr(function, "id", None) == "setup" or getattr(function, "attr", None) == "setup"


def _literal(value: ast.expr | None, nodes: list[ast.AST]) -> str | None:
    if isinstance(value, ast.Name):
        value = _only_value(value.id, nodes)
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else None


def _only_value(variable: str, nodes: list[ast.AST]) -> ast.expr | None:
    """The value of a variable that is assigned exactly once."""
    stores = [n for n in nodes if isinstance(n, ast.Name) and n.id == variable and isinstance(n.ctx, ast.Store)]
    if len(stores) != 1:
        return None
    for node in nodes:
        if isinstance(node, ast.Assign) and stores[0] in node.targets:
            return node.value
        if isinstance(node, ast.AnnAssign) and node.target is stores[0]:
            return node.value
    return None
