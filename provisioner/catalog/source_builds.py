"""Declared metadata and build needs of packages that have no wheel, from the catalog or a manifest."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from provisioner._base.errors import InputError
from provisioner._base.tables import Table
from provisioner.catalog.conditions import Condition
from provisioner.model.names import package_name
from provisioner.model.versions import package_version

PLACEHOLDER = re.compile(r"\{([a-z0-9-]+)\}")
COMMIT = re.compile(r"[0-9a-f]{40}")
_GIT_URL = re.compile(r"(https?|ssh|git|file)://[^\s]+")


@dataclass(frozen=True, kw_only=True)
class SourceBuild:
    """All the entries for one package whose `when` holds add up."""

    package: str
    when: tuple[Condition, ...] = ()
    version: str | None = None
    requires: tuple[str, ...] = ()
    build_requires: tuple[str, ...] = ()
    match_runtime: tuple[str, ...] = ()  # packages beside the stack that the build must see at their locked versions
    variables: Mapping[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    git: str | None = None
    commit: str | None = None  # a full commit, or a tag or branch that `lock` turns into one
    subdirectory: str | None = None


def read_source_build(
    table: Table, *, when: tuple[Condition, ...] = (), components: Collection[str] = ()
) -> SourceBuild:
    version, git, subdirectory = map(table.optional_text, ("version", "git", "subdirectory"))
    if version:
        table.parsed("version", package_version, version)
    elif git:
        raise table.missing("version")
    return SourceBuild(
        package=table.parsed("package", package_name, table.text("package")),
        when=when,
        version=version,
        requires=read_requirements(table, "requires", components),
        build_requires=read_requirements(table, "build-requires", components),
        match_runtime=tuple(table.parsed("match-runtime", package_name, n) for n in table.texts("match-runtime")),
        variables=read_variables(table, "variables"),
        path=table.texts("path"),
        tools=read_tools(table),
        git=git and table.parsed("git", git_url, git),
        commit=table.text("commit") if git else None,
        subdirectory=subdirectory and table.parsed("subdirectory", inner_path, subdirectory),
    )


def read_tools(table: Table) -> tuple[str, ...]:
    """Read the names of the programs that a build needs."""
    tools = table.texts("tools")
    for tool in tools:
        if not re.fullmatch(r"\w[\w.+-]*", tool, re.ASCII):
            raise table.error("tools", f"`{tool}` is not the name of a program")
    return tools


def git_url(url: str) -> str:
    if not _GIT_URL.fullmatch(url):
        raise InputError(f"`{url}` is not an https, ssh, git or file URL")
    return url


def inner_path(path: str) -> str:
    if not re.fullmatch(r"\w[\w./+!-]*", path, re.ASCII) or ".." in path.split("/"):
        raise InputError(f"`{path}` is not a plain relative path")
    return path


def read_requirements(table: Table, key: str, components: Collection[str]) -> tuple[str, ...]:
    """Requirements in which `{component}` stands for that component's version in the stack."""
    from provisioner.model.requirement import parse_requirement

    lines = table.texts(key)
    for line in lines:
        for name in PLACEHOLDER.findall(line):
            table.as_text(key, name, components)
        requirement = table.parsed(key, parse_requirement, PLACEHOLDER.sub("1.0", line))
        if requirement.has_spaces or requirement.has_vendor_versions:
            raise table.error(key, f"`{line}` is not a PEP 508 requirement")
        if requirement.url:
            raise table.error(key, f"`{line}`: a URL is not allowed here")
    return lines


def read_variables(table: Table, key: str) -> dict[str, str]:
    variables = table.mapping(key)
    for name in variables:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise table.error(key, f"`{name}` is not a variable name")
    return variables
