"""Tiny wheels with the names, versions and requirements of the real ones, for indexes that tests cannot reach."""

import io
import tarfile

from tests.support.wheels import Artifact, wheel

CANN_NEEDS = "absl-py attrs cffi cython decorator numpy pathlib2 protobuf psutil pyyaml requests scipy sympy"
MATE_SET = {
    "torch": "2.11.0.post2+musa5.2.0",
    "torch-musa": "2.11.0.post2+musa5.2.0",
    "torchvision": "0.26.0.post2+musa5.2.0",
    "torchaudio": "2.11.0.post2+musa5.2.0",
    "tilelang-musa": "0.1.12+musa.2",
    "apache-tvm-ffi": "0.1.11.post1+musa.1",
    "torch-c-dlpack-ext": "0.1.5",
    "triton": "3.2.0",
    "mate": "0.2.7",
    "mate-mubin": "0.2.7",
    "flashinfer-python": "0.2.7+musa",
    "sageattention": "0.2.7+musa",
}
# By profile: the index of its torch, and what comes from there.
VENDOR_BUILDS = {
    "mi300x": ("pytorch-rocm7-2", {"torch": "2.13.0+rocm7.2", "torchvision": "0.28.0+rocm7.2", "triton-rocm": "3.7.1"}),
    "max-1550": ("pytorch-xpu", {"torch": "2.13.0+xpu", "torchvision": "0.28.0+xpu", "triton-xpu": "3.7.2"}),
}
ROCM_TARGETS = (
    "908 90a 942 950 1010 1011 1012 1030 1031 1032 1033 1034 1035 1036 1100 1101 1102 1103 1150 1151 1152 1153 "
    "1200 1201 1250"
)
ROCM_PACKAGES = ["rocm-sdk-core", "rocm-sdk-libraries", *(f"rocm-sdk-device-gfx{n}" for n in ROCM_TARGETS.split())]


def marked(name, version, maker, **more):
    """A wheel that says who made it."""
    return wheel(name, version, files={f"{name.replace('-', '_')}/__init__.py": f"MAKER = {maker!r}\n"}, **more)


def ascend_from_pypi():
    plain = [wheel(name, "1.0") for name in f"{CANN_NEEDS} einops pyzmq safetensors setuptools".split()]
    return [
        *plain,
        wheel("torch", "2.16.0", requires=["nvidia-cudnn-cu13==9.28.1.4"]),
        wheel("nvidia-cudnn-cu13", "9.28.1.4"),
        *(wheel("torch", v, tag="py3-none-manylinux_2_28_aarch64") for v in ("2.9.0", "2.10.0")),
        wheel("torch", "2.10.0", tag="py3-none-manylinux_2_28_x86_64"),
        wheel("torch-npu", "2.9.0", requires=["torch==2.9.0"], tag="py3-none-manylinux_2_28_aarch64"),
        wheel("torch-npu", "2.10.0.post4", requires=["torch==2.10.0"], tag="py3-none-manylinux_2_28_aarch64"),
        wheel("torch-npu", "2.10.0.post4", requires=["torch==2.10.0+cpu"], tag="py3-none-manylinux_2_28_x86_64"),
        *(wheel("mindiesd", version, requires=["torch", "torch_npu"]) for version in ("3.0.0", "3.1.0")),
    ]


def musa_from_vendor():
    requires = {"mate": ["torch>=2.7.0", "apache-tvm-ffi", "click"], "sageattention": ["mate==0.2.7"]}
    vendors = [marked(name, version, "vendor", requires=requires.get(name, ())) for name, version in MATE_SET.items()]
    return [*vendors, marked("click", "99.0", "vendor's stale copy")]


def musa_from_pypi():
    """What a MUSA lock needs from PyPI, and the strangers that PyPI has under the vendor's names."""
    strangers = {"mate": "0.2.7", "flashinfer-python": "0.2.7", "triton": "3.2.0", "sageattention": "1.0.6"}
    strangers |= {"torch": "2.16.0", "apache-tvm-ffi": "0.1.16", "torch-c-dlpack-ext": "0.1.5"}
    return [
        *(marked(name, version, "stranger") for name, version in strangers.items()),
        marked("click", "8.1", "pypi"),
        wheel("numpy", "1.26.4"),
        wheel("numpy", "2.3.0"),
        wheel("mkl", "2024.0.0"),
    ]


def torch_from_vendor(pins, index, vendor_index):
    """Fill both indexes. PyPI gets a stranger with the same public version as each of the vendor's packages."""
    needs = [f"{name}=={version}" for name, version in pins.items() if not name.startswith("torch")]
    for name, version in pins.items():
        vendor_index.add(marked(name, version, "vendor", requires=needs if name == "torch" else ()))
        index.add(marked(name, version.partition("+")[0], "stranger"))
    index.add(wheel("filelock", "3.0"))
    vendor_index.add(marked("filelock", "99.0", "vendor's stale copy"))


def rocm_as_packages(index, vendor_index):
    """ROCm's meta package is a source package whose needs are known only by running its setup.py."""
    files = {
        "PKG-INFO": b"Metadata-Version: 2.4\nName: rocm\nVersion: 7.14.0\nDynamic: requires-dist\n",
        "setup.py": b"from setuptools import setup\nsetup(name='rocm', install_requires=ask_the_machine())\n",
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, body in files.items():
            member = tarfile.TarInfo(f"rocm-7.14.0/{path}")
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body))
    vendor_index.add(Artifact("rocm", "rocm-7.14.0.tar.gz", buffer.getvalue()))
    vendor_index.add(wheel("torch", "2.14.0+rocm7.14", requires=["rocm[device-all,libraries]==7.14.*"]))
    vendor_index.add(*(marked(name, "7.14.0", "vendor") for name in ROCM_PACKAGES))
    index.add(*(marked(name, "7.14.1", "stranger") for name in ("rocm", *ROCM_PACKAGES)))
