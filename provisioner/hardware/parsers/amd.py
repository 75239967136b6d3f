"""The files of the amdgpu kernel module, which need no ROCm, and a system ROCm with its tools."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from provisioner.hardware.model import Device, Reading, Source
from provisioner.hardware.parsers.scanning import (
    VERSION,
    find_all,
    find_named,
    key_blocks,
    one_driver,
    pci_device_id,
    without_json,
)

_PROPERTY = re.compile(r"(gfx_target_version|device_id) (\d{1,9})", re.ASCII)
_BARE_VERSION = r"^(\d{1,2}\.\d{1,3}\.\d{1,3})"
_FOLDERS = ("$ROCM_PATH/bin", "/opt/rocm/bin")
_HINT = "`rocminfo` tells"
_TARGET = r"gfx[0-9a-f]{3,4}"
# A kernel's own amdgpu has no version, and the tools then print `Linuxver` or the kernel's, which has a dash.
_MODULE = r"(\d{1,2}\.\d{1,3}\.\d{1,3})(?:\.\d+)?(?![\w.-])"
_SMI_ROW = re.compile(r"\| ?([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})\.([0-7]) ([^|]{1,80}?) ?\|", re.IGNORECASE)
_SMI_MEMORY = re.compile(r"\d/(\d{1,9}) MB ?\|", re.ASCII)
_ROCM_SMI_FIELD = re.compile(r"GPU\[(\d{1,3})\] ?: ?(.+)")
_ROCM_SMI_ROW = re.compile(r"(\d{1,3}) \d{1,3} (0x[0-9a-f]{4}), \d+ ", re.ASCII)
_REPORTED = re.compile(rf"(?:GPU models and configuration ?: ?|GPU \d+ ?: ?)(.{{0,80}}?) ?\(({_TARGET})[:)].*")


def parse_topology(lines: Sequence[str]) -> Reading:
    """Read the `properties` of KFD's nodes. Each states its target before its PCI id, and a CPU's target is 0."""
    nodes: list[dict[str, int]] = []
    for row in filter(None, map(_PROPERTY.fullmatch, lines)):
        if row[1] == "gfx_target_version":
            nodes.append({})
        if nodes:
            nodes[-1][row[1]] = int(row[2])
    return Reading(devices=tuple(_device(node) for node in nodes if node["gfx_target_version"]))


def _device(node: dict[str, int]) -> Device:
    """90010 is gfx90a: two decimal digits stand for each of the last two parts."""
    major, rest = divmod(node["gfx_target_version"], 10000)
    minor, step = divmod(rest, 100)
    pci_id = f"{node['device_id']:04x}" if "device_id" in node else None
    return Device(name="", pci_id=pci_id, chip=f"gfx{major}{minor:x}{step:x}")


def parse_module(lines: Sequence[str]) -> Reading:
    """Read the module's version. Only AMD's packaged driver has one."""
    return Reading(driver=next(iter(find_all(_BARE_VERSION, lines[:1])), None))


def parse_rocm(lines: Sequence[str]) -> Reading:
    """Read a system ROCm's version. It is a detail, since torch brings its own ROCm."""
    return Reading(details=find_named({"system-rocm": _BARE_VERSION}, lines[:1]))


def parse_rocminfo(lines: Sequence[str]) -> Reading:
    """Read the agents that are GPUs. CPUs and NPUs are agents too. `collect_env` names a GPU with its target."""
    devices = []
    for agent in key_blocks(lines, start=r"Agent \d+$"):
        if re.fullmatch(_TARGET, agent.get("name", "")) and agent.get("device type", "GPU") == "GPU":
            pci_id = re.search(r"\((0x[0-9a-f]{4})\)", agent.get("chip id", ""))
            # The first pool is the card's memory. A cache's size is given under its own name.
            size = re.fullmatch(r"(\d{1,12})\(\w+\) KB", agent.get("size", ""), re.ASCII)
            device = Device(
                name=agent.get("marketing name", ""),
                memory_mib=int(size[1]) // 1024 if size else None,
                pci_id=pci_device_id(pci_id[1]) if pci_id else None,
                chip=agent["name"],
            )
            devices.append(device)
    reported = [Device(name=row[1], chip=row[2]) for row in filter(None, map(_REPORTED.fullmatch, lines))]
    failures = find_all(r"^(ROCk module is NOT .*|Unable to open /dev/kfd.*)", lines)
    return Reading(
        devices=tuple(devices or reported),
        driver=next(iter(find_all(rf"^ROCk module version {_MODULE} is loaded", lines)), None),
        problems=tuple(f"rocminfo failed: {line}" for line in failures),
    )


def parse_amd_smi(lines: Sequence[str]) -> Reading:
    """Read the table, `version` and `static`, also as JSON."""
    if not find_all(r"(AMD-?SMI|market_name)", lines):
        return Reading()
    lines = without_json(lines)
    drivers = find_all(rf"amdgpu version ?: ?{_MODULE}", lines)
    for line, below in pairwise(lines):
        if re.fullmatch(r"name ?: ?amdgpu", line, re.IGNORECASE):
            drivers += find_all(rf"^version ?: ?{_MODULE}", [below])
    driver, warnings = one_driver(list(dict.fromkeys(drivers)))
    table, is_partitioned = _table(lines)
    if is_partitioned:
        warnings += ("a card is partitioned: the devices are the whole cards, and a process sees one part's memory",)
    described = _described(lines, name="market_name", pci_id="device_id", target="target_graphics_version")
    return Reading(
        devices=tuple(described or table),
        hint=_HINT if described or table else None,
        driver=driver,
        details=find_named({"system-rocm": rf"\bROCm version ?: ?{VERSION}"}, lines),
        warnings=warnings,
    )


def _table(lines: Sequence[str]) -> tuple[list[Device], bool]:
    """Return the cards, and whether any is partitioned. A further function of one bus address is a partition."""
    cards: dict[str, Device] = {}
    is_partitioned = False
    for line, below in pairwise((*lines, "")):
        row = _SMI_ROW.match(line)
        if row and row[2] != "0":
            is_partitioned = True
        elif row:
            memory = _SMI_MEMORY.search(below)
            cards[row[1]] = Device(name=row[3], memory_mib=int(memory[1]) if memory else None)
    return list(cards.values()), is_partitioned


def parse_rocm_smi(lines: Sequence[str]) -> Reading:
    """Read `--showproductname`, also as JSON, and the plain table, which has only PCI ids."""
    if not find_all(r"(ROCm System Management|Card Series)", lines):
        return Reading()
    plain = [field[2] if (field := _ROCM_SMI_FIELD.fullmatch(line)) else line for line in without_json(lines)]
    named = _described(plain, name="card series", pci_id="card model", target="gfx version")
    rows = {row[1]: row[2] for row in filter(None, map(_ROCM_SMI_ROW.match, lines))}
    devices = named or [Device(name="", pci_id=pci_device_id(number)) for number in rows.values()]
    return Reading(devices=tuple(devices), hint=_HINT if devices else None)


def _described(lines: Sequence[str], *, name: str, pci_id: str, target: str) -> list[Device]:
    """Return a device for each block of fields. Each tool has its own keys, and a block starts with the name."""
    return [
        Device(name=block[name], pci_id=pci_device_id(block.get(pci_id, "")), chip=_target(block.get(target, "")))
        for block in key_blocks(lines, start=f"{name} ?:")
    ]


def _target(text: str) -> str | None:
    """Some versions of the tools print the last part in decimal: `gfx9010` for gfx90a."""
    decimal = re.fullmatch(r"(gfx9\d)(1[0-5])", text, re.ASCII)
    if decimal:
        return f"{decimal[1]}{int(decimal[2]):x}"
    return text if re.fullmatch(_TARGET, text) else None


SOURCES = (
    Source(
        vendor="amd",
        parse=parse_topology,
        files=("/sys/class/kfd/kfd/topology/nodes/*/properties",),
        joins_files=True,
    ),
    Source(vendor="amd", parse=parse_module, files=("/sys/module/amdgpu/version",), in_pastes=False),
    Source(
        vendor="amd",
        parse=parse_rocm,
        files=("$ROCM_PATH/.info/version", "/opt/rocm/.info/version", "/opt/rocm/core/.info/version"),
        in_pastes=False,
    ),
    Source(vendor="amd", parse=parse_rocminfo, program="rocminfo", program_folders=_FOLDERS, lists_devices=True),
    Source(
        vendor="amd",
        parse=parse_amd_smi,
        program="amd-smi",
        arguments=(("static", "--asic", "--driver"),),
        program_folders=_FOLDERS,
        lists_devices=True,
    ),
    Source(
        vendor="amd",
        parse=parse_rocm_smi,
        program="rocm-smi",
        arguments=(("--showproductname",),),
        program_folders=_FOLDERS,
        lists_devices=True,
    ),
)
