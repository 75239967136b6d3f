"""Fetching, verifying and building all that a plan needs, beside the environment."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path

from provisioner._base.events import Event, Reporter
from provisioner.doctor.case import Case
from provisioner.environment.records import digest_of_file
from provisioner.environment.snapshot import Notes, Receipt
from provisioner.repair.boundary import Boundary
from provisioner.repair.builds import Builds
from provisioner.repair.edits import Layout
from provisioner.repair.members import Restoration, hashed_files, read_record, stage_members
from provisioner.repair.preparation import Prepared, PreparedInstall
from provisioner.repair.transaction import Edits, Staged
from provisioner.repair.wheels import OtherBuildError, Wheels

NOTES_FORMAT = 1


class Stager:
    """`by` is the command, for the receipts. Raises `OtherBuildError` with the address of a wheel that does not fit."""

    def __init__(
        self, case: Case, boundary: Boundary, wheels: Wheels, builds: Builds, folder: Path, by: str, report: Reporter
    ) -> None:
        self._case, self._boundary, self._wheels, self._folder = case, boundary, wheels, folder
        self._builds, self._by, self._report = builds, by, report

    def stage(self, prepared: Prepared, notes: Notes | None) -> Edits:
        """Put every new file in the run's folder, and return the edits that would put them in place."""
        wheels = [a for a in prepared.installs if a.file and not a.built]
        wheels.sort(key=lambda install: -((install.file and install.file.size) or 0))
        work = [*(partial(self._wheel, a) for a in wheels), *(partial(self._members, r) for r in prepared.restorations)]
        results = self._wheels.each(lambda job: job(), work)
        unpacked = {install.planned.name: files for install, files in zip(wheels, results, strict=False)}
        restored = {path: staged for files in results[len(wheels) :] for path, staged in files.items()}
        layout = Layout(self._case, prepared.plan, self._boundary)

        def new_files() -> dict[str, Staged]:
            names = [install.planned.name for install in prepared.installs]
            return layout.new_files(restored, {name: unpacked[name] for name in names if name in unpacked})

        def future() -> dict[str, str]:
            return {path: path for path in layout.staying} | {path: new.path for path, new in new_files().items()}

        for install in prepared.installs:
            name = install.planned.name
            if name not in unpacked:
                wheel = self._builds.cached(name) or self._builds.build(name, future, self._folder / "builds" / name)
                unpacked[name] = self._unpack(install, wheel)
        return layout.edits(new_files() | ({self._boundary.notes: self._notes(notes)} if notes else {}))

    def _members(self, restoration: Restoration) -> dict[str, Staged]:
        try:
            return stage_members(self._wheels, restoration, self._folder / "files" / restoration.package.folder)
        except OtherBuildError:
            raise OtherBuildError(restoration.wheel.url) from None

    def _wheel(self, install: PreparedInstall) -> dict[str, Staged]:
        assert install.file
        files = self._unpack(install, self._wheels.fetch(install.file))
        if like := install.planned.like:
            snapshot = self._case.snapshot
            for path, digest in hashed_files(read_record(snapshot, like), snapshot.site_of(like).path).items():
                if path not in files or digest not in (files[path].digest, digest_of_file(files[path].path, digest)):
                    raise OtherBuildError(install.file.url)
        return files

    def _unpack(self, install: PreparedInstall, wheel: Path) -> dict[str, Staged]:
        from provisioner.repair.unpacking import unpack

        name, file = install.planned.name, install.file
        locked = self._case.lock and self._case.lock.by_name.get(name)
        made_from = locked.identity if locked else (file and file.sha256) or ""
        is_built = locked and locked.origin != "provided" and not locked.is_wheel
        old = self._case.snapshot.installed.get(name)
        receipt = Receipt(
            by=old.receipt.by if old and old.receipt and self._by == "repair" else self._by,
            identity=made_from,
            index=file.index if file else "",
            built_with=self._builds.key(name) if is_built else "",
        )
        self._report(Event("status", f"unpacking {name}", task="stage"))
        return unpack(wheel, name, self._case.snapshot.interpreter, receipt, self._folder / "wheels" / name)

    def _notes(self, notes: Notes) -> Staged:
        path = self._folder / "notes"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps({"format": NOTES_FORMAT, **vars(notes)}))
        return Staged(str(path), digest_of_file(str(path)) or "")
