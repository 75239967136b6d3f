"""The verdict on every pair of two components' releases."""

from __future__ import annotations

from provisioner.catalog.components import Component
from provisioner.catalog.model import Catalog
from provisioner.solver.demands import Demand
from provisioner.solver.problem import Problem
from provisioner.solver.request import Target, make_request
from provisioner.solver.stack import Stack


def solved_cells(catalog: Catalog, rows: Component, columns: Component) -> dict[str, dict[str, str]]:
    """Y if some stack holds both, on some hardware; N if none can; ? if the catalog does not cover it."""
    down, across = _demands(catalog, rows), _demands(catalog, columns)
    problem = Problem(catalog, make_request(catalog, [], Target(), None), [*down, *across])

    def cell(*pair: Demand) -> str:
        assignment = problem.best(pair)
        return "N" if assignment is None else "?" if Stack(problem, assignment, pair).findings["unknown"] else "Y"

    return {row.text: {column.text: cell(row, column) for column in across} for row in down}


def _demands(catalog: Catalog, component: Component) -> list[Demand]:
    """Builds from a vendor's index are left out where the main index has some, or the table would be endless."""
    releases = [release for release in catalog.releases[component.name] if not release.by_name_only]
    releases = [release for release in releases if not release.index] or releases
    texts = dict.fromkeys(r.version if r.build == component.default_build else r.full for r in releases)
    return [Demand(kind="requirement", variable=component.name, text=t, wanted=component.range(t)) for t in texts]
