"""The indexes as one target should see them.

An engine never talks to a real index. It resolves against this view, which holds one file for each version, takes
each package from the one index that it is bound to, and answers with declared, overridden or provided metadata.
So both engines obey the same policy, and neither downloads or builds anything.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from provisioner.catalog.source_builds import SourceBuild
from provisioner.distributions.candidates import Candidate
from provisioner.distributions.metadata import Metadata
from provisioner.distributions.sources import LINKS, Sources
from provisioner.index.http import local_path
from provisioner.index.pages import IndexFile
from provisioner.index.settings import DEFAULT_INDEX
from provisioner.model.file_names import normal_version
from provisioner.model.names import normalize_name
from provisioner.model.origin import Origin
from provisioner.model.platform import Platform
from provisioner.model.versions import package_version, version_range

UNUSABLE = "something-that-cannot-be-locked"
_REQUIREMENT = re.compile(r"\s*(?P<name>[\w.-]+)\s*(?P<extras>\[[^\]]*\])?(?P<versions>[^;]*)(?P<marker>;.*)?")


@dataclass(frozen=True, kw_only=True)
class Policy:
    platform: Platform
    pinned: Mapping[str, str] = field(default_factory=dict)
    bound: Mapping[str, str] = field(default_factory=dict)  # package: the only index that it may come from
    fixed: Mapping[str, Candidate] = field(default_factory=dict)  # provided, or from a URL or git
    declared: Mapping[str, SourceBuild] = field(default_factory=dict)
    overrides: Mapping[str, str] = field(default_factory=dict)  # package: the range that replaces all others
    excludes: Collection[str] = ()
    shallow: Collection[str] = ()  # only their version is of interest, so they have no dependencies


class View:
    def __init__(self, sources: Sources, policy: Policy) -> None:
        self.sources, self.policy = sources, policy
        self.remarks: dict[str, str] = {}  # by package: what the view hid, which may explain a failure
        self.undeclared: dict[Candidate, str] = {}  # source packages that an engine wanted and could not have
        self.excluded: set[str] = set()
        self._offers: dict[str, dict[str, Candidate]] = {}

    def offers(self, name: str) -> dict[str, Candidate]:
        """By version."""
        if name not in self._offers:
            fixed = self.policy.fixed.get(name)
            self._offers[name] = {fixed.version: fixed} if fixed else self._from_indexes(name)
        return self._offers[name]

    def _from_indexes(self, name: str) -> dict[str, Candidate]:
        pin, index = self.policy.pinned.get(name), self.policy.bound.get(name, DEFAULT_INDEX)
        linked = self._on(name, LINKS)
        if index != DEFAULT_INDEX:  # A build label shows that a file is no namesake from PyPI.
            linked = {version: offer for version, offer in linked.items() if "+" in version}
        if pin is None:
            # The vendor's index may be out of reach, so it is not asked if the links hold the rest of its stack.
            is_replaced = linked and index != DEFAULT_INDEX and self._links_hold_pins_of(index)
            return linked if is_replaced else self._on(name, index) | linked
        pin = normal_version(pin) or pin
        if pin in linked:
            return {pin: linked[pin]}
        listed = self._on(name, index)
        if pin in listed or index == DEFAULT_INDEX:
            return {pin: listed[pin]} if pin in listed else {}
        return {version: offer for version, offer in listed.items() if version.partition("+")[0] == pin}

    def _links_hold_pins_of(self, index: str) -> bool:
        pins = {name: pin for name, pin in self.policy.pinned.items() if self.policy.bound.get(name) == index}
        return bool(pins) and all(normal_version(pin) in self._on(name, LINKS) for name, pin in pins.items())

    def _on(self, name: str, index: str) -> dict[str, Candidate]:
        choice = self.sources.choice(name, index, self.policy.platform)
        files = choice.files
        if name in self.policy.declared:
            files = {version: file for version, file in choice.unfit.items() if file} | files
        if index != LINKS:
            where = "The index" if index == DEFAULT_INDEX else f"The `{index}` index"
            if unfit := sorted(choice.unfit.keys() - files.keys(), key=package_version)[-3:]:
                self.remarks[name] = f"`{name}` {', '.join(unfit)} has no wheel for {self.policy.platform}"
            elif not files:
                self.remarks[name] = f"{where} has no `{name}` for {self.policy.platform}"
        return {version: file_offer(name, version, file, index) for version, file in files.items()}

    def newest(self, name: str, versions: str = "") -> Candidate | None:
        """What an engine would take if nothing else held the package back."""
        wanted = version_range(self.policy.overrides.get(name, versions), pep440=True)
        usable = [
            o for o in self.offers(name).values() if wanted.contains(o.version) and not (o.file and o.file.yanked)
        ]
        return max(usable, key=lambda o: (not (v := package_version(o.version)).is_prerelease, v), default=None)

    def declaration(self, offer: Candidate) -> SourceBuild | None:
        declared = self.policy.declared.get(offer.name)
        fits = declared and (declared.version is None or normal_version(declared.version) == offer.version)
        return declared if offer.is_source and fits else None

    def metadata(self, offer: Candidate) -> Metadata:
        if offer.origin == "provided" or offer.name in self.policy.shallow:
            return Metadata()
        if declared := self.declaration(offer):
            metadata = Metadata(requires=declared.requires)
        else:
            assert offer.file
            metadata = self.sources.metadata(offer.file)
        if metadata.obstacle:
            self.remarks[offer.name] = self.undeclared[offer] = (
                f"`{offer.name}` {offer.version} has no wheel, and its source {metadata.obstacle}; "
                "declare its needs in a [[source-build]] table of provisioner.toml"
            )
            return Metadata(requires=(UNUSABLE,))
        return replace(metadata, requires=tuple(filter(None, map(self.corrected, metadata.requires))))

    def corrected(self, requirement: str) -> str | None:
        """With overrides and excludes applied. A dependency's own URL gives way, or the engine would fetch it."""
        match = _REQUIREMENT.fullmatch(requirement)
        if not match:
            return requirement
        name = normalize_name(match["name"])
        if name in self.policy.excludes:
            self.excluded.add(name)
            return None
        by_url = match["versions"].lstrip().startswith("@")
        if by_url and name not in self.policy.fixed:
            self.remarks[UNUSABLE] = f"A package requires `{name}` from a URL; add `{name} @ URL` to the requirements"
            return f"{UNUSABLE} {match['marker'] or ''}"
        if by_url or name in self.policy.overrides:
            return f"{name}{match['extras'] or ''}{self.policy.overrides.get(name, '')} {match['marker'] or ''}".strip()
        return requirement


def file_offer(name: str, version: str, file: IndexFile, index: str) -> Candidate:
    origin: Origin = "file" if file.page.startswith("file:") and local_path(file.url) else "index"
    if origin == "index" and index == LINKS:
        origin = "url"
    return Candidate(name=name, version=version, origin=origin, index=index if origin == "index" else None, file=file)
