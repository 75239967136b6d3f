"""Find out what hardware a machine has."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.events import Reporter, ignore
from provisioner.catalog.loader import load_catalog
from provisioner.environment.machine import detect_machine
from provisioner.hardware.machine import DEFAULT_TIMEOUT
from provisioner.hardware.model import Detection
from provisioner.hardware.pasted import detect_from_file
from provisioner.hardware.profile_file import save_detected

_MAX_TIMEOUT = 3600


def detect(
    *,
    source: str | Path | None = None,
    save: str | Path | None = None,
    vendor: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    catalogs: Sequence[str | Path] = (),
    report: Reporter = ignore,
) -> Detection:
    """Detect this machine, or the one whose tool output is in `source`.

    A failed vendor tool is reported in `problems`. `save` is written only if there are none and there is a profile.
    """
    if not 0 < timeout <= _MAX_TIMEOUT:
        raise InputError(f"the timeout must be above 0 and at most {_MAX_TIMEOUT} seconds")
    hardware = load_catalog(catalogs).hardware
    if source is None:
        detection = detect_machine(hardware, vendor=vendor, timeout=timeout, report=report)
    else:
        detection = detect_from_file(hardware, Path(source), vendor=vendor)
    return detection if save is None else save_detected(detection, Path(save))
