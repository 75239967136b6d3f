"""The Python versions that a project's files allow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from provisioner._base.errors import InputError
from provisioner._base.text import listed
from provisioner.inputs.lines import Line
from provisioner.solver.request import PYTHONS, PythonLimit, Request

_PATCHES = range(40)


def with_python_limits(request: Request, ranges: Sequence[Line]) -> Request:
    """Limit the Python that is chosen. A Python that was named must lie in every range."""
    if not ranges:
        return request
    ranges = list({line.text: line for line in ranges}.values())
    specifiers = [_specifier(line) for line in ranges]
    stated = listed([f"{line.text} ({line.place})" for line in ranges], "and")

    def is_allowed(python: str, patches: Sequence[int] = _PATCHES) -> bool:
        return any(all(f"{python}.{patch}" in specifier for specifier in specifiers) for patch in patches)

    allowed = tuple(filter(is_allowed, PYTHONS))
    named, patch = request.target.python, request.python_patch
    if named and is_allowed(named, _PATCHES if patch is None else [patch]):
        return request
    if not allowed:
        raise InputError(f"the project needs Python {stated}, and no Python that can be a target is in that range")
    if named:
        version = named if patch is None else f"{named}.{patch}"
        raise InputError(f"the project needs Python {stated}, and not {version}", hint=f"Pass `--python {allowed[0]}`.")
    return replace(request, python_limit=PythonLimit(versions=allowed, text=f"Python {stated}"))


def _specifier(line: Line) -> SpecifierSet:
    try:
        return SpecifierSet(line.text)
    except InvalidSpecifier as error:
        problem = f"`{line.text[:100]}` is not a range of Python versions, such as >=3.10"
        raise InputError(f"{line.place}: {problem}") from error
