"""Detection of a Jetson."""

import pytest

from provisioner.hardware.pasted import parse_pasted
from provisioner.hardware.profile_file import load_profile

pytestmark = pytest.mark.live_catalog

RELEASE = "# R36 (release), REVISION: 4.4, GCID: 1234, BOARD: generic, EABI: aarch64\n# KERNEL_VARIANT: oot\n"
TABLE = """| NVIDIA-SMI 540.4.0     Driver Version: 540.4.0     CUDA Version: 12.6 |
|   0  Orin (nvgpu)        N/A  | N/A       N/A |      N/A |
| N/A   N/A  N/A     N/A /  N/A | Not Supported | N/A  N/A |
"""


@pytest.mark.parametrize(
    ("text", "profile", "driver", "site"),
    [
        (RELEASE, None, None, {"l4t": "36.4.4"}),
        (RELEASE + TABLE, "jetson-agx-orin", "540.4.0", {"l4t": "36.4.4"}),
        ("name, compute_cap, driver_version\nNVIDIA Thor, 11.0, 580.00\n", "jetson-agx-thor", "580.00", {}),
        ("nvidia,p3737-0000+p3701-0005nvidia,p3701-0005nvidia,tegra234", "jetson-agx-orin", None, {}),
    ],
)
def test_layout(hardware, text, profile, driver, site):
    found = parse_pasted(hardware, text)
    assert (found.vendor, found.profile_name, found.driver, found.site) == ("nvidia", profile, driver, site)


def test_a_saved_jetson_keeps_its_platform_and_gets_its_own_torch(cli, hardware, host, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", "2.35"))
    host.file("etc/nv_tegra_release", RELEASE)
    host.file("proc/device-tree/compatible", "nvidia,p3767-0005\0nvidia,tegra234\0")

    assert cli("detect", "--save", "robot.toml").status == 0

    profile = load_profile(hardware, "robot.toml")
    assert (profile.platform, profile.chips[0].gpu_target) == ("jetson", "sm_87")
    answer = cli("solve", "--profile", "robot.toml", "torch", "--json").json
    assert (answer["pins"], answer["indexes"]) == ({"torch": "2.8.0"}, {"torch": "jetson-jp6"})
