"""What `sync` has to do, put as findings, so that it is planned and checked like a repair."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from provisioner.distributions.archive import WheelArchive
from provisioner.distributions.store import fact
from provisioner.doctor.case import Case
from provisioner.doctor.drift import difference
from provisioner.doctor.findings import (
    Discard,
    Finding,
    Install,
    Reinstall,
    Remedy,
    Remove,
    Restore,
    finding,
    remedies_of,
    with_remedies,
)
from provisioner.environment.records import SYSTEM_INSTALLERS, parse_record
from provisioner.environment.snapshot import Package
from provisioner.lockfile.model import LockedPackage
from provisioner.repair.builds import build_key
from provisioner.repair.members import read_record, vouched_for
from provisioner.repair.wheels import Wheels

_OWN_NAME = "accel-provisioner"


def sync_work(case: Case, findings: Sequence[Finding], wheels: Wheels, *, prune: bool) -> list[Finding]:
    """The findings about locked packages, without remedies that would change any other package."""
    assert case.lock
    ours = {package.name for package in case.lock.packages if package.origin != "provided"}
    foreign_stash = any(f.code == "interrupted-install" and not ours.issuperset(f.packages) for f in findings)

    def is_ours(remedy: Remedy) -> bool:
        if isinstance(remedy, Restore):
            return any(owner.name in ours for owner in remedy.owners)
        if isinstance(remedy, (Remove, Reinstall)):
            return remedy.package.name in ours
        return isinstance(remedy, Install) or (isinstance(remedy, Discard) and not foreign_stash)

    work = [with_remedies(found, list(filter(is_ours, remedies_of(found)))) for found in findings]
    present = [
        (locked, have)
        for locked in case.lock.packages
        if locked.name in ours
        and (have := case.snapshot.installed.get(locked.name))
        and not difference(case, locked, have)
    ]
    for (locked, have), other in zip(
        present, wheels.each(lambda p: _is_other_build(case, *p, wheels), present), strict=True
    ):
        if other:
            work.append(
                finding("lock-drift", "error", [have], f"{have} is another build", Install(have.name, locked.version))
            )
    return [found for found in work if remedies_of(found)] + list(_unwanted(case, ours, prune))


def _is_other_build(case: Case, locked: LockedPackage, have: Package, wheels: Wheels) -> bool:
    """Versions do not tell builds apart, so what another installer put there is held against the locked wheel."""
    assert case.lock
    site = case.snapshot.site_of(have)
    if have.installer in SYSTEM_INSTALLERS or site.kind != "environment" or have.record != "sound":
        return False
    if not (locked.file and locked.file.is_wheel):
        return not have.receipt or have.receipt.built_with != build_key(case.lock, locked.name)
    if have.receipt and have.receipt.identity:
        return False
    installed = vouched_for(read_record(case.snapshot, have), site.path)
    rows, _ = parse_record(wheel_record(locked, wheels))
    expected = vouched_for(
        {f"{site.path}/{path}": (digest, 0) for path, digest, _ in rows if ".data/" not in path}, site.path
    )
    return any(installed.get(path) != digest for path, digest in expected.items())


def wheel_record(locked: LockedPackage, wheels: Wheels) -> str:
    """Return the text of a locked wheel's RECORD."""
    assert locked.file

    def read() -> str:
        wheel = wheels.locked(locked)
        if wheel.local_path:
            wheels.fetch(wheel)  # This checks the hash, under which the text is cached.
        return WheelArchive(wheels.store, wheel).metadata_text("RECORD")

    return fact(locked.file.sha256, "record-1", read)


def _unwanted(case: Case, ours: set[str], prune: bool) -> Iterator[Finding]:
    """What an earlier sync installed and nothing else needs; with `prune`, all but the tools to go on with."""
    assert case.lock
    snapshot = case.snapshot
    extra = [p for p in snapshot.installed.values() if p.name not in case.lock.by_name]
    chosen = [
        p
        for p in extra
        if snapshot.site_of(p).kind == "environment" and (prune or (p.receipt and p.receipt.by == "sync"))
    ]
    provided = [package.name for package in case.lock.packages if package.origin == "provided"]
    roots = ["pip", _OWN_NAME, *provided, *(package.name for package in extra if package not in chosen)]
    spared = {name for root in roots for name in (root, *case.needed_by(root, beyond=ours))}
    for package in chosen:
        if package.name not in spared:
            copies = [Remove(copy, "") for copy in snapshot.copies_by_name[package.name]]
            yield finding("not-locked", "warning", [package], f"{package} is not in the lock", *copies)
