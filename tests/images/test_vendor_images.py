"""Images for the vendors whose torch comes from an index of its own, on a stand-in base."""

import pytest

from tests.support.docker import BASE, BASE_PYTHON, DOCKER_MARKS
from tests.support.stand_ins import VENDOR_BUILDS, torch_from_vendor

pytestmark = [*DOCKER_MARKS, pytest.mark.live_catalog, pytest.mark.slow]
RUN_OPTIONS = {"mi300x": "--device /dev/kfd --device /dev/dri", "max-1550": "--device /dev/dri"}


@pytest.mark.parametrize("profile", VENDOR_BUILDS)
def test_the_image_holds_the_vendors_torch(cli, engine, index, vendor_index, profile):
    name, pins = VENDOR_BUILDS[profile]
    # Triton would make the image install a compiler.
    torch_from_vendor({"torch": pins["torch"]}, index, vendor_index)
    indexes = ("--index-url", index.url, "--mirror", f"{name}={vendor_index.url}")
    assert (
        cli("lock", "--profile", profile, "--python", BASE_PYTHON, *indexes, "torch==2.13.0", "--out", "l").status == 0
    )

    built = cli("build", "l", "--base-image", BASE, "--network", "host", "--tag", "vendor-torch:1", *indexes)

    assert (built.status, RUN_OPTIONS[profile] in built.out) == (0, True)
    assert engine.run("vendor-torch:1", "python", "-c", "import torch; print(torch.MAKER)") == "vendor\n"
