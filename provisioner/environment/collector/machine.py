"""The vendors' tools and version files, as raw text. provisioner parses them."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from provisioner.environment.collector.interpreter import list_folder, read_small
from provisioner.environment.collector.workers import run_limited, start_map

_PCI_DEVICES = "/sys/bus/pci/devices"
_MAX_VERSION_FILE_BYTES = 2**16


def start_reading_machine(wanted: dict[str, Any] | None) -> Callable[[], dict[str, Any]]:
    """The tools run side by side, since each may take seconds. Call the result to wait for them."""
    if wanted is None:
        return dict
    programs = wanted["programs"]
    wait = start_map(lambda program: _ask_program(program, wanted["seconds"]), programs, len(programs))

    def result() -> dict[str, Any]:
        texts = {
            pattern: [read_small(p, _MAX_VERSION_FILE_BYTES) for p in _expand(pattern)] for pattern in wanted["files"]
        }
        return {
            "files": {pattern: list(filter(None, found)) for pattern, found in texts.items() if any(found)},
            "pci": _pci_functions(wanted["pci_vendors"]),
            "programs": {programs[number]["name"]: runs for number, runs in enumerate(wait()) if runs},
        }

    return result


def _expand(pattern: str) -> list[str]:
    import glob

    start, _, rest = pattern.partition("/")
    folder = os.environ.get(start[1:]) if start else "/"
    return sorted(glob.glob(os.path.join(glob.escape(folder), rest))) if folder else []


def _ask_program(program: dict[str, Any], seconds: float) -> list[dict[str, Any]]:
    folders = [*os.get_exec_path(), *(folder for pattern in program["folders"] for folder in _expand(pattern))]
    paths = (os.path.join(folder, program["name"]) for folder in folders)
    path = next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)
    runs = []
    for arguments in program["arguments"] if path else ():
        try:
            status, out, err = run_limited([str(path), *arguments], seconds, env=dict(os.environ, LC_ALL="C"))
        except OSError as error:
            status, out, err = 126, "", str(error)
        runs.append({"status": status, "output": (out + err)[: 2**18]})
        if not status:
            break
    return runs


def _pci_functions(vendors: list[str]) -> list[str]:
    """As `lspci -n` prints them."""
    lines = []
    for address in list_folder(_PCI_DEVICES):
        folder = os.path.join(_PCI_DEVICES, address)
        vendor = (read_small(folder + "/vendor") or "")[2:6]
        if vendor in vendors:
            kind, device = ((read_small(os.path.join(folder, name)) or "")[2:6] for name in ("class", "device"))
            lines.append(f"{address} {kind}: {vendor}:{device}")
    return lines
