"""`matrix`: the catalog as tables."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from provisioner.catalog.loader import load_catalog
from provisioner.solver.matrix_tables import Grid, component_tables, pair_table


def matrix(component: str, other: str | None = None, *, catalogs: Sequence[str | Path] = ()) -> tuple[Grid, ...]:
    """Return one component's releases and the vendors' tables about it, or one table of two components."""
    catalog = load_catalog(catalogs)
    if other is None:
        return component_tables(catalog, catalog.component(component))
    return (pair_table(catalog, catalog.component(component), catalog.component(other)),)
