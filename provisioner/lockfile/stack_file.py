"""`stack.toml`: all of a lock that `pylock.toml` has no place for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, Literal, cast, get_args

from provisioner._base.tables import Table
from provisioner.catalog.hardware import ARCHES, Chip
from provisioner.catalog.source_builds import read_variables
from provisioner.lockfile.model import ImageSettings, Lock, LockedFile, LockedPackage, LockTarget, Step
from provisioner.lockfile.pylock_file import file_entry
from provisioner.lockfile.toml_text import toml_text
from provisioner.lockfile.validation import MINOR_VERSION, NAME, URL, matching, read_file
from provisioner.model.origin import GitSource, Origin
from provisioner.model.versions import package_version

FORMAT = 1
_LISTS = ("requirements", "entered", "waivers", "overrides", "excludes", "unknowns", "warnings", "imports")
_MAPPINGS = ("stack", "builds", "needs", "variables", "indexes")


def render_stack(lock: Lock) -> str:
    chips = [{"name": chip.name, "capability": chip.capability} for chip in lock.target.chips]
    sections = {
        "target": _filled(asdict(lock.target) | {"chips": chips}),
        **{key: dict(sorted(getattr(lock, key).items())) for key in _MAPPINGS},
        "image": _filled(asdict(lock.image)),
        "packages": {package.name: _package_entry(package) for package in lock.packages},
        "build-packages": {
            package.name: _package_entry(package) | {"file": package.file and file_entry(package.file)}
            for package in lock.build_packages
        },
        "steps": [_filled(asdict(step)) for step in lock.steps],
    }
    head = {"format": FORMAT, "digest": lock.digest, **{key: getattr(lock, key) for key in _LISTS}}
    return toml_text(_filled(head | sections), sections=sections)


def _filled(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("_", "-"): value for key, value in table.items() if value}


def _package_entry(package: LockedPackage) -> dict[str, Any]:
    return _filled({"version": package.version, "origin": package.origin, "index": package.index, "why": package.why})


def read_stack(table: Table, read_pylock: Callable[[], Mapping[str, LockedFile | GitSource]]) -> Lock:
    table.format_version(FORMAT)
    files = read_pylock()
    indexes = table.mapping("indexes")
    for name, url in indexes.items():
        matching(table, "indexes", NAME, name)
        matching(table, "indexes", URL, url)
    known = {"default", *indexes}
    packages = {n: _package(n, entry, files.get(n), known) for n, entry in table.named_tables("packages").items()}
    if extra := files.keys() - packages.keys():
        raise table.error("packages", f"lacks `{min(extra)}`, which pylock.toml has", "Lock again.")
    image = table.table("image")
    template = image.raw("template")
    if not isinstance(template, (str, type(None))):
        raise image.error("template", "must be text")
    lists: dict[str, Any] = {key: table.texts(key) for key in _LISTS}
    lock = Lock(
        digest=table.text("digest"),
        target=_target(table.table("target")),
        stack=table.mapping("stack"),
        builds=table.mapping("builds"),
        needs=table.mapping("needs"),
        variables=read_variables(table, "variables"),
        indexes=indexes,
        packages=tuple(packages.values()),
        build_packages=tuple(
            _package(name, entry, read_file(entry.table("file")), known)
            for name, entry in table.named_tables("build-packages").items()
        ),
        steps=tuple(_step(entry, packages, known) for entry in table.tables("steps")),
        image=ImageSettings(
            base=image.optional_text("base"),
            system_packages=image.texts("system-packages"),
            variables=read_variables(image, "variables"),
            template=template,
        ),
        **lists,
    )
    table.mapping("checksums")
    table.finish()
    return lock


def _target(table: Table) -> LockTarget:
    return LockTarget(
        profile=table.text("profile"),
        vendor=table.text("vendor"),
        chips=tuple(
            Chip(name=chip.optional_text("name"), capability=chip.optional_text("capability"))
            for chip in table.tables("chips")
        ),
        python=matching(table, "python", MINOR_VERSION),
        arch=table.text("arch", choices=ARCHES),
        glibc=matching(table, "glibc", MINOR_VERSION),
        driver=table.optional_text("driver"),
        features=table.texts("features"),
    )


def _package(name: str, table: Table, source: LockedFile | GitSource | None, indexes: set[str]) -> LockedPackage:
    origin = cast(Origin, table.text("origin", choices=get_args(Origin)))
    expected = {"provided": type(None), "git": GitSource}.get(origin, LockedFile)
    if not isinstance(source, expected):
        raise table.error("origin", "does not agree with pylock.toml", "Lock again.")
    version = table.text("version").strip()
    table.parsed("version", package_version, version)
    return LockedPackage(
        name=matching(table, "", NAME, name),
        version=version,
        origin=origin,
        index=table.optional_text("index", choices=indexes),
        file=source if isinstance(source, LockedFile) else None,
        git=source if isinstance(source, GitSource) else None,
        why=table.text("why", ""),
    )


def _step(table: Table, packages: Mapping[str, LockedPackage], indexes: set[str]) -> Step:
    return Step(
        name=matching(table, "name", NAME),
        kind=cast(Literal["install", "build"], table.text("kind", choices=("install", "build"))),
        layer=cast(Literal["stack", "app"], table.text("layer", choices=("stack", "app"))),
        packages=table.texts("packages", choices=packages),
        reason=table.text("reason", ""),
        index=table.optional_text("index", choices=indexes),
        overwrites=table.texts("overwrites", choices=packages),
        variables=read_variables(table, "variables"),
        path=table.texts("path"),
        tools=table.texts("tools"),
    )
