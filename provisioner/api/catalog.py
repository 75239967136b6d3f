"""`catalog verify` and `catalog refresh`: compare the catalog with the index, and bring it up to date."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioner._base.errors import InputError, unknown_name
from provisioner._base.events import Event, Reporter, ignore
from provisioner._base.parallel import map_in_threads
from provisioner._base.storage import data_folder
from provisioner.catalog.loader import load_catalog
from provisioner.distributions.sources import Sources
from provisioner.index.client import IndexClient
from provisioner.model.indexes import DEFAULT_INDEX, Indexes
from provisioner.model.names import normalize_name
from provisioner.model.versions import package_version
from provisioner.refresh.update import Update
from provisioner.refresh.verification import Claim, claims_of, compare


@dataclass(frozen=True, kw_only=True)
class Verification:
    """How the catalog differs from what the indexes have."""

    checked: int  # rows, pins and shipped wheels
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
    """Compare the catalog with the indexes, and change nothing.

    A vendor's index is asked only with `vendor_indexes`, or through a mirror that is given for it.
    """
    catalog = load_catalog(catalogs)
    client = IndexClient(indexes or Indexes(), catalog.indexes)
    asked = {DEFAULT_INDEX, *(n for n, url in catalog.indexes.items() if vendor_indexes or client.urls[n] != url)}
    every_claim = claims_of(catalog)
    claims = [claim for claim in every_claim if claim.index in asked]
    problems: list[str] = []
    newer: dict[str, tuple[str, ...]] = {}
    done: list[Claim] = []

    def check(claim: Claim) -> tuple[list[str], list[str]]:
        files = client.files(claim.package, claim.index)
        done.append(claim)
        report(Event("status", "reading the index", done=len(done), total=len(claims)))
        return compare(claim, files)

    for claim, (wrong, later) in zip(claims, map_in_threads(check, claims, cancel=client.http.cancel), strict=True):
        name = claim.package if claim.index == DEFAULT_INDEX else f"{claim.package} ({claim.index})"
        problems += (f"{name} {problem}" for problem in wrong)
        if later:
            newer[name] = tuple(later)
    return Verification(
        checked=sum(len(claim.rows) + len(claim.pinned) + len(claim.shipped) for claim in claims),
        problems=tuple(problems),
        newer=newer,
        not_checked=tuple(sorted({claim.index for claim in every_claim} - asked)),
    )


@dataclass(frozen=True, kw_only=True)
class Refresh:
    """What `refresh_catalog` found and wrote."""

    folder: Path  # the catalog folder; the files are in its `releases/`
    written: tuple[Path, ...]  # the files that changed
    added: Mapping[str, tuple[str, ...]]  # package: releases that the catalog did not describe before
    unsettled: Mapping[str, tuple[str, ...]]  # package: releases with a wheel that the budget left partly read
    downloaded_bytes: int


def refresh_catalog(
    packages: Sequence[str] = (),
    *,
    out: str | Path | None = None,
    budget_bytes: int | None = None,
    again: bool = False,
    indexes: Indexes | None = None,
    catalogs: Sequence[str | Path] = (),
    report: Reporter = ignore,
) -> Refresh:
    """Write the releases and wheel facts of these packages, or of all that the catalog tracks, into `out/releases/`.

    `out` may be left out only in a checkout of provisioner, whose `profiles/` is then meant. `budget_bytes` bounds
    the download for reading libraries whole. With `again`, wheels that are already described are read again.
    """
    if isinstance(packages, str):
        raise InputError("packages are a list of names, not one text")
    folder = Path(out) if out is not None else data_folder("profiles")
    if out is None and not (folder.parent / "pyproject.toml").is_file():
        hint = "Name a folder with `--out DIR`, and use it with `--catalog DIR`."
        raise InputError("the catalog of an installed provisioner is not changed in place", hint=hint)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"`{folder}` is not a folder")
    has_rules = any(folder.rglob("*.toml"))
    catalog = load_catalog([*catalogs, folder] if out is not None and has_rules else catalogs)
    tracked = catalog.tracking.packages
    names: list[str] = list(dict.fromkeys(map(normalize_name, packages))) or list(tracked)
    for name in names:
        if name not in tracked:
            raise unknown_name("tracked package", name, tracked)
        if tracked[name].rows and name not in catalog.packages:
            raise InputError(f"`[track.{name}]` asks for rows, and no component has that package")
    sources = Sources(IndexClient(indexes or Indexes(), catalog.indexes), report)
    update = Update(catalog, folder, sources, budget_bytes=budget_bytes, again=again)
    before = {name: {wheel.version for wheel in update.known_wheels(name)} for name in names}
    update.run(names)
    added, unsettled = {}, {}
    for name in names:
        wheels = update.known_wheels(name)
        if versions := {wheel.version for wheel in wheels} - before[name]:
            added[name] = tuple(sorted(versions, key=package_version))
        if versions := {wheel.version for wheel in wheels if not wheel.is_settled}:
            unsettled[name] = tuple(sorted(versions, key=package_version))
    return Refresh(
        folder=folder,
        written=tuple(sorted(update.written)),
        added=added,
        unsettled=unsettled,
        downloaded_bytes=sources.client.http.bytes_received,
    )
