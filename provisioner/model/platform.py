"""The machine that packages are chosen for: its wheel tags and its marker values."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, cached_property

from provisioner._base.errors import InputError
from provisioner.model.versions import version_range

_OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class Platform:
    python: str
    arch: str
    glibc: str
    _ranks: dict[str, int | None] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return f"Python {self.python} on {self.arch} with glibc {self.glibc}"

    @cached_property
    def _tags(self) -> dict[str, int]:
        from packaging.tags import compatible_tags, cpython_tags

        version = (3, int(self.python.partition(".")[2]))
        platforms = [
            f"{name}_{self.arch}"
            for minor in range(int(self.glibc.partition(".")[2]), 4, -1)
            for name in filter(None, (f"manylinux_2_{minor}", _OLD_MANYLINUX.get(minor)))
        ] + [f"linux_{self.arch}"]
        interpreter = f"cp3{version[1]}"
        tags = (*cpython_tags(version, [interpreter], platforms), *compatible_tags(version, interpreter, platforms))
        return {str(tag): rank for rank, tag in reversed(list(enumerate(tags)))}

    def rank(self, tags: str) -> int | None:
        """How well a wheel with these tags fits; lower is better, and None is not at all."""
        if tags not in self._ranks:
            from packaging.tags import parse_tag

            try:
                ranks = [self._tags[str(tag)] for tag in parse_tag(tags) if str(tag) in self._tags]
            except ValueError:
                ranks = []
            self._ranks[tags] = min(ranks, default=None)
        return self._ranks[tags]

    def runs(self, requires_python: str | None) -> bool:
        return not requires_python or _admits(requires_python, self.python)


@cache
def _admits(requires_python: str, python: str) -> bool:
    try:
        return version_range(requires_python, pep440=True).contains(f"{python}.0")
    except InputError:
        return True  # pip and uv also pass over a range that they cannot read.


def marker_environment(python: str, arch: str) -> dict[str, str]:
    """Complete, so that no marker falls back on this host."""
    return {
        "implementation_name": "cpython",
        "implementation_version": f"{python}.0",
        "os_name": "posix",
        "platform_machine": arch,
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": f"{python}.0",
        "python_version": python,
        "sys_platform": "linux",
        "extra": "",
    }
