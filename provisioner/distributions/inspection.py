"""Reads a wheel as far as the verdict on it needs, and no further."""

from __future__ import annotations

from collections.abc import Iterable

from provisioner.binaries.judgement import judge_release
from provisioner.binaries.model import Machine, Needs
from provisioner.binaries.needs import must_be_read, needs_of
from provisioner.catalog.model import Catalog
from provisioner.distributions.libraries import LibraryReader
from provisioner.distributions.store import Download
from provisioner.model.requirement import Requirement


def read_needs(
    catalog: Catalog,
    reader: LibraryReader,
    file: Download,
    name: str,
    version: str,
    requirements: Iterable[Requirement],
    machine: Machine,
    *,
    whole: bool = False,
) -> Needs:
    """Read the start of each library, and then whole libraries one by one until the verdict on this machine is known.

    Over the reader's budget it stops, and the needs then give `unknown`. With `whole`, every library is read at once.
    """
    requirements = tuple(requirements)
    if not must_be_read(catalog, name, version):
        return needs_of(catalog, name, version, None, requirements)
    facts = reader.whole(file) if whole else reader.start(file)
    tried: set[str] = set()
    while True:
        needs = needs_of(catalog, name, version, facts, requirements)
        untried = [path for path in judge_release(catalog, needs, machine).read_whole if path not in tried]
        if not untried:
            return needs
        # Each round reads more, so a wheel with a hundred small libraries takes few rounds.
        batch = untried[: max(1, len(tried))]
        tried.update(batch)
        facts = reader.whole(file, batch)
