"""Progress reports. Libraries send them; only the command line shows them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Event:
    """`status` replaces the previous status of its `task`; `log` and `warning` are lines that stay.

    `done` and `total` count things, or bytes if `in_bytes`. `item` names the one of many that is in work. It changes
    too often for a log, so only a terminal shows it.
    """

    kind: Literal["status", "log", "warning"]
    message: str
    task: str = ""
    done: int | None = None
    total: int | None = None
    in_bytes: bool = False
    item: str = ""


Reporter = Callable[[Event], None]


def ignore(event: Event) -> None:
    """The default reporter."""
