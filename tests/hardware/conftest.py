import shutil

import pytest

from provisioner.catalog.loader import load_catalog
from provisioner.hardware import machine

CAT = shutil.which("cat")


@pytest.fixture
def hardware():
    return load_catalog().hardware


class Host:
    """A folder that stands for the root of a machine, with shell scripts for the vendors' tools."""

    def __init__(self, root):
        self.root = root

    def file(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def tool(self, name, script="", *, prints="", status=0, folder="bin"):
        self.file(f"{folder}/{name}", f"#!/bin/sh\n{script}\n{CAT} <<'END'\n{prints}\nEND\nexit {status}\n")
        (self.root / folder / name).chmod(0o755)

    def card(self, address, pci_class, vendor, device):
        for name, value in (("class", f"{pci_class}00"), ("vendor", vendor), ("device", device)):
            self.file(f"sys/bus/pci/devices/0000:{address}/{name}", f"0x{value}\n")


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "ROOT", str(tmp_path / "root"))
    monkeypatch.setenv("PATH", str(tmp_path / "root/bin"))
    for name in ("HOME", "CUDA_HOME", "MUSA_HOME", "ROCM_PATH", "ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"):
        monkeypatch.delenv(name, raising=False)
    return Host(tmp_path / "root")
