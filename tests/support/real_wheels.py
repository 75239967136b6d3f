"""Installs that break, made from the real wheels on PyPI."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import pytest
import uv
from platformdirs import user_cache_path

from provisioner._base.errors import InputError
from provisioner.index.settings import discover_connection
from provisioner.syncing.creation import find_python
from tests.support.environments import BASE, CU13, Venv, standalone_python

DSL = "nvidia-cutlass-dsl[cu13]==4.4.1"
DSL_WORKS = "import cutlass, cutlass.cute.experimental; assert cutlass.CUDA_VERSION.major == 13"
NCCL_WORKS = (
    "import ctypes, site; version = ctypes.c_int(); path = site.getsitepackages()[0] + '/nvidia/nccl/lib/libnccl.so.2';"
    "ctypes.CDLL(path).ncclGetVersion(ctypes.byref(version)); assert version.value == 22809"
)
ORT, ORT_CPU = "onnxruntime-gpu==1.18.0", "onnxruntime==1.18.0"
ORT_WORKS = "import onnxruntime; assert 'CUDAExecutionProvider' in onnxruntime.get_available_providers()"
CORE = "transformer-engine[core_cu13]==2.15.0"
CORE_IS_WHOLE = (
    "from importlib.metadata import version; assert version('transformer-engine') == version('transformer-engine-cu13')"
)
LISTED_ONCE = "import importlib.metadata as m; (d,) = m.distributions(name='torchvision'); assert d.version == '0.28.0'"


class RealVenv(Venv):
    """It has pip, so that pip's own tools can be tried on it. `pins` is what it is meant to hold."""

    def add(self, *arguments):
        cache = user_cache_path("provisioner-tests") / "uv"
        options = [
            "--quiet",
            "--python",
            self.python,
            "--cache-dir",
            cache,
            "--index-url",
            discover_connection().index_url,
        ]
        subprocess.run([uv.find_uv_bin(), "pip", "install", *options, *arguments], check=True)
        return self

    def over(self, *requirements):
        return self.add("--no-deps", "--reinstall", *requirements)

    def intend(self, *requirements):
        self.add("pip", *requirements)
        self.pins = [name.replace("-", "==") for name in self.packages() if not name.startswith("pip-")]
        return self


def make_venv(folder, python=None, standalone=False):
    try:
        base = find_python(python) if python else sys.executable
    except InputError:
        pytest.skip(f"these wheels need Python {python}")
    return RealVenv(standalone_python(folder, base).folder if standalone else folder, base)


def cpu_torch():
    return os.environ.get("PROVISIONER_TEST_CPU_TORCH") or pytest.skip(
        "set PROVISIONER_TEST_CPU_TORCH to the wheel of torch 2.13.0+cpu for Python 3.11"
    )


@dataclass
class Breakage:
    name: str
    make: Callable
    works: str  # Python that fails while the fault is there
    code: str
    told: str | None = None  # part of the instructions; None if repair mends it
    options: tuple = ()
    doctor_options: tuple = ()
    python: str | None = None
    small: bool = False
    standalone: bool = False
    pip_check_fails: bool = False
    pip_sync_cures: bool = False


def healthy_dsl(env):
    return env.intend(DSL).over(f"{CU13}==4.4.1")


def upgraded_dsl(env):
    env.add("nvidia-cutlass-dsl==4.3.5").pip("install", "--no-compile", DSL)
    env.intend()


def synced_without_the_extra(env):
    healthy_dsl(env).pip("uninstall", "--yes", CU13)
    env.intend()


def nccl(env):
    return env.intend("nvidia-nccl-cu13==2.28.9").over("nvidia-nccl-cu12==2.19.3")


def onnxruntime(env):
    return env.intend(ORT, "numpy<2").over(ORT_CPU)


def meta_only(env):
    env.intend("transformer-engine==2.15.0").pins.append("transformer-engine-cu13==2.15.0")


def old_cublas(env):
    libraries = (
        "cublas==13.1.0.3",
        "cudnn-cu13==9.19.0.56",
        "cuda-nvrtc==13.0.88",
        "curand==10.4.0.35",
        "cuda-runtime==13.0.96",
    )
    env.intend(CORE, *(f"nvidia-{library}" for library in libraries))


def beside_cpu_torch(requirement, *others):
    return lambda env: env.add(cpu_torch(), "numpy", *others).over(requirement).intend()


def cpu_torch_for_a_gpu(env):
    env.intend(cpu_torch())
    env.pins = [pin.removesuffix("+cpu") for pin in env.pins]


def system_cudnn(env):
    env.intend("nvidia-cudnn-frontend==1.23.0", "nvidia-cudnn-cu13==9.19.0.56")
    env.add("--no-deps", "--target", env.folder.parent / "system", "nvidia-cudnn-cu13==9.12.0.46")
    return {"LD_LIBRARY_PATH": str(env.folder.parent / "system/nvidia/cudnn/lib")}


def killed_pip(env):
    env.intend(ORT, "numpy<2")
    command = [env.python, "-m", "pip", "install", "--quiet", "--force-reinstall", "--no-deps", ORT]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(env.folder.parent)}) as pip:
        library = "capi/libonnxruntime_providers_cuda.so"
        while not all((env.site / name / library).exists() for name in ("~nnxruntime", "onnxruntime")):
            assert pip.poll() is None
            time.sleep(0.002)
        pip.kill()


def installed_twice(env):
    env.add("--no-deps", "torchvision==0.26.0", "pip")
    env.pip("install", "--no-deps", "--no-compile", "--ignore-installed", "torchvision==0.28.0")
    env.pins = ["torchvision==0.28.0"]


def user_site(env):
    env.intend(ORT, "numpy<2")
    base = env.folder.parent / "user"
    env.add("--no-deps", "--target", base / env.site.relative_to(env.folder), ORT_CPU)
    return {"PYTHONUSERBASE": str(base)}


BREAKAGES = [
    Breakage(
        "dsl-wrong-twin", lambda env: healthy_dsl(env).over(f"{BASE}==4.4.1"), DSL_WORKS, "wrong-twin", small=True
    ),
    Breakage("dsl-upgraded", upgraded_dsl, DSL_WORKS, "missing-files"),
    Breakage("dsl-cu13-removed", synced_without_the_extra, "import cutlass.cute", "missing-files"),
    Breakage(
        "dsl-base-removed",
        lambda env: healthy_dsl(env).pip("uninstall", "--yes", BASE),
        DSL_WORKS,
        "missing-files",
        pip_check_fails=True,
    ),
    Breakage(
        "cutlass-shadowed",
        lambda env: healthy_dsl(env).add("cutlass==0.9.0"),
        DSL_WORKS,
        "import-shadowed",
        small=True,
        pip_sync_cures=True,
    ),
    Breakage(
        "old-cutlass-shadows",
        lambda env: healthy_dsl(env).add("nvidia-cutlass==3.8.0.0"),
        DSL_WORKS,
        "import-shadowed",
        pip_sync_cures=True,
    ),
    Breakage("nccl-cu12-over-cu13", nccl, NCCL_WORKS, "file-conflict", options=("--keep", "nvidia-nccl-cu13")),
    Breakage(
        "nccl-gutted", lambda env: nccl(env).pip("uninstall", "--yes", "nvidia-nccl-cu12"), NCCL_WORKS, "missing-files"
    ),
    Breakage(
        "triton-over-ascend",
        lambda env: env.intend("triton-ascend==3.2.0", "setuptools", "pybind11", "numpy").over("triton==3.5.0"),
        "from triton._C.libtriton import ascend",
        "wrong-twin",
        python="3.11",
    ),
    Breakage("onnxruntime-over-gpu", onnxruntime, ORT_WORKS, "wrong-twin", python="3.11"),
    Breakage(
        "onnxruntime-gutted",
        lambda env: onnxruntime(env).pip("uninstall", "--yes", "onnxruntime"),
        ORT_WORKS,
        "missing-files",
        python="3.11",
    ),
    Breakage(
        "engine-skew",
        lambda env: env.intend(CORE).pip("install", "transformer-engine==2.14.0"),
        CORE_IS_WHOLE,
        "stack-refused",
        told="transformer-engine==2.15.0",
        pip_check_fails=True,
        pip_sync_cures=True,
    ),
    Breakage(
        "engine-meta-only",
        meta_only,
        CORE_IS_WHOLE,
        "missing-part",
        told="transformer-engine==2.15.0",
        pip_sync_cures=True,
        small=True,
    ),
    Breakage(
        "engine-old-cublas",
        old_cublas,
        "import transformer_engine",
        "missing-symbols",
        told="nvidia-cublas",
        pip_check_fails=True,
    ),
    Breakage(
        "cuda-torchvision-on-cpu-torch",
        beside_cpu_torch("torchvision==0.28.0", "pillow"),
        "import torchvision",
        "build-mismatch",
        told="cpu build of torchvision",
        python="3.11",
    ),
    Breakage(
        "cpu-torch-meets-the-pin",
        cpu_torch_for_a_gpu,
        "import torch; assert torch.version.cuda",
        "stack-refused",
        told="provisioner lock",
        doctor_options=("--profile", "h100"),
        python="3.11",
    ),
    Breakage(
        "extension-for-another-torch",
        beside_cpu_torch("torchtext==0.18.0", "tqdm", "requests"),
        "import torchtext",
        "missing-symbols",
        told="Reinstalling cannot help",
        python="3.11",
    ),
    Breakage(
        "torch-npu-for-another-torch",
        beside_cpu_torch("torch-npu==2.10.0", "pyyaml"),
        "import torch",
        "missing-symbols",
        told="provisioner lock",
        python="3.11",
        pip_check_fails=True,
    ),
    Breakage(
        "system-cudnn",
        system_cudnn,
        "import cudnn; assert cudnn.backend_version() == 91900",
        "library-shadowed",
        told="out of LD_LIBRARY_PATH",
    ),
    Breakage("pip-killed", killed_pip, ORT_WORKS, "interrupted-install", python="3.11"),
    Breakage(
        "installed-twice",
        installed_twice,
        LISTED_ONCE,
        "duplicate-metadata",
        small=True,
        pip_check_fails=True,
        pip_sync_cures=True,
    ),
    Breakage(
        "user-site",
        user_site,
        ORT_WORKS,
        "import-shadowed",
        told="PYTHONNOUSERSITE=1",
        options=("--system",),
        python="3.11",
        standalone=True,
        pip_sync_cures=True,
    ),
]


def broken(breakage, folder, monkeypatch):
    env = make_venv(folder / "env", breakage.python, breakage.standalone)
    variables = breakage.make(env)
    for name, value in variables.items() if isinstance(variables, dict) else ():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    assert env.run(breakage.works).returncode != 0, "the recipe did not break it"
    return env


@pytest.fixture
def scratch(tmp_path):
    """These environments are too large to keep."""
    yield tmp_path
    for folder in (tmp_path, os.environ["PROVISIONER_CACHE_DIR"]):
        shutil.rmtree(folder, ignore_errors=True)
