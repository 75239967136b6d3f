"""What the parsers share: finding a value, and the `Key : value` layout of `-q`."""

from __future__ import annotations

import re
from collections.abc import Sequence

from provisioner.hardware.model import Device

# Matches only a whole word that `vendor_version` accepts.
VERSION = r"(\d{1,9}(?:[._+-][A-Za-z0-9]{1,9}){1,9})(?![\w.])"
_JSON_FIELD = re.compile(r'"([^"]{1,60})" ?: ?(?:"([^"]*)"|\{)')


def find_all(pattern: str, lines: Sequence[str]) -> list[str]:
    """The distinct values of the pattern's one group, in any letter case."""
    search = re.compile(pattern, re.IGNORECASE | re.ASCII).search
    return list(dict.fromkeys(found[1] for line in lines if (found := search(line))))


def find_named(patterns: dict[str, str], lines: Sequence[str]) -> dict[str, str]:
    """The first value of each pattern that is found."""
    return {name: values[0] for name, pattern in patterns.items() if (values := find_all(pattern, lines))}


def one_driver(versions: Sequence[str]) -> tuple[str | None, tuple[str, ...]]:
    """The driver, or else a warning if the text names several."""
    if len(versions) > 1:
        return None, (f"several drivers are named ({', '.join(versions[:5])}); give one machine's output at a time",)
    return (versions[0] if versions else None), ()


def mebibytes(text: str) -> int | None:
    found = re.fullmatch(r"(\d{1,9}) ?(?:MiB)?", text.strip(), re.IGNORECASE | re.ASCII)
    return (int(found[1]) or None) if found else None


def pci_device_id(text: str) -> str | None:
    """`0x233510DE` is the device and then the vendor."""
    found = re.fullmatch(r"0x([0-9a-f]{4})(?:[0-9a-f]{4})?", text.strip().lower())
    return found[1] if found else None


def without_json(lines: Sequence[str]) -> list[str]:
    """Write JSON's fields as `key: value` lines. Read as text, JSON survives being cut off."""
    plain = []
    for line in lines:
        fields = list(_JSON_FIELD.finditer(line))
        plain += [field[1] if field[2] is None else f"{field[1]}: {field[2]}" for field in fields] or [line]
    return plain


def key_blocks(lines: Sequence[str], *, start: str) -> list[dict[str, str]]:
    """Split `Key: value` lines into blocks at each line that begins with `start`. A key's first value counts."""
    begins = re.compile(start, re.IGNORECASE).match
    blocks: list[dict[str, str]] = []
    for line in lines:
        if begins(line):
            blocks.append({})
        key, colon, value = line.partition(":")
        if blocks and colon:
            blocks[-1].setdefault(key.strip().lower(), value.strip())
    return blocks


def queried_devices(lines: Sequence[str]) -> list[Device]:
    """Indentation is often lost in a paste, so a `Total` belongs to the heading just above it."""
    blocks: list[dict[str, list[str]]] = []
    heading = ""
    for line in lines:
        key, colon, value = (part.strip() for part in line.partition(":"))
        key = key.lower()
        is_total = (key, heading) == ("total", "fb memory usage") and value.lower().endswith("mib")
        if not colon:
            heading = key
        elif key == "product name":
            blocks.append({key: [value]})
        elif blocks and (key == "device id" or is_total):
            blocks[-1].setdefault(key, []).append(value)
    return [
        Device(
            name=block["product name"][0],
            # MIG instances print their own totals too.
            memory_mib=max(filter(None, map(mebibytes, block.get("total", ()))), default=None),
            pci_id=next(filter(None, map(pci_device_id, block.get("device id", ()))), None),
        )
        for block in blocks
    ]
