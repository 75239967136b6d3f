"""An image's last check, and locks around an image, on a real engine."""

from pathlib import Path

import pytest

from provisioner.lockfile.files import read_lock
from tests.support.docker import BASE, BASE_PYTHON, DOCKER_MARKS
from tests.support.stand_ins import ascend_from_pypi
from tests.support.wheels import wheel

pytestmark = [*DOCKER_MARKS, pytest.mark.live_catalog]
MODULES = {
    "works": "",
    "needs-driver": "import ctypes; ctypes.CDLL('libcuda.so.1')",
    "needs-device": "raise RuntimeError('no GPU')",
    "needs-library": "import ctypes; ctypes.CDLL('libabsent.so.1')",
}


@pytest.mark.long
def test_the_last_check_fails_for_a_missing_library_and_not_for_a_missing_device(cli, engine, index):
    for name, code in MODULES.items():
        index.add(wheel(name, "1.0", files={f"{name.replace('-', '_')}/__init__.py": code}))

    def build(*names):
        where = ("--index-url", index.url)
        assert cli("lock", "--profile", "h100", "--python", BASE_PYTHON, *where, "--out", "l", *names).status == 0
        return cli("build", "l", "--base-image", BASE, "--network", "host", "--tag", "requested:1", *where)

    assert build("works", "needs-driver", "needs-device").status == 0
    broken = build("works", "needs-library")
    assert (broken.status != 0, "`import needs_library` fails" in broken.err) == (True, True)


@pytest.mark.long
def test_an_image_gives_its_python_its_cann_and_its_packages(cli, engine, index):
    site = f"/usr/local/lib/python{BASE_PYTHON}/dist-packages"
    version_file = "/usr/local/Ascend/cann/x86_64-linux/ascend_toolkit_install.info"
    files = {version_file: "package_name=Ascend-cann-toolkit\nversion=9.0.1\n"}
    for name, version in (("torch", "2.10.0+cpu"), ("torch_npu", "2.10.0.post4")):
        files[f"{site}/{name}-{version}.dist-info/METADATA"] = f"Name: {name}\nVersion: {version}\n"
    image = engine.derive("vendor:1", "", files)
    index.add(*ascend_from_pypi(), wheel("packaging", "25.0"))
    arguments = ["lock", "--profile", "atlas-800i-a2", "--provided-image", image, "--index-url", index.url, "einops"]

    assert cli(*arguments, "--out", "l").status == 0

    locked = read_lock(Path("l"))
    assert (locked.target.python, locked.target.arch, locked.stack["cann"]) == (BASE_PYTHON, "x86_64", "9.0.1")
    assert (locked.by_name["torch-npu"].origin, locked.image.base) == ("provided", image)
    assert "Python 3.11" in cli(*arguments, "--python", "3.12").err
