"""The product from `lock` onwards, on the vendors' real wheels from PyPI."""

import platform
import subprocess
import time

import pytest

from provisioner.lockfile.files import read_lock
from tests.support.docker import BASE, BASE_PYTHON
from tests.support.lock_folders import PYTHON

pytestmark = [
    pytest.mark.live_catalog,
    pytest.mark.network,
    pytest.mark.xdist_group("docker"),
    pytest.mark.skipif(platform.machine() != "x86_64", reason="these stacks were locked for x86_64"),
]

TRANSFORMER_ENGINE = ("--profile", "b200", "--feature", "fused-grouped-mlp", "transformer-engine==2.15.0")
# Prints how many files the two CuTe DSL wheels write differently, and how many of those hold the cu13 bytes.
WHO_WON = """
import base64, hashlib, importlib.metadata as metadata
def record(name):
    return {str(file): file for file in metadata.files(f"nvidia-cutlass-dsl-libs-{name}") if file.hash}
def on_disk(file):
    return base64.urlsafe_b64encode(hashlib.sha256(file.read_binary()).digest()).decode().rstrip("=")
base, cu13 = record("base"), record("cu13")
contested = [file for path, file in cu13.items() if path in base and base[path].hash.value != file.hash.value]
print(len(contested), sum(on_disk(file) == file.hash.value for file in contested))
"""


@pytest.fixture
def lock(cli, tmp_path):
    def run(*arguments):
        result = cli("lock", *arguments, "--out", tmp_path / "lock")
        assert result.status == 0, result.err
        return tmp_path / "lock"

    return run


def cu13_won(output):
    contested, won = map(int, output.split())
    return won == contested > 90


@pytest.mark.docker
@pytest.mark.slow
def test_the_cu13_files_win_in_the_cute_dsl_image(cli, lock, engine):
    folder = lock("--profile", "b200", "--python", BASE_PYTHON, "nvidia-cutlass-dsl[cu13]==4.4.1")
    result = cli("build", folder, "--base-image", BASE, "--network", "host", "--tag", "cute:1")
    assert result.status == 0, result.err
    assert cu13_won(engine.run("cute:1", "python", "-c", WHO_WON))


@pytest.mark.slow
def test_the_aarch64_mindie_bundle_verifies(cli, lock, tmp_path):
    folder = lock("--profile", "atlas-800i-a2", "--arch", "aarch64", "mindie-sd==3.1.0")
    names = cli("bundle", folder, "--out", "out", "--json").json["files"]
    assert len(names) == len(read_lock(tmp_path / "out").packages)
    assert [name for name in names if not name.endswith(("aarch64.whl", "none-any.whl"))] == []


@pytest.mark.slow
def test_transformer_engine_installs(lock, env):
    result = env.install(lock("--python", PYTHON, *TRANSFORMER_ENGINE))
    assert result.returncode == 0, result.stderr
    subprocess.run([env.python, "-c", "import transformer_engine.pytorch"], check=True)
    assert cu13_won(subprocess.check_output([env.python, "-c", WHO_WON]))


@pytest.mark.slow
@pytest.mark.docker
def test_the_transformer_engine_image(cli, lock, engine, capfd):
    """Run it with `-s` to see the figures."""
    for more in ((), ("six",)):
        folder = lock("--python", BASE_PYTHON, *TRANSFORMER_ENGINE, *more)
        started = time.monotonic()
        result = cli("build", folder, "--base-image", BASE, "--network", "host", "--tag", "te:1", "--json")
        seconds = time.monotonic() - started
        assert result.status == 0, result.err[-5000:]
        assert ("Building transformer-engine-torch" in result.err) == (not more)
        with capfd.disabled():
            print(f"with {more}: {seconds:.0f} s, {result.json['images'][0]['size'] / 1e9:.2f} GB")
    code = "import six, transformer_engine.pytorch, os, shutil; "
    code += "print(os.getuid(), shutil.which('g++'), os.getenv('CUDA_HOME'))"
    switch = "NVTE_CUTEDSL_FUSED_GROUPED_MLP"  # With it, the import asks for a GPU.
    assert engine.run("te:1", "printenv", switch) == "1\n"
    assert engine.run("te:1", "env", "-u", switch, "python", "-c", code) == "10001 None None\n"
    assert cu13_won(engine.run("te:1", "python", "-c", WHO_WON))
