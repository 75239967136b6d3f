"""Real output of the vendors' tools, where it lies beside the checkout. The other files cover each layout too."""

import pytest

pytestmark = pytest.mark.live_catalog

S80, S5000 = [("MTT S80", 16384)], [("MTT S5000", 81920)]

MACHINES = {
    "nvidia/smi-396-no-cuda-field.txt": ("sm-61", "396.24", [("GeForce GTX 1070", 8114)]),
    "nvidia/smi-535-two-models.txt": (
        "sm-86",
        "535.104.05",
        [("NVIDIA GeForce RTX 3070 ...", 8192), ("NVIDIA GeForce RTX 3080 ...", 8192)],
    ),
    "nvidia/smi-580-gb10.txt": ("gb10", "580.126.09", [("NVIDIA GB10", None)]),
    "nvidia/smi-580-h200.txt": ("h200", "580.178.04", [("NVIDIA H200", 143771)]),
    "nvidia/smi-610-b200-kmd-umd.txt": ("b200", "610.43.02", [("NVIDIA B200", 183359)] * 2),
    "nvidia/query-580-gb10.csv": ("gb10", None, [("NVIDIA GB10", None)]),
    "nvidia/query-580-h200.csv": ("h200", "580.178.04", [("NVIDIA H200", 143771)]),
    "nvidia/collect-env-418-v100-old-driver.txt": ("v100", "418.67", [("Tesla V100-PCIE-16GB", None)] * 2),
    "nvidia/collect-env-520-t4-many-cudnn.txt": ("t4", "520.61.05", [("Tesla T4", None)]),
    "nvidia/collect-env-535-h100-wrong-arch.txt": ("h100", "535.104.12", [("NVIDIA H100 PCIe", None)]),
    "nvidia/collect-env-vllm-layout-h20.txt": ("h20", None, [("NVIDIA H20", None)]),
    "ascend/a2-910b3-8card.txt": ("atlas-800i-a2", "25.2.0", [("910B3", 65536)] * 8),
    "ascend/a3-8card-16die.txt": ("atlas-800i-a3", "24.1.rc3.7", [("Ascend910", 65536)] * 16),
    "ascend/310p3-duo-1card.txt": ("atlas-300i-duo", "24.1.rc2", [("310P3", 44280), ("310P3", 43693)]),
    "ascend/950pr-1card.txt": ("ascend-950pr", "25.7.rc1.6", [("Ascend950PR", 131072)]),
    "ascend/950dt-4card-trimmed.txt": ("ascend-950dt", "25.6.rc1.b169", [("Ascend950DT", 86016)] * 4),
    "ascend/files/driver-version-24.1.rc2.2.txt": (None, "24.1.rc2.2", []),
    "musa/gmi_s80_driver2.7.0.txt": ("mtt-s80", "2.7.0", S80),
    "musa/gmi_s80_driver3.0.0.txt": ("mtt-s80", "3.0.0", S80),
    "musa/gmi_s4000_iommu_fault.txt": ("mtt-s4000", "1.2.0", [("MTT S4000", 32768)]),
    "musa/gmi_s5000_driver3.3.5.txt": ("mtt-s5000", "3.3.5-server", S5000 * 2),
    "musa/gmi_s5000_driver3.3.8.txt": ("mtt-s5000", "3.3.8-server", S5000),
    "musa/gmi_q_json_s5000.txt": ("mtt-s5000", "3.3.5-server", S5000 * 2),
    "musa/gmi_q_s90.txt": ("mtt-s90", "2.7.0", [("MTT S90", 24576)]),
    "musa/lspci_n_s4000x8.txt": ("mtt-s4000", None, [("MTT S4000", None)] * 8),
}
OTHERS = {
    "amd-smi-mi300x-dpx.txt": ("amd", "mi300x", None, 2, {"system-rocm": "7.0.2"}),
    "amd-smi-static-mi350x.txt": ("amd", "mi350x", "6.18.3", 1, {}),
    "amd-smi-strix-halo.txt": ("amd", None, None, 1, {"system-rocm": "7.2.0"}),
    "rocm-smi-mi250x.json": ("amd", "mi250x", None, 1, {}),
    "rocminfo-rx9070xt.txt": ("amd", "rx-9070-xt", None, 1, {}),
    "xpu-smi-max1100.txt": ("intel", "max-1100", None, 2, {}),
    "nv_tegra_release-orin.txt": ("nvidia", None, None, 0, {"l4t": "39.2.0"}),
}
MINDIE = ("mindie", "mindie-rt", "mindie-torch", "mindie-service", "mindie-llm", "mindie-sd")
SOFTWARE = {
    "ascend/files/toolkit-install-8.5.0.txt": ({"cann": "8.5.0"}, {}),
    "ascend/files/toolkit-install-8.3.RC1.txt": ({"cann": "8.3.RC1"}, {}),
    "ascend/files/version-cfg-8.2.RC2.txt": ({"cann": "8.2.RC2"}, {}),
    "ascend/files/atb-version-8.2.RC2.txt": ({}, {"atb": "8.2.RC2"}),
    "ascend/files/mindie-version-2.1.RC2.txt": ({}, dict.fromkeys(MINDIE, "2.1.RC2")),
    "musa/musa_version_query_3.1.0.txt": ({"musa-sdk": "3.1.0"}, {}),
    "musa/mcc_version_5.1.0.txt": ({}, {"mcc": "5.1.0"}),
    "nvidia/collect-env-535-h100-wrong-arch.txt": ({}, {"system-cuda": "12.2.140"}),
    "nvidia/smi-610-b200-kmd-umd.txt": ({}, {"driver-cuda": "13.3"}),
}


@pytest.mark.parametrize("name", MACHINES)
def test_machine(cli, captures, name):
    outcome = cli("detect", "--from", captures / name, "--json")
    found = outcome.json
    devices = [(device["name"], device["memory_mib"]) for device in found["devices"]]
    assert (outcome.status, found["vendor"]) == (0, name.partition("/")[0])
    assert (found["profile"], found["driver"], devices) == MACHINES[name]


@pytest.mark.parametrize("name", SOFTWARE)
def test_software(cli, captures, name):
    found = cli("detect", "--from", captures / name, "--json").json
    assert (found["site"], found["details"]) == SOFTWARE[name]


@pytest.mark.parametrize("name", OTHERS)
def test_other_vendors(cli, captures, name):
    found = cli("detect", "--from", captures / "amd-intel-jetson" / name, "--json").json
    versions = found["site"] | found["details"]
    assert (found["vendor"], found["profile"], found["driver"], len(found["devices"]), versions) == OTHERS[name]


def test_nvml_mismatch_is_a_broken_driver(cli, captures):
    outcome = cli("detect", "--from", captures / "nvidia/smi-error-nvml-mismatch.txt", "--json")
    assert (outcome.status, outcome.json["vendor"]) == (3, "nvidia")
    assert "version mismatch" in outcome.err
