"""A package of the stack that the user compiled, or took prebuilt from elsewhere, is judged by its own binaries."""

from pathlib import Path

import pytest

from tests.support.wheels import wheel


@pytest.fixture
def own_torch(index, built, library):
    def make(*needs, code=()):
        artifact = built({"lib/libtorch_cuda.so": library(*needs, code=code)}, "torch", "2.10.0")
        return artifact.save(Path("own"))

    index.add(wheel("nvidia-cuda-runtime-cu12", "12.8.90"), wheel("nvidia-cuda-runtime", "13.0.96"))
    return make


@pytest.fixture(params=["lock", "links", "check", "solve"])
def judged(request, cli, index):
    def run(path, *target):
        if request.param in ("check", "solve"):
            return cli(request.param, path, *target, "--json").json
        wanted = [path] if request.param == "lock" else ["torch==2.10.0", "--find-links", path.parent]
        return cli("lock", *wanted, *target, "--index-url", index.url, "--json").json

    return run


def test_a_torch_that_was_compiled_for_this_chip_is_supported(judged, own_torch):
    assert judged(own_torch("libcudart.so.12", code=["sm_80"]), "--profile", "a100")["verdict"] == "supported"


def test_a_torch_that_was_compiled_for_another_chip_is_refused(judged, own_torch):
    answer = judged(own_torch("libcudart.so.12", code=["sm_90"]), "--profile", "a100")
    assert (answer["verdict"], answer["reasons"][0]["rule"]) == ("refused", "torch-gpu-code")


@pytest.mark.parametrize("needs", [["libcudart.so.13"], []])
def test_a_torch_is_not_taken_for_pypis_build_of_its_version(judged, own_torch, needs):
    answer = judged(own_torch(*needs), "--profile", "a100")
    assert (answer["verdict"], answer["reasons"][0]["rule"]) == ("unknown", "torch-runtime")


@pytest.mark.live_catalog
@pytest.mark.long
def test_a_prebuilt_wheel_of_a_source_package_chooses_its_torch(cli, index, built, library, monkeypatch):
    monkeypatch.delenv("PROVISIONER_CATALOG")
    index.add(wheel("torch", "2.10.0"), wheel("torch", "2.11.0"), wheel("nvidia-cuda-runtime-cu12", "12.8.90"))
    data = library("libtorch_cuda.so", "libcudart.so.12", code=["sm_90"])
    path = built({"_C.abi3.so": data}, "flash-attn", "2.8.3+cu12torch2.10", requires=["torch"]).save(Path("own"))

    def lock(profile):
        return cli("lock", path, "--profile", profile, "--index-url", index.url, "--json").json

    assert lock("h100")["pins"]["torch"] == "2.10.0"
    assert cli("check", "-r", "locks/h100").status == 0
    assert cli("check", path, "torch==2.10.0", "--profile", "h100").status == 0
    assert lock("a100")["reasons"][0]["rule"] == "flash-attn-gpu-code"
