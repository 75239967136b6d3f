"""Find out what hardware a machine has."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from provisioner._base.errors import InputError, OutsideError
from provisioner._base.events import Reporter, ignore
from provisioner._base.storage import write_atomically
from provisioner.catalog.loader import load_catalog
from provisioner.hardware.machine import DEFAULT_TIMEOUT, detect_machine
from provisioner.hardware.model import Detection
from provisioner.hardware.pasted import parse_pasted
from provisioner.hardware.profile_file import render_profile
from provisioner.inputs.lines import read_source

_MAX_TIMEOUT = 3600
_TOOLS = "nvidia-smi, npu-smi info, mthreads-gmi, lspci -nn or collect_env"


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
        text, origin = read_source(Path(source))
        detection = parse_pasted(hardware, text, vendor=vendor)
        if detection.vendor is None:
            raise InputError(
                f"`{origin}` says nothing of {f'`{vendor}` hardware' if vendor else 'an accelerator'}",
                hint=f"Give the output of {_TOOLS}.",
            )
    if save is None or detection.problems or detection.profile is None:
        return detection
    _save(Path(save), render_profile(detection.profile))
    return replace(detection, warnings=detection.warnings + defaults_used(detection))


def defaults_used(detection: Detection) -> tuple[str, ...]:
    """A warning for each fact of the profile that was not seen on the machine."""
    return tuple(
        f"the machine's {key} is not known, so the profile has the default, {getattr(detection.profile, key)}"
        for key in ("arch", "glibc")
        if getattr(detection, key) is None
    )


def _save(path: Path, text: str) -> None:
    real = Path(os.path.realpath(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise InputError(f"cannot save to `{path}`: it is not a plain file")
    try:
        write_atomically(real, text.encode())
    except OSError as error:
        raise OutsideError(f"cannot write `{path}`: {error.strerror}") from error
