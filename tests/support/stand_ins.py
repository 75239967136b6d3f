"""Tiny wheels with the names, versions and requirements of the real ones, for indexes that tests cannot reach."""

from tests.support.wheels import wheel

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
