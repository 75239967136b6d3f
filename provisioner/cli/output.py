"""All that is printed goes through here: data to stdout, the rest to stderr, outside text made harmless."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from provisioner._base.errors import ProvisionerError
from provisioner._base.events import Event, Reporter
from provisioner._base.text import hide_secrets, printable


def show(text: str = "", *, colour: str | None = None) -> None:
    """Print a line of the result, on standard output."""
    click.secho(printable(text), fg=colour)


def tell(text: str = "", *, colour: str | None = None) -> None:
    """Print a line for the person at the terminal, on standard error."""
    click.secho(printable(text), fg=colour, err=True)


def show_json(data: Any) -> None:
    """Print a result as JSON, with the secrets in its texts masked."""
    click.echo(json.dumps(_masked(data), indent=2))


def show_file(text: str, *, key: str, as_json: bool) -> None:
    """Print a generated file exactly. Masking an address or a pattern in it would break it."""
    if as_json:
        click.echo(json.dumps({key: text}, indent=2))
    else:
        click.echo(text, nl=False)


def _masked(data: Any) -> Any:
    if isinstance(data, str):
        return hide_secrets(data)
    if isinstance(data, Mapping):
        return {key: _masked(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_masked(value) for value in data]
    return data


def show_error(error: ProvisionerError, *, as_json: bool) -> int:
    """Print an error with its hint, and return its exit status."""
    tell(f"error: {error}", colour="red")
    if error.hint:
        tell(f"hint: {error.hint}")
    if as_json:
        show_json({"error": printable(str(error)), "hint": error.hint and printable(error.hint)})
    return error.exit_status


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, markdown: bool = False) -> None:
    """Print a table, in columns or as Markdown."""
    if markdown:
        for row in (header, ["---"] * len(header), *rows):
            show("| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |")
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(Text(printable(title)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 400).print(table)


@contextmanager
def progress() -> Iterator[Reporter]:
    """Live bars on a terminal; elsewhere one line for each new status."""
    if not sys.stderr.isatty():
        # Downloads run side by side, so their statuses take turns. Each is written once.
        written: set[tuple[str, str]] = set()

        def write_line(event: Event) -> None:
            if event.kind != "status" or (event.task, event.message) not in written:
                written.add((event.task, event.message))
                tell(_line(event))

        yield write_line
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TaskProgressColumn, TextColumn

    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:

        def update(event: Event) -> None:
            line = printable(_line(event))
            if event.kind != "status":
                display.console.print(line, markup=False, highlight=False, emoji=False)
                return
            if event.task not in tasks:
                tasks[event.task] = display.add_task(line, total=None)
            display.update(tasks[event.task], description=line, completed=event.done, total=event.total)

        yield update


def _line(event: Event) -> str:
    parts = ("warning" if event.kind == "warning" else "", event.task, event.message)
    return ": ".join(part for part in parts if part)
