"""Fetching, verifying and building all that a plan needs, beside the environment."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path

from provisioner._base.events import Event, Reporter
from provisioner.doctor.case import Case
from provisioner.doctor.drift import identity
from provisioner.environment.records import digest_of_file
from provisioner.environment.snapshot import Notes, Receipt
from provisioner.repair.boundary import Boundary
from provisioner.repair.builds import build, build_key, cached_build
from provisioner.repair.edits import Layout
from provisioner.repair.members import Restoration, read_record, stage_members, vouched_for
from provisioner.repair.preparation import Arrival, Prepared
from provisioner.repair.transaction import Edits, Staged
from provisioner.repair.wheels import OtherBuildError, Wheels

NOTES_FORMAT = 1


class Stager:
    """`by` is the command, for the receipts. Raises `OtherBuildError` with the address of a wheel that does not fit."""

    def __init__(self, case: Case, boundary: Boundary, wheels: Wheels, folder: Path, by: str, report: Reporter) -> None:
        self._case, self._boundary, self._wheels, self._folder = case, boundary, wheels, folder
        self._by, self._report = by, report

    def stage(self, prepared: Prepared, notes: Notes | None) -> Edits:
        wheels = [a for a in prepared.arrivals if a.file and not a.built]
        wheels.sort(key=lambda arrival: -((arrival.file and arrival.file.size) or 0))
        work = [*(partial(self._wheel, a) for a in wheels), *(partial(self._members, r) for r in prepared.restorations)]
        results = self._wheels.each(lambda job: job(), work)
        unpacked = {arrival.addition.name: files for arrival, files in zip(wheels, results, strict=False)}
        restored = {path: staged for files in results[len(wheels) :] for path, staged in files.items()}
        layout = Layout(self._case, prepared.plan, self._boundary)

        def new_files() -> dict[str, Staged]:
            names = [arrival.addition.name for arrival in prepared.arrivals]
            return layout.new_files(restored, {name: unpacked[name] for name in names if name in unpacked})

        for arrival in prepared.arrivals:
            if (name := arrival.addition.name) not in unpacked:
                future = {path: path for path in layout.staying} | {path: new.path for path, new in new_files().items()}
                unpacked[name] = self._unpack(arrival, self._built(name, future))
        return layout.edits(new_files() | ({self._boundary.notes: self._notes(notes)} if notes else {}))

    def _members(self, restoration: Restoration) -> dict[str, Staged]:
        try:
            return stage_members(self._wheels, restoration, self._folder / "files" / restoration.package.folder)
        except OtherBuildError:
            raise OtherBuildError(restoration.wheel.url) from None

    def _wheel(self, arrival: Arrival) -> dict[str, Staged]:
        assert arrival.file
        files = self._unpack(arrival, self._wheels.fetch(arrival.file))
        if like := arrival.addition.like:
            snapshot = self._case.snapshot
            for path, digest in vouched_for(read_record(snapshot, like), snapshot.site_of(like).path).items():
                if path not in files or digest not in (files[path].digest, digest_of_file(files[path].path, digest)):
                    raise OtherBuildError(arrival.file.url)
        return files

    def _unpack(self, arrival: Arrival, wheel: Path) -> dict[str, Staged]:
        from provisioner.repair.unpacking import unpack

        name, file = arrival.addition.name, arrival.file
        locked = self._case.lock and self._case.lock.by_name.get(name)
        made_from = identity(locked) if locked else (file and file.sha256) or ""
        built = locked and not (locked.file and locked.file.is_wheel) and self._case.lock
        old = self._case.snapshot.installed.get(name)
        receipt = Receipt(
            by=old.receipt.by if old and old.receipt and self._by == "repair" else self._by,
            identity=made_from,
            index=file.index if file else "",
            built_with=build_key(built, name) if built else "",
        )
        self._report(Event("status", f"unpacking {name}", task="stage"))
        return unpack(wheel, name, self._case.snapshot.interpreter, receipt, self._folder / "wheels" / name)

    def _built(self, name: str, future: dict[str, str]) -> Path:
        lock, snapshot = self._case.lock, self._case.snapshot
        assert lock
        scratch = self._folder / "build"
        return cached_build(lock, name, snapshot) or build(
            lock, name, snapshot, future, self._wheels, scratch, self._report
        )

    def _notes(self, notes: Notes) -> Staged:
        path = self._folder / "notes"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"format": NOTES_FORMAT, **vars(notes)}))
        return Staged(str(path), digest_of_file(str(path)) or "")
