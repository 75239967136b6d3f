"""`provisioner inspect`."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from posixpath import basename
from textwrap import wrap
from typing import Any

import click

from provisioner._base.errors import ExitStatus
from provisioner._base.text import counted
from provisioner.api.inspect import Inspection, WheelLibrary, inspect_wheel
from provisioner.binaries.names import is_private_copy, stem_of
from provisioner.cli.answers import answer_json, show_answer, status_of
from provisioner.cli.options import index_options
from provisioner.cli.output import progress, show, show_json, show_table
from provisioner.cli.stack_options import allow_unknown_option, target_options
from provisioner.model.indexes import Indexes
from provisioner.solver.request import Target

_MOST_PLAIN_ROWS = 6
_CELL_WIDTH = 36
# Nearly every library needs these, so the table leaves them out.
_EVERYWHERE = ("libc", "libm", "libdl", "librt", "libpthread", "libutil", "libgcc_s", "libstdc++")


@click.command("inspect")
@click.argument("wheel", metavar="WHEEL|REQ")
@target_options
@allow_unknown_option
@click.option("--quick", is_flag=True, help="Read only the start of each library. That shows only some of its chips.")
@index_options
def command(
    wheel: str,
    target: Target,
    waive: tuple[str, ...],
    catalogs: tuple[Path, ...],
    as_json: bool,
    allow_unknown: bool,
    quick: bool,
    indexes: Indexes,
) -> int:
    """Show what a wheel needs, and which chips it has code for. None of its code is run.

    Give the path or URL of a wheel, or a requirement to find on the index. With `--profile`, `--driver` or `--glibc`,
    also say whether it works there.
    """
    with progress("reading the wheel") as report:
        found = inspect_wheel(
            wheel, target, quick=quick, waive=waive, indexes=indexes, catalogs=catalogs, report=report
        )
    if as_json:
        show_json(_json(found))
    else:
        _show(found)
    return status_of([found.answer], allow_unknown=allow_unknown) if found.answer else ExitStatus.OK


def _json(found: Inspection) -> dict[str, Any]:
    return {
        "package": found.package,
        "version": found.version,
        "file": found.file,
        "labels": found.labels,
        "wheel_needs": [{"name": n.name, "versions": n.versions, "evidence": n.evidence} for n in found.needs],
        "libraries": [
            {
                "path": library.path,
                "needed": library.needed,
                "gpu_targets": library.gpu_targets,
                "ptx_isa": library.ptx_isa,
                "linked_in": library.linked_in,
                "whole": library.is_whole,
            }
            for library in found.libraries
        ],
        **(answer_json(found.answer) if found.answer else {"verdict": None}),
    }


def _show(found: Inspection) -> None:
    labels = "".join(f" ({label})" for label in found.labels if label not in found.version)
    show(f"{found.package} {found.version}{labels}: {found.file}")
    show()
    if found.needs:
        rows = [(need.name, need.versions, need.evidence.replace("`", "")) for need in found.needs]
        show_table(("Needs", "Version", "Shown by"), rows)
        show()
    _show_libraries(found.libraries)
    if found.answer:
        show()
        show_answer(found.answer, installs=False)


def _show_libraries(libraries: tuple[WheelLibrary, ...]) -> None:
    """Give variants one row, and leave out what says nothing: copied libraries, and those that need only C's."""
    own = {basename(library.path) for library in libraries}
    alike: dict[tuple[str, str], list[WheelLibrary]] = defaultdict(list)
    for library in libraries:
        is_telling = _code(library) or _links(library, own) or not library.is_whole
        if len(libraries) <= _MOST_PLAIN_ROWS or (is_telling and not is_private_copy(library.path)):
            alike[re.sub(r"[0-9]+", "", library.path), _code(library)].append(library)
    rows: list[tuple[str, ...]] = []
    for (_, code), (first, *variants) in alike.items():
        name = [first.path + ("" if first.is_whole else " *")]
        name += [f"  and {counted(len(variants), 'variant')}"] if variants else []
        rows += zip_longest(name, _lines(code), _lines(_links(first, own)), fillvalue="")
    if rows:
        show_table(("Library", "GPU code", "Links"), rows)
    if hidden := len(libraries) - sum(map(len, alike.values())):
        show(f"--json also lists {counted(hidden, 'other file')}.")
    if not libraries:
        show("It has no shared library.")
    if not all(library.is_whole for library in libraries):
        show("* Only its start was read, so it may have more GPU code and links.")


def _lines(text: str) -> list[str]:
    return wrap(text, _CELL_WIDTH, break_long_words=False, break_on_hyphens=False)


def _links(library: WheelLibrary, own: set[str]) -> str:
    needed = (n for n in library.needed if n not in own and stem_of(n) not in _EVERYWHERE and not n.startswith("ld-"))
    return " ".join((*needed, *(f"{name} (static)" for name in library.linked_in)))


def _code(library: WheelLibrary) -> str:
    return " ".join(library.gpu_targets) + (f" (PTX {library.ptx_isa})" if library.ptx_isa else "")
