"""What `doctor` says on a machine with an AMD GPU."""

import pytest

from provisioner.hardware import machine
from tests.support.environments import diagnosis, severities, torch_wheel
from tests.support.vendor_output import kfd_node

pytestmark = pytest.mark.live_catalog


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    def show(target_version, pci_id):
        node = tmp_path / "root/sys/class/kfd/kfd/topology/nodes/1"
        node.mkdir(parents=True)
        (node / "properties").write_text(kfd_node(target_version, pci_id))

    monkeypatch.setattr(machine, "ROOT", str(tmp_path / "root"))
    monkeypatch.delenv("HSA_OVERRIDE_GFX_VERSION", raising=False)
    return show


def test_a_cuda_torch_on_an_amd_host(cli, env, gpu):
    gpu(90402, 0x74A1)
    found = diagnosis(cli, env.install(torch_wheel("2.11.0", "cu130")))["stack-refused"]
    assert (found["severity"], "torch==2.11.0+rocm7.2" in found["fix"]) == ("error", True)


def test_a_processors_graphics_does_not_make_a_cpu_torch_an_error(cli, env, gpu):
    gpu(110003, 0x15BF)
    assert severities(cli, env.install(torch_wheel("2.13.0+cpu", "cpu"))) == {}


def test_an_overridden_target(cli, env, gpu, monkeypatch):
    gpu(90402, 0x74A1)
    assert severities(cli, env.install(torch_wheel("2.11.0+rocm7.2", "rocm7.2"))) == {}
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "11.0.0")
    found = diagnosis(cli, env)
    assert [(code, finding["message"]) for code, finding in found.items()] == [
        ("device-override", "HSA_OVERRIDE_GFX_VERSION is set to 11.0.0")
    ]
