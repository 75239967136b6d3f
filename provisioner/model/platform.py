"""The machine that packages are chosen for: its wheel tags and its marker values."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache, cached_property

from provisioner._base.errors import InputError
from provisioner.model.versions import version_range

_RECENT_PATCH = 99
_OLD_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class Platform:
    """The Python, the CPU and the glibc that wheels must fit."""

    python: str
    arch: str
    glibc: str  # empty for musl
    patch: int | None = None  # of Python, if the user named it
    abi_flags: str = ""
    _ranks: dict[str, int | None] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        python = self.python if self.patch is None else f"{self.python}.{self.patch}"
        return f"Python {python} on {self.arch} with glibc {self.glibc}"

    @cached_property
    def _tags(self) -> dict[str, int]:
        from packaging.tags import compatible_tags, cpython_tags

        version = (3, int(self.python.partition(".")[2]))
        platforms = [
            f"{name}_{self.arch}"
            for minor in range(int(self.glibc.split(".")[1]) if self.glibc else 0, 4, -1)
            for name in filter(None, (f"manylinux_2_{minor}", _OLD_MANYLINUX.get(minor)))
        ]
        if not self.glibc:
            platforms += [f"musllinux_1_{minor}_{self.arch}" for minor in (2, 1)]
        platforms.append(f"linux_{self.arch}")
        interpreter = f"cp3{version[1]}"
        abis = [interpreter + self.abi_flags]
        tags = (*cpython_tags(version, abis, platforms), *compatible_tags(version, interpreter, platforms))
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
        """Say whether this Python meets a `Requires-Python`. With no patch number, a recent patch release is meant."""
        patch = _RECENT_PATCH if self.patch is None else self.patch
        return not requires_python or _admits(requires_python, f"{self.python}.{patch}")

    @property
    def markers(self) -> dict[str, str]:
        """The values of environment markers on this machine."""
        return marker_environment(self.python, self.arch, self.patch)


@cache
def _admits(requires_python: str, python: str) -> bool:
    try:
        return version_range(requires_python, pep440=True).contains(python)
    except InputError:
        return True  # pip and uv also pass over a range that they cannot read.


def marker_environment(python: str, arch: str, patch: int | None = None) -> dict[str, str]:
    """Complete, so that no marker falls back on this host."""
    return {
        "implementation_name": "cpython",
        "implementation_version": f"{python}.{patch or 0}",
        "os_name": "posix",
        "platform_machine": arch,
        "platform_python_implementation": "CPython",
        "platform_release": "",
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": f"{python}.{patch or 0}",
        "python_version": python,
        "sys_platform": "linux",
        "extra": "",
    }
