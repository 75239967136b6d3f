"""What a user may set for an image."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class ImageSettings:
    """The user's settings for the Dockerfile."""

    base: str | None = None
    system_packages: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    template: str | None = None  # the text of the user's own template
