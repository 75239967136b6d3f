"""The indexes that a user names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from provisioner._base.masking import hide_url, note_index_url

DEFAULT_INDEX = "default"


@dataclass(frozen=True)
class Indexes:
    """The user's choice of sources. What is left out comes from their pip or uv settings."""

    index_url: str | None = None
    find_links: Sequence[str] = ()
    mirrors: Mapping[str, str] = field(default_factory=dict)  # name of a vendor's index: address of its mirror
    settings_folder: Path | None = field(default=None, compare=False)  # where to start looking for uv's settings

    def __post_init__(self) -> None:
        for url in filter(None, (self.index_url, *self.find_links, *self.mirrors.values())):
            note_index_url(str(url))

    def __repr__(self) -> str:
        index_url = self.index_url and hide_url(str(self.index_url))
        find_links = tuple(hide_url(str(place)) for place in self.find_links)
        mirrors = {name: hide_url(str(url)) for name, url in self.mirrors.items()}
        return f"Indexes({index_url!r}, {find_links!r}, {mirrors!r})"
