"""`matrix`: the catalog as tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner.catalog.components import UNRECORDED, Component, Release
from provisioner.catalog.loader import load_catalog
from provisioner.catalog.model import Catalog
from provisioner.catalog.rules import Matrix
from provisioner.solver.domains import pins_of
from provisioner.solver.grid import solved_cells
from provisioner.solver.release_clauses import coverage_text


@dataclass(frozen=True, kw_only=True)
class Grid:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    source: str


def matrix(component: str, other: str | None = None, *, catalogs: Sequence[str | Path] = ()) -> tuple[Grid, ...]:
    """One component's releases and the vendors' tables about it, or one table of two components."""
    catalog = load_catalog(catalogs)
    first = catalog.component(component)
    tables = [table for table in catalog.matrices.values() if first.name in (table.rows, table.columns)]
    if other is None:
        grids = (*_releases(catalog, first), *(_vendor_table(catalog, table) for table in tables))
        if not grids:
            raise InputError(f"the catalog lists no releases of {first.title}; rules speak of ranges of it")
        return grids
    second = catalog.component(other)
    if second is first:
        raise InputError("name two different components")
    for table in tables:
        if second.name in (table.rows, table.columns):
            return (_vendor_table(catalog, table, turned=table.rows != first.name),)
    for side in (first, second):
        if not catalog.releases[side.name]:
            raise InputError(f"the catalog lists no releases of {side.title}", hint="Try versions with `check`.")
    source = "the catalog's rules, on any hardware; `provisioner solve` gives the reason for a cell"
    return (_grid(first, second, solved_cells(catalog, first, second), source),)


def _grid(rows: Component, columns: Component, cells: Mapping[str, Mapping[str, str]], source: str) -> Grid:
    header = list(dict.fromkeys(column for line in cells.values() for column in line))
    return Grid(
        title=f"{rows.title} (rows) and {columns.title} (columns). Y: supported, N: refused, ?: unknown",
        header=(rows.title, *header),
        rows=tuple((row, *(line.get(column, "?") for column in header)) for row, line in cells.items()),
        source=source,
    )


def _vendor_table(catalog: Catalog, table: Matrix, *, turned: bool = False) -> Grid:
    rows, columns = catalog.components[table.rows], catalog.components[table.columns]
    if not turned:
        return _grid(rows, columns, table.cells, table.source)
    cells: dict[str, dict[str, str]] = {}
    for row, line in table.cells.items():
        for column, mark in line.items():
            cells.setdefault(column, {})[row] = mark
    return _grid(columns, rows, cells, table.source)


def _releases(catalog: Catalog, component: Component) -> tuple[Grid, ...]:
    def published(release: Release) -> str:
        kinds = {"source": "as source", "manual": "not locked"}
        plain = not (release.python or release.glibc or release.form == "none")
        text = kinds.get(release.form) or ("" if plain else coverage_text(release).removeprefix("published for "))
        return "; ".join(filter(None, (text, release.index and f"`{release.index}` index")))

    def pins(release: Release) -> str:
        known = pins_of(component, release).items()
        return ", ".join(f"{name} {pin}".removesuffix(" *") for name, pin in known if pin != UNRECORDED)

    releases = catalog.releases[component.name]
    columns = {
        component.title: [release.version for release in releases],
        "Build": [release.build or "" for release in releases],
        "Published": list(map(published, releases)),
        "Goes with": list(map(pins, releases)),
    }
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    source = "; ".join(dict.fromkeys(release.source for release in releases))
    rows = tuple(zip(*filled.values(), strict=True))
    return (
        (Grid(title=f"Releases of {component.title}", header=tuple(filled), rows=rows, source=source),) if rows else ()
    )
