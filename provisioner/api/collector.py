"""The script that takes a snapshot on another machine."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from provisioner.catalog.loader import load_catalog
from provisioner.environment.script import collector_options, standalone_script


def collector_script(*, catalogs: Sequence[str | Path] = ()) -> str:
    """One file for Python 3.8 or newer. It prints the snapshot that `diagnose(snapshots=...)` reads."""
    return standalone_script(collector_options(load_catalog(catalogs)))
