"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from provisioner._base.errors import InputError
from provisioner.model.indexes import Indexes

F = TypeVar("F", bound=Callable[..., Any])


class _LocalPath(click.Path):
    """Refuses a URL. As a `Path` it would lose a slash, and then its password would not be masked in messages."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, str) and "://" in value:
            self.fail(f"`{value}` is a URL, and a file or folder is needed", param, ctx)
        return super().convert(value, param, ctx)


PATH = _LocalPath(path_type=Path, readable=False)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Join several decorators into one."""

    def apply(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _mirrors(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    for value in values:
        if "=" not in value.partition("://")[0]:
            raise InputError(f"`--mirror` takes NAME=URL, not `{value}`")
    return dict(value.split("=", 1) for value in values)


def _as_indexes(command: Callable[..., Any]) -> Callable[..., Any]:
    """Hand a command the options about indexes as one value, `indexes`."""

    @wraps(command)
    def with_indexes(index_url: str | None, find_links: Sequence[str], mirrors: dict[str, str], **others: Any) -> Any:
        return command(indexes=Indexes(index_url, find_links, mirrors), **others)

    return with_indexes


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
markdown_option = click.option("--markdown", is_flag=True, help="Print Markdown.")
catalog_option = click.option(
    "--catalog", "catalogs", multiple=True, type=PATH, metavar="DIR", help="A folder of your own catalog files."
)
index_options = together(
    click.option("--index-url", metavar="URL", help="The main index. Default: your pip or uv setting, else PyPI."),
    click.option("--find-links", multiple=True, metavar="DIR|URL", help="Also look for files here."),
    click.option(
        "--mirror", "mirrors", multiple=True, metavar="NAME=URL", callback=_mirrors, help="Mirror of a vendor's index."
    ),
    _as_indexes,
)
