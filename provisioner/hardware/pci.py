"""Accelerators on the PCI bus, from `lspci` or sysfs. This works with no driver and no vendor tool."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from provisioner.catalog.hardware import Hardware, Vendor
from provisioner.hardware.matching import card_by_pci_id
from provisioner.hardware.model import Device

_ADDRESS = re.compile(r"(?:[0-9a-f]{4,8}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7] ([^:]+): (.*)", re.IGNORECASE)
_CLASSES = {"vga compatible controller": "0300", "3d controller": "0302", "processing accelerators": "1200"}


def listed_on_bus(hardware: Hardware, vendor: Vendor, lines: Sequence[str]) -> tuple[Device, ...]:
    """From `lspci`, `lspci -n` or `lspci -nn`."""
    devices: list[Device] = []
    for row in filter(None, map(_ADDRESS.fullmatch, dict.fromkeys(lines))):
        kind, description = row[1].lower(), row[2]
        pci_class = _CLASSES.get(kind) or kind.rstrip("]")[-4:]
        model = re.search(r"\[([^\]:]+)\]", description)
        if ids := re.search(r"\b([0-9a-f]{4}):([0-9a-f]{4})\b", description.lower()):
            devices += _accelerators(hardware, vendor, [(pci_class, ids[1], ids[2])], model and model[1])
        elif description.lower().startswith(vendor.brand_words):
            if unnamed := re.search(r"\bdevice ([0-9a-f]{4})\b", description.lower()):
                devices += _accelerators(hardware, vendor, [(pci_class, vendor.pci_vendor or "", unnamed[1])])
            elif pci_class in vendor.pci_classes:
                devices.append(Device(name=model[1] if model else description))
    return tuple(devices)


def found_in_sysfs(hardware: Hardware, vendor: Vendor, root: Path) -> tuple[Device, ...]:
    functions = []
    for folder in sorted(root.glob("sys/bus/pci/devices/*")):
        try:
            kind, maker, model = ((folder / name).read_text()[2:6] for name in ("class", "vendor", "device"))
        except (OSError, ValueError):
            continue
        functions.append((kind, maker, model))
    return tuple(_accelerators(hardware, vendor, functions))


def _accelerators(
    hardware: Hardware, vendor: Vendor, functions: Iterable[tuple[str, str, str]], name: str | None = None
) -> Iterable[Device]:
    for pci_class, maker, pci_id in functions:
        card = card_by_pci_id(hardware, vendor, pci_id)
        if maker == vendor.pci_vendor and (card or pci_class in vendor.pci_classes):
            title = hardware.profiles[card.profile].title if card and card.profile else None
            yield Device(name=title or name or f"PCI device {maker}:{pci_id}", pci_id=pci_id)
