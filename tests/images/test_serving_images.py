"""Images and builds of the stacks that people run, from PyPI's real files."""

import os
import platform
import signal
import subprocess
import sys
import time

import pytest

from tests.support.docker import BASE, BASE_PYTHON

pytestmark = [
    pytest.mark.slow,
    pytest.mark.live_catalog,
    pytest.mark.network,
    pytest.mark.xdist_group("docker"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="these stacks were locked for x86_64"),
]


@pytest.mark.docker
@pytest.mark.parametrize(("package", "module"), [("opencv-python", "cv2"), ("vllm", "vllm")])
def test_the_image_imports_the_request_as_its_own_user(cli, engine, package, module):
    assert cli("lock", "--profile", "h100", "--python", BASE_PYTHON, package, "--out", "l").status == 0

    built = cli("build", "l", "--base-image", BASE, "--network", "host", "--tag", "served:1")

    assert built.status == 0, built.err[-5000:]
    assert f"import {module}: ok" in built.err
    assert engine.run("served:1", "python", "-c", f"import os, {module}; print(os.getuid())").endswith("10001\n")


def test_flash_attn_compiles_its_binding_and_a_kernel(cli, tmp_path):
    """A whole build takes hours, so it is stopped once ninja has finished one file of each kind."""
    python = f"3.{sys.version_info.minor}"
    assert cli("lock", "--profile", "h100", "--python", python, "flash-attn", "--out", "l").status == 0
    scratch = tmp_path / "scratch"
    scratch.mkdir()

    def has_compiled_both():
        finished = "".join(log.read_text() for log in scratch.glob("**/build/temp*/.ninja_log"))
        return "flash_api.o" in finished and "_sm80.o" in finished

    command = [sys.executable, "-m", "provisioner", "sync", "l", "--env", "env"]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(scratch)}, start_new_session=True) as sync:
        try:
            while not has_compiled_both():
                assert sync.poll() is None, "the build has ended"
                time.sleep(10)
        finally:
            if sync.poll() is None:
                os.killpg(sync.pid, signal.SIGINT)
