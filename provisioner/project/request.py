"""Arguments and files to a solver request."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.events import Event, Reporter
from provisioner.catalog.hardware import Profile
from provisioner.catalog.model import Catalog
from provisioner.hardware.profile_file import load_profile
from provisioner.model.requirement import Requirement, parse_requirement
from provisioner.solver.request import Target

_SHORTEST_SURE_TYPO = 6
_FILE_NAME = re.compile(r"[^@]*\.(txt|in|toml)", re.IGNORECASE)


def profile_of(catalog: Catalog, target: Target) -> Profile | None:
    if target.profile is None or isinstance(target.profile, Profile):
        return target.profile
    return load_profile(catalog.hardware, target.profile)


def typed_requirements(catalog: Catalog, texts: Iterable[str], report: Reporter) -> list[Requirement]:
    """Requirements that a person typed. A slip in a component's name would otherwise pass as some other package."""
    if isinstance(texts, str):
        raise InputError("requirements are a list of texts, not one text")
    texts = list(texts)
    for text in texts:
        is_file = "." in text and not text.endswith(".whl") and os.path.isfile(text)
        if is_file or _FILE_NAME.fullmatch(text) or os.path.isfile(os.path.join(text, "stack.toml")):
            raise InputError(f"`{text}` looks like a file, and a requirement was expected", hint=f"Pass `-r {text}`.")
    requirements = [parse_requirement(_named(text)) for text in texts]
    for requirement in requirements:
        meant = None if requirement.name in catalog.spellings else _one_slip_from(catalog, requirement.name)
        if meant and len(meant) >= _SHORTEST_SURE_TYPO:
            hint = f"Did you mean `{meant}`? If you do mean a package of that name, list it in a requirements file."
            raise InputError(f"unknown component `{requirement.name}`", hint=hint)
        if meant:
            report(Event("warning", f"`{requirement.name}` is taken as an ordinary package. Did you mean `{meant}`?"))
    return requirements


def _named(text: str) -> str:
    """A bare wheel path or URL as `name @ URL`."""
    if not text.strip().endswith(".whl") or "@" in text.partition("://")[0]:
        return text
    place = text.strip() if "://" in text else Path(text.strip()).resolve().as_uri()
    return f"{place.rpartition('/')[2].partition('-')[0]} @ {place}"


def _one_slip_from(catalog: Catalog, name: str) -> str | None:
    def deletions(word: str) -> set[str]:
        return {word, *(word[:i] + word[i + 1 :] for i in range(len(word)))}

    family = [spelling for spelling in catalog.components if spelling.startswith(f"{name}-")]
    if len(family) > 1:
        return family[0]
    typed = deletions(name[:100])
    for spelling, (component, *_) in catalog.spellings.items():
        near = abs(len(spelling) - len(name)) <= 1 and not typed.isdisjoint(deletions(spelling))
        # Names that differ in a digit, such as `-cu11`, are siblings rather than slips.
        if near and not component.open and not any(letter.isdigit() for letter in set(name) ^ set(spelling)):
            return component.name
    return None


def file_requirements(paths: Sequence[str | Path], report: Reporter) -> tuple[list[Requirement], list[Requirement]]:
    """The requirements and the constraints in these files."""
    requirements: list[Requirement] = []
    constraints: list[Requirement] = []
    for path in paths:
        from provisioner.inputs.requirements import read_requirements

        found = read_requirements(Path(path))
        requirements += (parse_requirement(line.text, line.place) for line in found.requirements)
        constraints += (parse_requirement(line.text, line.place) for line in found.constraints)
        for note in found.notes:
            report(Event("warning", note))
    return requirements, constraints
