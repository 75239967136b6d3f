"""Detection of Intel GPUs."""

import json

import pytest

from provisioner.hardware.pasted import parse_pasted
from tests.support.vendor_output import xpu_smi

pytestmark = pytest.mark.live_catalog

MAX = "Intel(R) Data Center GPU Max 1550"
ARC = "Intel(R) Arc(TM) A770 Graphics"
AS_JSON = {
    "device_list": [{"device_name": "Intel(R) Graphics", "pci_bdf_address": "0000:03:00.0", "pci_device_id": "0xe211"}]
}


@pytest.mark.parametrize(
    ("text", "profile", "count"),
    [
        (xpu_smi((MAX, "29:00.0"), (MAX, "3a:00.0")), "max-1550", 2),
        (xpu_smi((ARC, "03:00.0"), border=""), "arc-a770", 1),
        (xpu_smi(("Intel(R) UHD Graphics 770", "00:02.0"), (ARC, "03:00.0")), "arc-a770", 1),
        (xpu_smi(("Intel(R) UHD Graphics 770", "00:02.0")), None, 1),
        (xpu_smi(("Intel(R) Graphics [0xe20b]", "03:00.0")), "arc-b580", 1),
        (json.dumps(AS_JSON), "arc-b-series", 1),
        ("00:02.0 0300: 8086:a780\n03:00.0 0300: 8086:56a1\n", "arc-a-series", 1),
    ],
)
def test_layout(hardware, text, profile, count):
    found = parse_pasted(hardware, text)
    assert (found.vendor, found.profile_name, len(found.devices)) == ("intel", profile, count)


def test_a_processors_graphics_on_the_bus_is_no_accelerator(cli, host):
    host.card("00:02.0", "0300", "8086", "7d55")
    assert cli("detect", "--json").json["vendor"] is None
    host.tool("xpu-smi", prints=xpu_smi((MAX, "29:00.0")))
    assert cli("detect", "--json").json["profile"] == "max-1550"
