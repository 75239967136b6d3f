"""Source packages from PyPI, locked with no declaration and then built."""

import shutil
from pathlib import Path

import pytest

from provisioner.lockfile.files import read_lock
from provisioner.native.elf import read_seekable
from tests.support.environments import Venv
from tests.support.lock_folders import PYTHON
from tests.support.wheels import wheel

pytestmark = [pytest.mark.network, pytest.mark.live_catalog]

KERNEL = """
extern "C" __global__ void add_one(float *x) { x[threadIdx.x] += 1; }
void launch(float *x) { add_one<<<1, 1>>>(x); }
"""
BINDING = """
#include <Python.h>
#include <c10/core/Device.h>
static PyObject *device(PyObject *, PyObject *) { return PyUnicode_FromString(c10::Device("cuda:1").str().c_str()); }
static PyMethodDef methods[] = {{"device", device, METH_NOARGS, nullptr}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "tiny", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_tiny() { return PyModule_Create(&module); }
"""
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
extension = CUDAExtension("tiny", ["binding.cpp", "kernel.cu"])
setup(name="tiny", version="1.0", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""


@pytest.fixture
def synced(cli):
    def run(*requirements, profile="h100"):
        for command in (
            ("lock", "--profile", profile, "--python", PYTHON, "--out", "out", *requirements),
            ("sync", "out", "--env", "env"),
        ):
            outcome = cli(*command)
            assert outcome.status == 0, outcome.out + outcome.err
        return Venv("env")

    yield run
    shutil.rmtree("env", ignore_errors=True)


def test_the_tools_of_real_source_packages_are_found(cli):
    assert cli("lock", "--profile", "h100", "--out", "out", "psycopg2", "thrift==0.20.0").status == 0
    tools = {step.packages[0]: set(step.tools) for step in read_lock("out").steps if step.kind == "build"}
    assert tools == {"psycopg2": {"gcc", "Python.h", "pg_config"}, "thrift": {"gcc", "g++", "Python.h"}}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pg_config"), reason="needs PostgreSQL's headers")
def test_ordinary_source_packages_install(synced):
    env = synced("jieba", "thrift==0.20.0", "psycopg2")
    assert env.value("jieba, psycopg2, thrift.protocol.fastbinary", "len(jieba.lcut('a b'))") == "3"


@pytest.mark.slow
def test_deepspeed_and_a_cuda_extension_install_beside_the_locked_torch(synced):
    Path("tiny").mkdir()
    for name, text in {"kernel.cu": KERNEL, "binding.cpp": BINDING, "setup.py": SETUP}.items():
        Path("tiny", name).write_text(text)
    env = synced("deepspeed", "./tiny", profile="a100")
    assert env.value("torch, tiny", "tiny.device()") == "cuda:1"
    assert env.run("import deepspeed").returncode == 0
    assert not list(env.site.glob("nvidia/*/bin/nvcc"))
    (library,) = env.site.glob("tiny.*.so")
    with library.open("rb") as stream:
        containers = read_seekable(stream, library.name).gpu_code
    assert {code.target for container in containers for code in container.entries} == {"sm_80"}


def test_a_real_download_stub_gives_way_to_the_vendors_wheel(cli, vendor_index):
    real = wheel("tensorrt-cu13-libs", "11.4.0.106")
    mirror = f"nvidia={vendor_index.add(real).url}"
    outcome = cli("lock", "--profile", "h100", "--out", "out", "--mirror", mirror, "tensorrt-cu13-libs==11.4.0.106")
    assert outcome.status == 0, outcome.out + outcome.err
    assert read_lock("out").by_name["tensorrt-cu13-libs"].file.sha256 == real.sha256


@pytest.mark.slow
def test_local_projects_install_as_editable_with_real_backends(synced):
    files = {
        "old/setup.py": "from setuptools import setup\n"
        "setup(name='old', py_modules=['old'], install_requires='six'.split())",
        "old/old.py": "import six",
        "new/pyproject.toml": "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n"
        "[project]\nname = 'new'\ndynamic = ['version']\n[tool.hatch.version]\npath = 'new/__init__.py'",
        "new/new/__init__.py": "__version__ = '1.5'",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    env = synced("-e", "./old", "-e", "./new", "--allow-build", "old")
    assert read_lock("out").pins.keys() == {"new", "old", "six"}
    places = env.run("import sys; sys.path.pop(0); import old, new; print(old.__file__, new.__file__)")
    assert places.stdout.split() == [str(Path(name).absolute()) for name in ("old/old.py", "new/new/__init__.py")]
