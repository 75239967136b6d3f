"""Base images, and what a container needs on each kind of hardware."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from provisioner._base.tables import Table
from provisioner.catalog.binaries import Runtime
from provisioner.catalog.hardware import ARCHES, Chip
from provisioner.model.versions import vendor_version

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True, kw_only=True)
class BaseImage:
    """A family of tags that are known to exist. An empty list sets no condition."""

    name: str
    vendor: str
    reference: str  # may hold `{python}`, `{chip}` and the components of `stack`, each in braces
    glibc: str
    pythons: tuple[str, ...]
    arches: tuple[str, ...]
    chips: Mapping[str, str]  # chip: its spelling in the tag
    stack: Mapping[str, tuple[str, ...]]  # component: the versions that have a tag
    source: str
    system: str | None = None  # `os:SYSTEM` in place of a base image asks for it
    packages: tuple[str, ...] = ()  # one of these is locked
    without: tuple[str, ...] = ()  # none of these is

    def suits(self, packages: Collection[str]) -> bool:
        """Say whether it is meant for a lock with these packages."""
        is_wanted = not self.packages or any(name in packages for name in self.packages)
        return is_wanted and not any(name in packages for name in self.without)

    def tag_for(self, *, python: str, arch: str, chips: Sequence[Chip], stack: Mapping[str, str]) -> str | None:
        spellings = {self.chips.get(chip.name or "") for chip in chips}
        fits = (
            python in self.pythons
            and (not self.arches or arch in self.arches)
            and (not self.chips or (len(spellings) == 1 and None not in spellings))
            and all(stack.get(component) in versions for component, versions in self.stack.items())
        )
        values = {**stack, "python": python, "chip": next(iter(spellings), None) or ""}
        return _PLACEHOLDER.sub(lambda match: values[match[1]].lower(), self.reference) if fits else None


@dataclass(frozen=True, kw_only=True)
class VersionFile:
    """Where a base image states the version of a component that it brings."""

    component: str
    paths: tuple[str, ...]  # may hold `*`
    pattern: str  # a regular expression whose one group is the version


@dataclass(frozen=True, kw_only=True)
class ContainerNeeds:
    """Applies when the vendor, one of the chips and the locked packages match. All entries that apply add up."""

    name: str
    vendor: str
    chips: tuple[str, ...]
    without_chips: tuple[str, ...] = ()
    packages: tuple[str, ...]  # all of these are locked
    without: tuple[str, ...]  # none of these is
    variables: Mapping[str, str]
    search_paths: Mapping[str, str]  # variable: the folder to put first in it
    scripts: tuple[str, ...]  # sourced before any command, where they exist
    script_arguments: Mapping[str, str]  # script: its arguments, as typed in a shell
    import_variables: Mapping[str, str]  # for the last check, which imports without a device
    links: Mapping[str, str]  # symbolic link: its target
    tools: tuple[str, ...]  # programs that must stay in the image
    version_file: VersionFile | None
    run: tuple[str, ...]  # options of `docker run`, as typed in a shell
    note: str | None
    source: str

    def applies(self, *, vendor: str, chips: Sequence[Chip], packages: Collection[str]) -> bool:
        return (
            vendor == self.vendor
            and (not self.chips or any(chip.name in self.chips for chip in chips))
            and not any(chip.name in self.without_chips for chip in chips)
            and all(name in packages for name in self.packages)
            and not any(name in packages for name in self.without)
        )


@dataclass(frozen=True, kw_only=True)
class BuildTool:
    """What an image needs to know about a program that source builds use."""

    from_base: str | None  # no system package has it; this says how to get it
    run_time_packages: tuple[str, ...]  # what it links into a build, each as `deb:NAME` or `rpm:NAME`
    source: str


@dataclass(frozen=True, kw_only=True)
class Images:
    """All that the catalog knows about containers."""

    bases: tuple[BaseImage, ...]  # the most preferred first
    needs: tuple[ContainerNeeds, ...]
    tools: Mapping[str, BuildTool]
    driver_libraries: Mapping[str, tuple[str, ...]]  # by vendor: patterns of what only the host brings

    def needs_for(self, vendor: str, chips: Sequence[Chip], packages: Collection[str]) -> list[ContainerNeeds]:
        """Return the entries that apply to a lock."""
        return [entry for entry in self.needs if entry.applies(vendor=vendor, chips=chips, packages=packages)]

    def tools_from_base(self, tools: Collection[str]) -> dict[str, str]:
        """Return those of these tools that a Dockerfile cannot install, each with how to get it."""
        return {name: tool.from_base for name, tool in self.tools.items() if name in tools and tool.from_base}


def read_images(files: Sequence[Table], runtimes: Collection[Runtime] = ()) -> Images:
    """A later file replaces an earlier one's entry of the same name, and its base images are preferred."""
    bases: dict[str, BaseImage] = {}
    for file in files:
        own = {name: _base(name, table) for name, table in file.named_tables("base-image").items()}
        bases = own | {name: base for name, base in bases.items() if name not in own}
    needs = {name: _needs(name, table) for file in files for name, table in file.named_tables("container").items()}
    tools = {name: _tool(table) for file in files for name, table in file.named_tables("build-tool").items()}
    from_host = {runtime.vendor: runtime.driver_libraries for runtime in runtimes}
    return Images(bases=tuple(bases.values()), needs=tuple(needs.values()), tools=tools, driver_libraries=from_host)


def _tool(table: Table) -> BuildTool:
    packages = table.table("run-time-packages")
    return BuildTool(
        from_base=table.optional_text("from-base"),
        run_time_packages=tuple(f"{family}:{name}" for family in ("deb", "rpm") for name in packages.texts(family)),
        source=table.text("source"),
    )


def _base(name: str, table: Table) -> BaseImage:
    reference, glibc, stack = table.text("reference"), table.text("glibc"), table.table("stack")
    table.parsed("glibc", vendor_version, glibc)
    chips = table.mapping("chips")
    known = {"python", *stack.names(), *(["chip"] if chips else [])}
    for placeholder in _PLACEHOLDER.findall(reference):
        if placeholder not in known:
            raise table.error("reference", f"`{{{placeholder}}}` has no value", f"Use: {', '.join(sorted(known))}.")
    if "python" not in table:
        raise table.missing("python")
    return BaseImage(
        name=name,
        vendor=table.text("vendor"),
        reference=reference,
        glibc=glibc,
        pythons=table.texts("python"),
        arches=table.texts("arch", choices=ARCHES),
        chips=chips,
        stack={component: stack.texts(component) for component in stack.names()},
        source=table.text("source"),
        system=table.optional_text("system"),
        packages=table.texts("packages"),
        without=table.texts("without"),
    )


def _needs(name: str, table: Table) -> ContainerNeeds:
    return ContainerNeeds(
        name=name,
        vendor=table.text("vendor"),
        chips=table.texts("chips"),
        without_chips=table.texts("without-chips"),
        packages=table.texts("packages"),
        without=table.texts("without"),
        variables=table.mapping("variables"),
        search_paths=table.mapping("search-paths"),
        scripts=table.texts("scripts"),
        script_arguments=table.mapping("script-arguments"),
        import_variables=table.mapping("import-variables"),
        links=table.mapping("links"),
        tools=table.texts("tools"),
        version_file=_version_file(table.table("version-file")),
        run=table.texts("run"),
        note=table.optional_text("note"),
        source=table.text("source"),
    )


def _version_file(table: Table) -> VersionFile | None:
    if not table.names():
        return None
    pattern = table.text("pattern")
    try:
        groups = re.compile(pattern).groups
    except (re.error, OverflowError, RecursionError) as error:
        raise table.error("pattern", f"is not a regular expression: {error}") from error
    if groups != 1:
        raise table.error("pattern", "must have one group, around the version")
    return VersionFile(component=table.text("component"), paths=table.texts("paths"), pattern=pattern)
