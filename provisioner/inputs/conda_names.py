"""What a conda package is called on PyPI, and how its versions are written there."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from provisioner._base.storage import data_folder
from provisioner._base.text import read_text, single_line
from provisioner.model.names import normalize_name

NO_WHEEL = "-"  # in place of a name: a program, a native library or a part of conda
FROM_PIP = ("pypi_0", "<pip>", "<develop>", "dev_0")  # in place of a build

_SPEC = re.compile(r"(?:(?P<channel>\S+)::)?(?P<name>[\w.-]+)\s*(?P<rest>[^\[]*)(?:\[(?P<keys>.*)\])?")
_VERSIONS_AND_BUILD = re.compile(r"(?P<versions>.*?[\w*])(?:[= ](?P<build>[\w*][^=\s]*))?")
_PYTHON_BUILD = re.compile(r"py(?:\d|h|_)")
_PUBLIC_CHANNEL = re.compile(
    r"(?:https://[^/]+/(?=conda-forge|pytorch|nvidia|pkgs/))?(?:pkgs/)?"
    r"(?:|conda-forge|(?:no)?defaults|main|anaconda|pytorch|nvidia|pypi)(?:/.*)?"
)
_LONGER_ON_PYPI = ("opencv-python",)  # Its wheels add a fourth number to the library's version.


@dataclass(frozen=True, kw_only=True)
class CondaPackage:
    """A conda package that a file asks for, or that a list shows."""

    name: str
    versions: str  # in conda's notation; empty for any
    build: str = ""
    channel: str = ""
    place: str

    def __str__(self) -> str:
        operator = "=" if self.versions[:1].isalnum() else ""
        return f"{self.name}{operator}{self.versions}"

    @property
    def version(self) -> str:
        """The one version or series that it names, or an empty text."""
        return found[1] if (found := re.fullmatch(r"={0,2}(\d[\w.!+]*?)(?:\.?\*)?", self.versions)) else ""

    @property
    def pypi_name(self) -> str | None:
        """Its name on PyPI, `NO_WHEEL`, or None if that is not known. PyPI may have a stranger's namesake."""
        if self.build.lower() in FROM_PIP:
            return self.name
        name, (names, patterns) = normalize_name(self.name), _mapping()
        if name in names:
            return names[name]
        if self.name.startswith("_") or any(fnmatchcase(name, pattern) for pattern in patterns):
            return NO_WHEEL
        if not self.build or "*" in self.build:
            return None
        if not _PYTHON_BUILD.search(self.build.lower()):
            return NO_WHEEL
        # A build for Python in a public channel has PyPI's name by convention, and its exact version must exist there.
        return name if is_public_channel(self.channel) else None

    @property
    def pypi_versions(self) -> str | None:
        """Its versions as a standard range, or None if there is no such range."""
        if self.version:
            is_exact = self.versions.startswith("==") or self.version.count(".") > 1 or self.build[-1:].isalnum()
            is_series = "*" in self.versions or not is_exact or self.pypi_name in _LONGER_ON_PYPI
            text = f"=={self.version}{'.*' if is_series else ''}"
        else:
            text = re.sub(r"([<>]=?[\w.]*?\w)\.?\*", r"\1", self.versions).removeprefix("=*").removeprefix("*")
        try:
            SpecifierSet(text)
        except InvalidSpecifier:
            return None
        return text


def parse_spec(text: str, place: str, channel: str = "") -> CondaPackage:
    """Parse one of conda's specifications, such as `conda-forge::numpy=1.26=py311*`."""
    text = single_line(text.strip(), place)
    spec = _SPEC.fullmatch(text[:1000])
    if spec is None:
        return CondaPackage(name=text, versions="", place=place)
    keys = dict(re.findall(r"""(\w+)=["']?((?<=["'])[^"']*|[^,\s]*)""", spec["keys"] or ""))
    rest = re.sub(r"(?<=[<>=,|]) +| +(?=[<>,|])", "", " ".join(spec["rest"].split()))
    parts = _VERSIONS_AND_BUILD.fullmatch(rest)
    versions, build = parts.groups("") if parts else (rest, "")
    return CondaPackage(
        name=spec["name"].lower(),
        versions=keys.get("version", versions),
        build=keys.get("build", build),
        channel=spec["channel"] or channel,
        place=place,
    )


def is_public_channel(channel: str) -> bool:
    """Say whether a channel is one of the large ones, which hold nobody's private packages."""
    return bool(_PUBLIC_CHANNEL.fullmatch(channel.lower()))


@cache
def names_on_pypi() -> frozenset[str]:
    """Return PyPI's names of the packages that conda-forge builds. People have looked at those."""
    return frozenset(_mapping()[0].values()) - {NO_WHEEL}


@cache
def _mapping() -> tuple[dict[str, str], list[str]]:
    """Return PyPI's name for each of conda's, and the patterns of names that no wheel stands for."""
    names = {}
    for file in ("generated.txt", "additions.txt"):
        for words in map(str.split, read_text(data_folder("profiles") / "conda" / file).splitlines()):
            if words and words[0] != "#":
                names[words[0]] = words[-1]
    return names, [name for name in names if "*" in name]
