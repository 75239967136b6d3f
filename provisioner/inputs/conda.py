"""conda's environment.yml."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from provisioner._base.errors import InputError
from provisioner._base.text import counted, single_line
from provisioner.inputs.declared import Declared
from provisioner.inputs.lines import Line, is_decoration
from provisioner.inputs.requirements import add_entries, read_entries

_DEPENDENCIES = re.compile(r"""^[ \t]*["']?dependencies["']?[ \t]*:""", re.MULTILINE)
_SPEC = re.compile(r"(?:\S+::)?(?P<name>[\w.-]+)\s*(?P<rest>.*)")
_VERSION_AND_BUILD = re.compile(r"={0,2}\s*(?P<version>\d[\w.!+*]*)(?:[=\s]+(?P<build>\S+))?")
_MOST_NAMED = 12


@dataclass(frozen=True, kw_only=True)
class CondaPackage:
    """One entry of the conda part. `version` and `build` are empty unless it names one."""

    text: str
    place: str
    name: str
    versions: str  # all that follows the name
    version: str
    build: str


@dataclass(frozen=True)
class CondaEnvironment:
    """The two parts of an environment file."""

    packages: list[CondaPackage]
    pip_lines: list[str]  # as a requirements file whose lines have the numbers of the environment file


def is_environment(text: str) -> bool:
    """Say whether this text is an environment file."""
    return bool(_DEPENDENCIES.search(text))


def parse_environment(text: str, origin: str) -> CondaEnvironment:
    """Split an environment file into conda's packages and pip's lines."""
    packages = []
    pip_lines: list[str] = []
    for entry in _dependencies(text, origin):
        place = f"{origin}:{entry.start_mark.line + 1}"
        if entry.id == "scalar":
            packages.append(_conda_package(entry.value, place))
            continue
        if entry.id != "mapping" or [key.value for key, _ in entry.value] != ["pip"]:
            raise InputError(f"{place}: a dependency is a conda package, or `pip:` with a list")
        for line in _items(entry.value[0][1], f"{place}: `pip`"):
            if line.id != "scalar":
                raise InputError(f"{origin}:{line.start_mark.line + 1}: a pip requirement must be one text")
            pip_lines += [""] * (line.start_mark.line - len(pip_lines))
            pip_lines.append(" ".join(line.value.split()))
    return CondaEnvironment(packages, pip_lines)


def add_environment(text: str, origin: str, path: Path, declared: Declared) -> None:
    """Add the pip part and the Python version. The other conda packages are named in a note."""
    environment = parse_environment(text, origin)
    add_entries(read_entries(environment.pip_lines, origin, path), declared)
    others = []
    for package in environment.packages:
        if package.name == "python" and "|" not in package.versions:
            declared.pythons += [Line(_python_range(package), package.place)] if package.versions else []
        elif package.name != "pip":
            others.append(package.name)
    if others:
        more = f" and {len(others) - _MOST_NAMED} more" if len(others) > _MOST_NAMED else ""
        declared.notes.append(
            f"{origin}: only the pip part is used, which leaves out {counted(len(others), 'conda package')}: "
            f"{', '.join(others[:_MOST_NAMED])}{more}. Add those that you need as requirements, by their names on PyPI"
        )


def _dependencies(text: str, origin: str) -> list[Any]:
    """YAML's nodes keep their line numbers, and keep `3.10` as text."""
    import yaml

    lines = ("" if is_decoration(line.strip()) else line.rstrip() for line in text.split("\n"))
    try:
        document = yaml.compose(textwrap.dedent("\n".join(lines)), Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{origin}: not valid YAML: it has a control character, or is nested too deeply") from error
    pairs = document.value if isinstance(document, yaml.MappingNode) else []
    lists = [value for key, value in pairs if key.value == "dependencies"]
    if len(lists) != 1:
        raise InputError(f"{origin}: an environment file has one list called `dependencies`, and this has {len(lists)}")
    return _items(lists[0], f"{origin}: `dependencies`")


def _items(node: Any, place: str) -> list[Any]:
    if node.id == "scalar" and not node.value:
        return []
    if node.id != "sequence":
        raise InputError(f"{place} must be a list, with `- ` before each entry")
    return [item for item in node.value if item.value]


def _conda_package(text: str, place: str) -> CondaPackage:
    text = single_line(text.strip(), place)
    spec = _SPEC.fullmatch(text)
    name, versions = (spec["name"].lower(), spec["rest"]) if spec else (text, "")
    exact = _VERSION_AND_BUILD.fullmatch(versions)
    version, build = exact.groups("") if exact else ("", "")
    return CondaPackage(text=text, place=place, name=name, versions=versions, version=version, build=build)


def _python_range(package: CondaPackage) -> str:
    """A lock holds for every patch release of its Python, so `python=3.10.4` counts as 3.10."""
    if package.version:
        return f"=={'.'.join(package.version.rstrip('.*').split('.')[:2])}.*"
    return re.sub(r"(?<=\d)\.?\*", "", package.versions).replace(" ", "")
