"""A snapshot's raw hardware evidence, read by the same parsers as `detect`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from provisioner._base.errors import InputError
from provisioner.catalog.hardware import Hardware, Vendor
from provisioner.hardware.conclusion import conclude, merged
from provisioner.hardware.model import Detection, Reading, Source
from provisioner.hardware.parsers import SOURCES
from provisioner.hardware.pasted import plain_lines
from provisioner.hardware.pci import listed_on_bus

TOOL_SECONDS = 20


@dataclass(frozen=True, kw_only=True)
class ToolRun:
    status: int | None  # None: it ran out of time
    output: str


@dataclass(frozen=True, kw_only=True)
class Machine:
    programs: Mapping[str, tuple[ToolRun, ...]] = field(default_factory=dict)
    files: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by the pattern that found them
    pci: tuple[str, ...] = ()


def machine_wishes(hardware: Hardware) -> dict[str, Any]:
    return {
        "programs": [
            {"name": source.program, "arguments": source.arguments, "folders": source.program_folders}
            for source in SOURCES
            if source.program
        ],
        "files": [pattern for source in SOURCES for pattern in source.files],
        "pci_vendors": [vendor.pci_vendor for vendor in hardware.vendors.values()],
        "seconds": TOOL_SECONDS,
    }


def read_machine(hardware: Hardware, machine: Machine, *, arch: str, glibc: str | None) -> Detection:
    readings = {name: found for name, vendor in hardware.vendors.items() if (found := _read(hardware, vendor, machine))}
    detection = conclude(hardware, readings, arch=arch, glibc=glibc)
    # A toolkit with no card, as on a build machine, does not make this that vendor's hardware.
    return detection if detection.devices or detection.driver or detection.problems else replace(detection, vendor=None)


def _read(hardware: Hardware, vendor: Vendor, machine: Machine) -> Reading:
    reading = merged([_from_source(source, machine) for source in SOURCES if source.vendor == vendor.name])
    if reading.devices:
        return reading
    # A card on the bus may belong to another container or job, so it chooses no profile.
    on_bus = listed_on_bus(hardware, vendor, machine.pci)
    problem = f"{on_bus[0].name} is on the PCI bus, but no tool of its vendor lists it" if on_bus else None
    return merged([reading, Reading(problems=(problem,))]) if problem and not reading.problems else reading


def _from_source(source: Source, machine: Machine) -> Reading:
    try:
        for text in (text for pattern in source.files for text in machine.files.get(pattern, ())):
            if reading := source.parse(plain_lines(text)):
                return reading
        runs = machine.programs.get(source.program or "")
        if not runs:
            return Reading()
        status, lines = runs[-1].status, plain_lines(runs[-1].output)
        reading = source.parse(lines)
    except InputError as error:
        return Reading(problems=(str(error),))
    if reading.problems or not source.lists_devices or (reading.devices and status == 0):
        return reading
    what = {None: "did not answer in time", 0: "gave no answer that provisioner can read"}.get(status, "failed")
    return Reading(problems=(f"{source.program} {what}: {next(filter(None, lines), 'it printed nothing')}",))
