"""Unpacking a whole wheel into the run's folder, as it will lie in the environment."""

from __future__ import annotations

import configparser
import json
import os
import re
import stat
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, cast

from installer import install
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError, InvalidWheelSource
from installer.records import RecordEntry
from installer.sources import WheelContentElement, WheelFile
from installer.utils import Scheme

from provisioner.distributions.archive import ZIP_FAULTS, DamagedWheelError
from provisioner.distributions.metadata import commands_in
from provisioner.environment.records import RECEIPT_NAME
from provisioner.environment.snapshot import Interpreter, Receipt
from provisioner.repair.transaction import Staged

RECEIPT_FORMAT = 1
_FUNCTION = re.compile(r"[\w.]+\s*:\s*[\w.]+\s*(\[.*\])?\s*")


class _Wheel(WheelFile):
    """A wheel that is read by its zip directory. Its own RECORD is not needed, and is often not quite valid."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        super().__init__(archive)
        self._archive = archive

    def get_contents(self) -> Iterator[WheelContentElement]:
        for member in self._archive.infolist():
            # Bytecode in a wheel would run in place of the source beside it.
            if not member.is_dir() and "__pycache__" not in member.filename.split("/")[:-1]:
                if len(f"{member.filename}.".splitlines()) > 1:
                    raise ValueError(f"the name {member.filename!r} has a line break, so no RECORD can list it")
                mode = member.external_attr >> 16
                with self._archive.open(member) as stream:
                    yield (member.filename, "", ""), cast(BinaryIO, stream), stat.S_ISREG(mode) and bool(mode & 0o111)

    def check_entry_points(self) -> None:
        if "entry_points.txt" not in self.dist_info_filenames:
            return
        for command, function in commands_in(self.read_dist_info("entry_points.txt")).items():
            if not _FUNCTION.fullmatch(function):
                raise ValueError(f"its command `{command}` is `{function[:200]}`, and must be `module:function`")


class _Stage(SchemeDictionaryDestination):
    """Notes where each file belongs."""

    files: dict[str, Staged]

    def write_to_fs(self, scheme: Scheme, path: str, stream: BinaryIO, is_executable: bool) -> RecordEntry:
        entry = super().write_to_fs(scheme, path, stream, is_executable)
        target = os.path.normpath(os.path.join(self.scheme_dict[scheme], path))
        self.files[target] = Staged(f"{self.destdir}{target}", str(entry.hash_))
        return entry

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        # A wheel may hold a file that the installer writes too; RECORD lists only the last.
        last = {(where, entry.path): (where, entry) for where, entry in records}
        super().finalize_installation(scheme, record_file_path, last.values())


def unpack(wheel: Path, name: str, python: Interpreter, receipt: Receipt, folder: Path) -> dict[str, Staged]:
    """Unpack a wheel below `folder`, and return its files by the paths that they will have."""
    scheme = {**python.paths, "headers": os.path.join(python.paths["headers"], name)}
    stage = _Stage(scheme, python.executable, "posix", destdir=str(folder), overwrite_existing=True)
    stage.files = {}
    extra = {
        "INSTALLER": b"provisioner\n",
        RECEIPT_NAME: json.dumps({"format": RECEIPT_FORMAT, **vars(receipt)}).encode(),
    }
    try:
        with zipfile.ZipFile(wheel) as archive:
            source = _Wheel(archive)
            source.check_entry_points()
            install(source, stage, extra)
    except InvalidWheelSource as error:
        raise DamagedWheelError(wheel.name, error.args[-1]) from error
    except (*ZIP_FAULTS, InstallerError, KeyError, AssertionError, configparser.Error) as error:
        raise DamagedWheelError(wheel.name, error) from error
    return stage.files
