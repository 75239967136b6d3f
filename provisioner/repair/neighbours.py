"""What a plan does to packages that the lock does not list."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from provisioner._base.text import counted
from provisioner.doctor.case import Case
from provisioner.doctor.precedence import front_runners
from provisioner.environment.records import parse_record, record_path
from provisioner.environment.snapshot import Package
from provisioner.repair.changes import Action
from provisioner.repair.members import read_record, vouched_for
from provisioner.repair.preparation import Prepared
from provisioner.repair.syncing import wheel_record
from provisioner.repair.wheels import Wheels


def overwrites(case: Case, prepared: Prepared, wheels: Wheels) -> Iterator[Action]:
    lock, snapshot = case.lock, case.snapshot
    if lock is None or not (prepared.arrivals or prepared.restorations):
        return
    theirs: dict[str, list[tuple[Package, str]]] = {}
    for package in snapshot.installed.values():
        site = snapshot.site_of(package)
        # pip is in most environments and shares nothing: it is not worth a request for each wheel's RECORD.
        stays = package.name not in lock.by_name and package not in prepared.plan.remove and package.name != "pip"
        if stays and site.kind == "environment":
            for path, digest in vouched_for(read_record(snapshot, package), site.path).items():
                if not case.harmless(path[len(site.path) + 1 :]):
                    theirs.setdefault(path, []).append((package, digest))
    if not theirs:
        return
    written = {r.package.name: {path: row[0] for path, row in r.wanted.items()} for r in prepared.restorations}
    coming = [p for name in prepared.plan.install if (p := lock.by_name.get(name)) and p.file and p.file.is_wheel]
    purelib = snapshot.interpreter.paths["purelib"]
    for locked, text in zip(coming, wheels.each(lambda p: wheel_record(p, wheels), coming), strict=True):
        written[locked.name] = {record_path(purelib, path): digest for path, digest, _ in parse_record(text)[0]}
    for name, files in written.items():
        losses = Counter(p for path, new in files.items() for p, old in theirs.get(path, ()) if old != new)
        for package, count in losses.items():
            if package.name != name and name in front_runners(case, [name, package.name]):
                words = f"overwrite {counted(count, 'file')} of {package}, which is not locked, with those of {name}"
                yield Action(kind="overwrite", package=package.name, description=words)
