"""Detection on the running machine: the vendors' tools first, then version files and the PCI bus."""

from __future__ import annotations

import os
import platform
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from provisioner._base.errors import InputError, OutsideError
from provisioner._base.events import Event, Reporter, ignore
from provisioner._base.text import decode, read_text
from provisioner.catalog.hardware import Hardware, Vendor
from provisioner.hardware.conclusion import chosen_vendors, conclude, merged
from provisioner.hardware.model import Detection, Reading, Source
from provisioner.hardware.parsers import SOURCES
from provisioner.hardware.pasted import MAX_OUTPUT_BYTES, plain_lines
from provisioner.hardware.pci import found_in_sysfs
from provisioner.hardware.programs import run_program

DEFAULT_TIMEOUT = 20.0
ROOT = Path("/")


def detect_machine(
    hardware: Hardware,
    *,
    vendor: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    root: Path | None = None,
    report: Reporter = ignore,
) -> Detection:
    """`timeout` is for each run of a tool. `root` is where /sys, /proc and /usr/local are looked for."""
    if not sys.platform.startswith("linux"):
        raise InputError("only a Linux machine can be detected", hint="Give its tool output with `--from FILE`.")
    machine = _Machine(hardware, root or ROOT, timeout, report)
    readings = {maker.name: found for maker in chosen_vendors(hardware, vendor) if (found := machine.read(maker))}
    library, version = platform.libc_ver()
    glibc = ".".join(version.split(".")[:2]) if library == "glibc" else None
    detection = conclude(hardware, readings, arch=platform.machine(), glibc=glibc)
    if detection.devices or detection.driver or detection.problems:
        return detection
    # An SDK with no card, as on a build machine, does not make this that vendor's hardware.
    return replace(detection, vendor=None)


class _Machine:
    def __init__(self, hardware: Hardware, root: Path, timeout: float, report: Reporter) -> None:
        self._hardware = hardware
        self._root = root
        self._timeout = timeout
        self._report = report

    def read(self, vendor: Vendor) -> Reading:
        sources = [source for source in SOURCES if source.vendor == vendor.name]
        reading = merged([self._from_files(source) or self._from_program(source) for source in sources])
        on_bus = found_in_sysfs(self._hardware, vendor, self._root)
        if reading.devices:
            return merged([reading, Reading(devices=on_bus)])
        tools = " or ".join(source.program or "" for source in sources if source.lists_devices) or "a vendor's tool"
        if on_bus:
            warning = f"{tools} listed no devices, so these are from the PCI bus, and may not be usable from here"
            return merged([reading, Reading(devices=on_bus, warnings=(warning,))])
        if reading.driver and not reading.problems:
            return merged([reading, Reading(warnings=(f"a driver is installed, but {tools} is not",))])
        return reading

    def _from_files(self, source: Source) -> Reading:
        warnings: list[str] = []
        for path in self._paths(source.files):
            try:
                if reading := source.parse(plain_lines(read_text(path, limit=MAX_OUTPUT_BYTES))):
                    return merged([reading, Reading(warnings=tuple(warnings))])
            except InputError as error:
                warnings.append(str(error))
        return Reading(warnings=tuple(warnings))

    def _from_program(self, source: Source) -> Reading:
        folders = [os.environ.get("PATH", os.defpath), *map(str, self._paths(source.program_folders))]
        program = source.program and shutil.which(source.program, path=os.pathsep.join(folders))
        if not program:
            return Reading()
        self._report(Event("status", f"asking {source.program}"))
        try:
            return self._first_answer(source, program)
        except (OutsideError, InputError) as error:
            return Reading(problems=(str(error),)) if source.lists_devices else Reading(warnings=(str(error),))

    def _first_answer(self, source: Source, program: str) -> Reading:
        failure = ""
        for arguments in source.arguments:
            status, output = run_program([program, *arguments], timeout=self._timeout, limit=MAX_OUTPUT_BYTES)
            lines = plain_lines(decode(output, f"the output of {source.program}"))
            reading = source.parse(lines)
            answered = reading.devices if source.lists_devices else reading
            if reading.problems or (answered and status == 0):
                return reading
            if answered:
                return merged([reading, Reading(problems=(f"{source.program} failed with exit status {status}",))])
            what = f"failed with exit status {status}" if status else "gave no answer that provisioner can read"
            failure = f"{source.program} {what}: {next(iter(lines), 'it printed nothing')}"
        raise OutsideError(failure)

    def _paths(self, patterns: Sequence[str]) -> Iterator[Path]:
        for pattern in patterns:
            start, _, rest = pattern.partition("/")
            folder = os.environ.get(start.removeprefix("$")) if start else self._root
            try:
                yield from sorted(Path(folder).glob(rest)) if folder else ()
            except OSError:
                continue
