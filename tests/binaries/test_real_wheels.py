"""Real wheels from PyPI, read by range."""

import pytest

pytestmark = [pytest.mark.network, pytest.mark.live_catalog]


def test_the_cuda_and_the_torch_of_torchcodec_are_read_from_its_libraries(cli):
    found = cli("inspect", "torchcodec==0.9.1", "--json").json
    torch = next(need for need in found["wheel_needs"] if need["name"] == "torch")
    assert "2.9.1" in torch["versions"]
    assert "2.10.0" not in torch["versions"]

    outcome = cli("inspect", "torchcodec==1.0.0", "--profile", "h100", "--driver", "570", "--json")
    core = next(library for library in outcome.json["libraries"] if library["path"].endswith("core7.so"))
    assert {"libcudart.so.13", "libnvrtc.so.13"} <= set(core["needed"])
    assert {"sm_90", "compute_120"} <= set(core["gpu_targets"])
    assert outcome.json["verdict"] == "refused"


def test_a_package_that_no_catalog_names_is_judged_online(cli):
    check = ("check", "sgl-deep-ep==0.1.2.post1", "--json", "--profile")
    assert cli(*check, "a100").json["not_judged"] == ["sgl-deep-ep==0.1.2.post1"]
    assert [reason["rule"] for reason in cli(*check, "a100", "--online").json["reasons"]] == ["sgl-deep-ep-gpu-code"]
    assert cli(*check, "h100", "--online").json["verdict"] == "supported"
