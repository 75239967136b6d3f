"""`provisioner why`."""

from __future__ import annotations

from pathlib import Path

from provisioner.lockfile.explanation import Explanation, explain
from provisioner.lockfile.files import read_lock


def why(lock: str | Path, package: str) -> Explanation:
    """Say who needs a locked package, and why it has this version and no newer. It needs no network."""
    return explain(read_lock(Path(lock)), package)
