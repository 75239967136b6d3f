"""Unpacking a whole wheel into the run's folder, as it will lie in the environment."""

from __future__ import annotations

import configparser
import json
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from installer import install
from installer.destinations import SchemeDictionaryDestination
from installer.exceptions import InstallerError
from installer.records import RecordEntry
from installer.sources import WheelFile
from installer.utils import Scheme

from provisioner.distributions.archive import ZIP_FAULTS, DamagedWheelError
from provisioner.environment.records import RECEIPT_NAME
from provisioner.environment.snapshot import Interpreter, Receipt
from provisioner.repair.transaction import Staged

RECEIPT_FORMAT = 1
warnings.filterwarnings("ignore", "Skip installing .*__pycache__", RuntimeWarning, "provisioner")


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
    scheme = {**python.paths, "headers": os.path.join(python.paths["headers"], name)}
    stage = _Stage(scheme, python.executable, "posix", destdir=str(folder), overwrite_existing=True)
    stage.files = {}
    extra = {
        "INSTALLER": b"provisioner\n",
        RECEIPT_NAME: json.dumps({"format": RECEIPT_FORMAT, **vars(receipt)}).encode(),
    }
    try:
        with WheelFile.open(wheel) as source:
            install(source, stage, extra)
    except (*ZIP_FAULTS, InstallerError, KeyError, AssertionError, configparser.Error) as error:
        raise DamagedWheelError(wheel.name, error) from error
    return stage.files
