"""`catalog verify`: hold the catalog against the index."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from provisioner._base.events import Event, Reporter, ignore
from provisioner.catalog.loader import load_catalog
from provisioner.index.client import IndexClient
from provisioner.index.settings import DEFAULT_INDEX, Indexes
from provisioner.refresh.verification import claims_of, compare

_THREADS = 8


@dataclass(frozen=True, kw_only=True)
class Verification:
    """How the catalog differs from what the indexes have."""

    checked: int  # rows and pins
    problems: tuple[str, ...]
    newer: Mapping[str, tuple[str, ...]]  # package: releases that are newer than the catalog
    not_checked: tuple[str, ...]  # vendors' indexes that were not asked


def verify_catalog(
    *,
    vendor_indexes: bool = False,
    indexes: Indexes | None = None,
    catalogs: Sequence[str | Path] = (),
    report: Reporter = ignore,
) -> Verification:
    """A vendor's index is asked only with `vendor_indexes`, or through a mirror that is given for it."""
    catalog = load_catalog(catalogs)
    client = IndexClient(indexes or Indexes(), catalog.indexes)
    asked = {DEFAULT_INDEX, *(n for n, url in catalog.indexes.items() if vendor_indexes or client.urls[n] != url)}
    every_claim = claims_of(catalog)
    claims = [claim for claim in every_claim if claim.index in asked]
    problems: list[str] = []
    newer: dict[str, tuple[str, ...]] = {}
    with ThreadPoolExecutor(_THREADS) as pool:
        pages = pool.map(lambda claim: client.files(claim.package, claim.index), claims)
        try:
            for done, (claim, files) in enumerate(zip(claims, pages, strict=True)):
                report(Event("status", "reading the index", done=done, total=len(claims)))
                wrong, later = compare(claim, files)
                name = claim.package if claim.index == DEFAULT_INDEX else f"{claim.package} ({claim.index})"
                problems += (f"{name} {problem}" for problem in wrong)
                newer |= {name: tuple(later)} if later else {}
        finally:
            client.http.cancel()
    return Verification(
        checked=sum(len(claim.rows) + len(claim.pinned) for claim in claims),
        problems=tuple(problems),
        newer=newer,
        not_checked=tuple(sorted({claim.index for claim in every_claim} - asked)),
    )
