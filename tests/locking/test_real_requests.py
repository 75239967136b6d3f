"""Requests that people made, against PyPI and the shipped catalog. The vendors' indexes are empty stand-ins."""

import shlex

import pytest
from packaging.requirements import Requirement

pytestmark = [
    pytest.mark.network,
    pytest.mark.live_catalog,
    pytest.mark.usefixtures("without_vendor_indexes", "shared_cache"),
]


def slow(*row):
    return pytest.param(*row, marks=pytest.mark.slow, id=row[0])


def lock(cli, request):
    return cli("lock", "--out", "out", "--json", "--profile", *shlex.split(request)).json


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ("h100 --driver 570 torch torchcodec", "torch==2.10.0 torchcodec==0.10.0"),
        ("h100 bitsandbytes==0.45.5", "cuda>=12,<13"),
        ("h100 numpy==1.26", "numpy==1.26.0"),
        slow("h100 --driver 535 onnxruntime-gpu", "onnxruntime-gpu==1.26.0"),
        slow("h100 cupy-cuda12x torch", "cuda>=12,<13 torch==2.10.0"),
        slow("a100 --driver 535 vllm", "vllm==0.19.1 torch==2.10.0"),
        slow("h100 bitsandbytes==0.43.3", "cuda>=12,<12.6"),
        slow("v100 jax[cuda12]", "nvidia-cudnn-cu12<9.11"),
        slow("h100 torchaudio==2.11.0", "cuda==13.0"),
        slow("atlas-800i-a2 mindspore", "cann<9.2"),
        slow("h100 --python 3.11 torch==2.2.2 numpy", "numpy<2"),
        slow("h100 sglang", "sglang>=0.5.23"),
        slow("atlas-800i-a2 llamafactory torch-npu", "llamafactory>=0.9.5"),
        slow("atlas-800i-a2 llamafactory", "torch==2.10.0 cann==9.1.0"),
        slow("atlas-800i-a2 torchvision", "torch==2.10.0 cann==9.1.0"),
        # uv takes datasets back three years here, to keep fsspec new.
        slow("h100 accelerate datasets 'numpy<2' 'vllm>=0.10'", "datasets>=4"),
        slow("h100 gpytorch", "gpytorch>=1"),
        slow("h100 jieba thrift psycopg2 deepspeed", "thrift>=0.25"),
        slow("h100 fastapi --override 'fastapi[standard]>=0.133'", "uvicorn>0"),
    ],
)
@pytest.mark.long
def test_what_is_locked(cli, request_, expected):
    answer = lock(cli, request_)
    assert answer["verdict"] == "supported", answer["reasons"]
    versions = answer["stack"] | answer["pins"]
    assert [str(r) for r in map(Requirement, expected.split()) if versions[r.name] not in r.specifier] == []


@pytest.mark.parametrize(
    ("request_", "cause", "fix"),
    [
        ("a100 --driver 550 vllm==0.20.0", "libcudart.so.13", "vllm==0.19.1"),
        ("rtx-5090 vllm==0.8.5", "CUDA 12.8", "vllm=="),
        ("h100 --driver 535 cupy-cuda13x", "CUDA 13", "cupy-cuda12x"),
        ("v100 jax[cuda13]", "CUDA 13", "jax[cuda12]"),
        ("h100 torch==2.6.0 torchvision==0.20.1", "torch 2.5.1", "torchvision==0.21.0"),
        slow("h100 --driver 535 cudf-cu13", "CUDA 13", "cudf-cu12"),
        slow("h100 --python 3.12 pandas==2.2.2 'numpy<1.20'", "numpy>=1.26.0", "numpy=="),
    ],
)
def test_what_is_refused(cli, request_, cause, fix):
    answer = lock(cli, request_)
    assert answer["verdict"] == "refused"
    assert cause in answer["reasons"][0]["message"]
    assert answer["fixes"][0]["changes"][0].startswith(fix)
