"""Publicly reported version faults, rebuilt from real wheels. Each takes several gigabytes."""

import ctypes.util
import stat
import zlib
from dataclasses import dataclass

import pytest

from tests.support.environments import diagnosis
from tests.support.real_wheels import make_venv

pytestmark = [
    pytest.mark.slow,
    pytest.mark.network,
    pytest.mark.live_catalog,
    pytest.mark.usefixtures("without_vendor_indexes"),
]

# Whatever the system has of CUDA must play no part. The driver's own library is no part of a wheel.
NO_SYSTEM_CUDA = """
import re, sys
pattern = r"/\\S*/lib(?:cudart|cublas|cudnn|cufft|curand|nvrtc)\\S*"
outside = [path for path in re.findall(pattern, open("/proc/self/maps").read()) if not path.startswith(sys.prefix)]
assert not outside, outside
"""
DECODES = "import torch; from torchcodec.decoders import VideoDecoder"
# With no device no session can start. But the provider loads only if torch has loaded all that it needs of CUDA.
PROVIDER_LOADS = """
import torch, onnxruntime, pathlib, subprocess, re
provider = next(pathlib.Path(onnxruntime.__file__).parent.glob("capi/*providers_cuda.so"))
needed = re.findall(r"NEEDED\\s+(libcu\\S+)", subprocess.check_output(["objdump", "-p", provider], text=True))
loaded = open("/proc/self/maps").read()
assert needed and all(name in loaded for name in needed), needed
assert "CUDAExecutionProvider" in onnxruntime.get_available_providers()
"""


@dataclass
class Fault:
    installed: str
    works: str
    cause: str  # words of the doctor's finding
    moves: set[str]  # what must move
    holds_torch: bool = True


FAULTS = {
    "torchcodec-too-new": Fault("torch==2.10.0 numpy torchcodec==1.0.0", DECODES, "torchcodec 0.10", {"torchcodec"}),
    "torchcodec-too-old": Fault("torch==2.10.0 numpy torchcodec==0.9.1", DECODES, "torchcodec 0.10", {"torchcodec"}),
    "onnxruntime-for-cuda-11": Fault(
        "torch==2.2.2 numpy<2 onnxruntime-gpu==1.18.0",
        PROVIDER_LOADS,
        "libcublasLt.so.11",
        {"onnxruntime-gpu", "torch", "nvidia-cudnn-cu12"},
        holds_torch=False,
    ),
    "bitsandbytes-and-triton": Fault(
        "torch==2.6.0 triton==3.2.0 setuptools bitsandbytes==0.45.0",
        "import bitsandbytes",
        "triton.ops",
        {"bitsandbytes"},
    ),
    "numpy-2": Fault("torch==2.2.2 numpy==2.0.2", "import torch; torch.ones(1).numpy()", "numpy 1", {"numpy"}),
}


def contents(env):
    found = {}
    for path in env.folder.rglob("*"):
        mode = path.lstat().st_mode
        found[path] = (mode, zlib.crc32(path.read_bytes()) if stat.S_ISREG(mode) else None)
    return found


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_one_repair_cures_it_and_undo_gives_back_the_bytes(cli, scratch, monkeypatch, fault):
    if fault.works == DECODES and not ctypes.util.find_library("avcodec"):
        pytest.skip("torchcodec needs FFmpeg's libraries")
    for name in ("LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(scratch / "bytecode"))
    env = make_venv(scratch / "env", "3.11").add(*fault.installed.split())
    assert env.run(fault.works + NO_SYSTEM_CUDA).returncode != 0, "the recipe did not break it"
    errors = [found for found in diagnosis(cli, env).values() if found["severity"] == "error"]
    assert any(fault.cause in str(found) and "--change-versions" in found["fix"] for found in errors), errors
    before = contents(env)

    outcome = cli("repair", "--env", env, "--change-versions", "--yes", "--json")
    assert outcome.status == 0, outcome.out + outcome.err
    moved = {action["package"] for action in outcome.json["actions"]}
    assert moved == fault.moves if fault.holds_torch else moved >= fault.moves
    done = env.run(fault.works + NO_SYSTEM_CUDA)
    assert done.returncode == 0, done.stderr
    assert [found for found in diagnosis(cli, env).values() if found["severity"] == "error"] == []

    assert cli("repair", "--env", env, "--undo").status == 0
    assert contents(env) == before
