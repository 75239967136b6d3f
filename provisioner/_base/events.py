"""Progress reports. Libraries send them; only the command line shows them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Event:
    """`status` replaces the previous status of its `task`; `log` and `warning` are lines that stay."""

    kind: Literal["status", "log", "warning"]
    message: str
    task: str = ""
    done: int | None = None
    total: int | None = None


Reporter = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The default reporter."""
