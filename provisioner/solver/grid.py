"""The verdict on every pair of two components' releases."""

from __future__ import annotations

from dataclasses import replace

from provisioner.catalog.components import Component
from provisioner.catalog.model import Catalog
from provisioner.solver.demands import Demand
from provisioner.solver.problem import Problem
from provisioner.solver.request import Target, make_request
from provisioner.solver.stack import Stack


def solved_cells(catalog: Catalog, rows: Component, columns: Component) -> dict[str, dict[str, str]]:
    """Solve each pair of releases, and return a mark for it by row and column.

    The mark is `Y` if a stack on some hardware has both, `N` if none can, and `?` if the catalog does not cover it.
    """
    down, across = _demands(catalog, rows), _demands(catalog, columns)
    request = replace(make_request(catalog, [], Target(), None), vendor=rows.vendor or columns.vendor)
    problem = Problem(catalog, request, [*down, *across])

    def cell(*pair: Demand) -> str:
        assignment = problem.best(pair)
        if assignment is None:
            return "N"
        return "?" if Stack(problem, assignment, pair).findings["unknown"] else "Y"

    cells = {row.text: {column.text: cell(row, column) for column in across} for row in down}
    # Builds from vendors' indexes are many, so those that go with nothing here are left out.
    fitting = {
        text for row, line in cells.items() for column, mark in line.items() if mark != "N" for text in (row, column)
    }
    hidden = {r.full for c in (rows, columns) for r in catalog.releases[c.name] if r.index and r.build} - fitting
    hidden -= {r.full for c in (rows, columns) for r in catalog.releases[c.name] if not r.index}
    return {row: {c: m for c, m in line.items() if c not in hidden} for row, line in cells.items() if row not in hidden}


def _demands(catalog: Catalog, component: Component) -> list[Demand]:
    releases = [release for release in catalog.releases[component.name] if not release.by_name_only]
    texts = dict.fromkeys(r.version if r.build == component.default_build else r.full for r in releases)
    return [Demand(kind="requirement", variable=component.name, text=t, wanted=component.range(t)) for t in texts]
