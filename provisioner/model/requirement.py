"""One requirement as the user wrote it: PEP 508, or a vendor's own name and version."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from provisioner._base.errors import InputError
from provisioner._base.text import hide_secrets, single_line
from provisioner.model.names import normalize_name, package_name

MAX_REQUIREMENT_LENGTH = 4096
_PARTS = re.compile(
    r"(?P<name>[A-Za-z0-9][A-Za-z0-9._ \t-]*)(?:\[(?P<extras>[^\]]*)\])?\s*"
    r"(?:@\s*(?P<url>\S+)(?:\s+;(?P<url_marker>.*))?|(?P<versions>[(=<>!~][^;]*)?(?:;(?P<marker>.*))?)"
)


@dataclass(frozen=True, kw_only=True)
class Requirement:
    text: str
    name: str  # lower case, with `-` for every run of `_`, `.` and spaces
    spaced: bool = False  # the name was written with spaces, which only a component's may be
    extras: tuple[str, ...] = ()
    versions: str = ""
    url: str | None = None
    marker: str | None = None
    place: str | None = None  # file and line

    def written(self, *, name: str | None = None, versions: str | None = None) -> str:
        """In PEP 508 form, without the URL."""
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        marker = f" ; {self.marker}" if self.marker else ""
        return f"{name or self.name}{extras}{self.versions if versions is None else versions}{marker}"

    def error(self, problem: str, hint: str | None = None) -> InputError:
        return _error(self.text, self.place, problem, hint)

    def applies(self, environment: Mapping[str, str]) -> bool:
        if not self.marker:
            return True
        from packaging.markers import EvaluateContext, Marker

        try:
            context: EvaluateContext = "lock_file" if re.search("extras|dependency_groups", self.marker) else "metadata"
            return Marker(self.marker).evaluate(dict(environment), context)
        except (ValueError, KeyError, RecursionError) as error:
            raise self.error(f"its marker is not valid: {str(error).splitlines()[0]}") from error


def parse_requirement(text: str, place: str | None = None) -> Requirement:
    text = single_line(text.strip(), "a requirement")
    if len(text) > MAX_REQUIREMENT_LENGTH:
        raise _error(text, place, f"it is longer than the limit of {MAX_REQUIREMENT_LENGTH} characters")
    match = _PARTS.fullmatch(text)
    if not match:
        raise _error(text, place, "expected `name`, `name==version` or `name @ URL`")
    versions = re.sub(r"\s*([=<>!~,]+)\s*", r"\1", (match["versions"] or "").strip().strip("()").strip())
    if re.match(r"=[^=]", versions):
        raise _error(text, place, "a version is pinned with `==`, not `=`")
    spelling = match["name"].strip()
    try:
        extras = {package_name(extra.strip()) for extra in (match["extras"] or "").split(",") if extra.strip()}
        name = package_name(normalize_name(spelling))
        if match["url"]:
            versions = _wheel_version(match["url"])
    except (InputError, ValueError) as error:
        raise _error(text, place, str(error)) from error
    return Requirement(
        text=text,
        name=name,
        spaced=len(spelling.split()) > 1,
        extras=tuple(sorted(extras)),
        versions=versions,
        url=match["url"],
        marker=(match["marker"] or match["url_marker"] or "").strip() or None,
        place=place,
    )


def _wheel_version(url: str) -> str:
    parts = unquote(urlsplit(url).path).rpartition("/")[2].split("-")
    return f"=={parts[1]}" if len(parts) >= 5 and parts[-1].endswith(".whl") else ""


def _error(text: str, place: str | None, problem: str, hint: str | None = None) -> InputError:
    where = f"{place}: " if place else ""
    return InputError(f"{where}cannot use the requirement `{hide_secrets(text)[:200]}`: {problem}", hint=hint)
