"""Progress on a terminal: one row for each task that is running, removed when the work ends."""

from __future__ import annotations

import sys
import threading
from typing import TYPE_CHECKING

from provisioner._base.events import Event
from provisioner._base.text import printable, size_text

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

# Work that ends sooner shows nothing, and so does not pay for importing rich.
_DELAY_SECONDS = 0.3
_BAR_WIDTH = 20


def event_line(event: Event) -> str:
    """Return an event as one line of a log."""
    parts = ("warning" if event.kind == "warning" else "", event.task, event.message)
    return ": ".join(part for part in parts if part)


class LiveRows:
    """Shows the last status of each task on standard error, until `close`. It is safe to share between threads."""

    def __init__(self) -> None:
        self._statuses: dict[str, Event] = {}
        self._live: Live | None = None
        self._mutex = threading.Lock()
        self._timer = threading.Timer(_DELAY_SECONDS, self._start)
        self._timer.daemon = True
        self._timer.start()

    def update(self, status: Event) -> None:
        """Replace the row of this status's task, or remove it if the task is complete."""
        if status.total and status.done == status.total:
            self._statuses.pop(status.task, None)
        else:
            self._statuses[status.task] = status

    def write(self, line: str) -> None:
        """Print a line that stays, above the rows."""
        with self._mutex:
            if self._live:
                self._live.console.print(printable(line), markup=False, highlight=False, emoji=False, soft_wrap=True)
            else:
                print(printable(line), file=sys.stderr, flush=True)

    def close(self) -> None:
        """Remove the rows from the screen."""
        self._timer.cancel()
        self._timer.join()
        if self._live:
            self._live.stop()

    def _start(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        console = Console(stderr=True)
        spinner = Spinner("line" if console.options.ascii_only else "dots")
        with self._mutex:
            self._live = Live(
                get_renderable=lambda: self._table(spinner), console=console, transient=True, redirect_stdout=False
            )
            self._live.start(refresh=True)

    def _table(self, spinner: RenderableType) -> RenderableType:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 1))
        table.add_column(no_wrap=True)
        table.add_column()  # On a narrow screen the text is cut, so that the sizes stay in view.
        table.add_column(no_wrap=True)
        table.add_column(no_wrap=True)
        for status in self._statuses.copy().values():
            line = event_line(status) + (f": {status.item}" if status.item else "")
            text = Text(printable(line), no_wrap=True, overflow="ellipsis")
            bar = ProgressBar(status.total, status.done or 0, width=_BAR_WIDTH) if status.total else ""
            table.add_row(spinner, text, bar, _amount(status))
        return table


def _amount(status: Event) -> str:
    """Return how much is done, as in `3 of 20` and `1.5 MB of 2.0 GB`."""
    numbers = [number for number in (status.done, status.total) if number is not None]
    return " of ".join(map(size_text if status.in_bytes else str, numbers))
