"""What a lock chooses beside uv, what it says of that, and its refusals."""

from pathlib import Path

import pytest

import provisioner
from tests.support.stand_ins import ascend_from_pypi
from tests.support.wheels import sdist, wheel

ENGINES = pytest.mark.parametrize("engine", ["uv", "pip-tools"])


def torches(*versions):
    return [wheel("torch", version) for version in versions]


def fixes(answer):
    return [" and ".join(fix["changes"]) for fix in answer["fixes"]]


def causes(answer):
    return {entry["package"]: entry["cause"] for entry in answer["held_back"]}


@ENGINES
def test_a_named_package_gives_way_neither_to_torch_nor_to_its_companion(lock, index, engine):
    index.add(*torches("2.14.1", "2.13.0", "2.8.0"), wheel("torchaudio", "2.11.1", requires=["torch>=2.11"]))
    index.add(wheel("torchaudio", "2.8.0", requires=["torch==2.8.0"]))
    index.add(wheel("server", "2.0", requires=["torch==2.8.0", "torchaudio==2.8.0"]))
    index.add(wheel("server", "1.0", requires=["torch", "torchaudio"]))
    pins = lock("--engine", engine, "torch", "server").json["pins"]
    assert pins == {"server": "2.0", "torch": "2.8.0", "torchaudio": "2.8.0"}


def test_a_stack_far_down_the_order_costs_no_more_resolutions(lock, index, caplog):
    versions = ["2.16.0", "2.15.0", "2.14.1", "2.14.0", "2.13.0", "2.12.1", "2.12.0", "2.11.0", "2.10.0", "2.9.1"]
    versions += ["2.9.0", "2.8.0", "2.7.1", "2.7.0", "2.6.0"]
    index.add(*(wheel("torch", version, requires=["sympy>=2"]) for version in versions), *torches("2.5.1"))
    index.add(wheel("sympy", "1.0"), wheel("sympy", "2.0"))
    with caplog.at_level("DEBUG", "provisioner.resolve.engines"):
        assert lock("torch", "sympy<2").json["pins"] == {"sympy": "1.0", "torch": "2.5.1"}
    assert caplog.text.count("asking uv") <= 2


def test_a_rule_on_the_release_that_the_engine_chose_moves_the_stack(lock, index):
    Path("mine").mkdir()
    Path("mine/a.toml").write_text(
        "component.trainer = { package = 'trainer', open = true }\n"
        "rule = [{ id = 'old-api', when = { trainer = '2.0' }, require = { torch = '<2.14' }, message = 'It is gone', "
        "source = 'a test', known = 'reproduced' }]"
    )
    index.add(*torches("2.14.1", "2.13.0"), wheel("trainer", "2.0"), wheel("trainer", "1.0"))
    assert lock("--catalog", "mine", "trainer", "torch").json["pins"] == {"torch": "2.13.0", "trainer": "2.0"}


def test_a_package_that_only_a_rule_brings_makes_room_too(lock, index):
    Path("mine").mkdir()
    Path("mine/a.toml").write_text(
        "component.trainer = { package = 'trainer', open = true }\n"
        "rule = [{ id = 'undeclared', when = { trainer = '*' }, needs = { torch = '*' }, message = 'It imports torch', "
        "source = 'a test', known = 'reproduced' }]\n"
    )
    index.add(wheel("trainer", "1.0"), wheel("sympy", "1.0"), wheel("sympy", "2.0"))
    index.add(wheel("torch", "2.16.0", requires=["sympy>=2"]), *torches("2.15.0"))
    assert lock("trainer", "sympy<2", "--catalog", "mine").json["pins"]["torch"] == "2.15.0"


@pytest.mark.parametrize("asked", ["torchvision", "trainer"])
def test_the_order_of_preference_holds_however_torch_came_in(lock, index, vendor_index, asked):
    index.add(*ascend_from_pypi(), wheel("trainer", "1.0", requires=["torch>=2.4", "torchvision"]))
    index.add(wheel("torchvision", "0.29.0", requires=["torch==2.14.0"]))
    index.add(wheel("torchvision", "0.25.0", requires=["torch==2.10.0"]))
    pins = lock(asked, f"--mirror=pytorch-cpu={vendor_index.url}", profile="atlas-800i-a2").json["pins"]
    assert (pins["torch"], pins["torchvision"], pins["torch-npu"]) == ("2.10.0", "0.25.0", "2.10.0.post4")
    assert vendor_index.requests == []


@pytest.mark.long
def test_a_release_that_fits_no_stack_is_passed_over_with_its_reason(lock, index):
    index.add(*ascend_from_pypi())
    index.add(wheel("video", "2.0", requires=["mindiesd==3.0.0", "torch-npu==2.10.0.post4"]))
    index.add(wheel("video", "1.0", requires=["mindiesd==3.1.0", "torch-npu==2.10.0.post4"]))
    answer = lock("video", profile="atlas-800i-a2").json
    assert answer["pins"]["video"] == "1.0"
    assert "MindIE SD 3.0.0 takes TorchNPU" in next(
        w["message"] for w in answer["warnings"] if w["rule"] == "held-back"
    )
    refusal = lock("video==2.0", profile="atlas-800i-a2", out="pinned").json
    assert "mindie-sd-torchnpu" in [reason["rule"] for reason in refusal["reasons"]]
    assert fixes(refusal)[0] == "video==1.0"


def test_a_version_is_the_same_with_or_without_its_last_zero(lock, index):
    index.add(wheel("numpy", "1.26.0"))
    assert lock("numpy==1.26").json["pins"] == {"numpy": "1.26.0"}


@ENGINES
@pytest.mark.long
def test_a_clash_names_only_the_requirements_in_it_and_its_fixes_lock(lock, index, engine):
    index.add(wheel("frames", "2.2", requires=["arrays>=1.26", "dates"]), wheel("frames", "1.3", requires=["arrays"]))
    index.add(wheel("arrays", "1.19"), wheel("arrays", "1.26"), wheel("dates", "1.0"), wheel("dates", "2.0"))
    index.add(wheel("arrays", "1.10", tag="cp27-cp27m-manylinux1_x86_64"))
    answer = lock("--engine", engine, "dates==1.0", "frames==2.2", "arrays<1.20").json
    assert answer["conflict"] == ["frames==2.2", "arrays<1.20"]
    assert "no wheel" not in answer["reasons"][0]["message"]
    assert fixes(answer) == ["frames==1.3", "arrays==1.26"]
    assert answer["fixes"][0]["requirements"] == ["dates==1.0", "frames==1.3", "arrays<1.20"]


def test_one_fix_mends_two_clashes_that_have_nothing_in_common(lock, index):
    for name in ("a", "b"):
        index.add(wheel(name, "1.0", requires=[f"{name}-core==2.0"]))
        index.add(wheel(f"{name}-core", "1.0"), wheel(f"{name}-core", "2.0"))
    answer = lock("a", "a-core==1.0", "b", "b-core==1.0").json
    assert [sorted(fix["changes"]) for fix in answer["fixes"]] == [["a-core==2.0", "b-core==2.0"]]


def test_a_fix_keeps_the_pins_of_packages_that_the_catalog_does_not_know(lock, index):
    index.add(*torches("2.16.0", "2.10.0", "2.8.0"), wheel("addon", "1.0", requires=["torch==2.8.0"]))
    answer = lock("--driver", "570", "torch==2.16.0", "addon==1.0").json
    assert fixes(answer) == ["torch==2.8.0"]


def test_a_lack_of_wheels_is_no_conflict_and_another_python_is_offered(lock, index):
    index.add(wheel("native", "1.0", tag="cp310-cp310-manylinux_2_28_x86_64"))
    answer = lock("--python", "3.12", "native").json
    assert "has no wheel for Python 3.12" in answer["reasons"][0]["message"]
    assert fixes(answer) == ["--python 3.10"]


def test_a_named_package_that_falls_years_behind_is_reported_with_the_cause(lock, index):
    index.add(wheel("app", "9.0", requires=["lib>=2"]), wheel("lib", "2.0"), uploaded="2026-06-01")
    index.add(wheel("app", "1.0"), wheel("lib", "1.0"), uploaded="2021-06-01")
    (warning,) = lock("app", "lib<2").json["warnings"]
    assert warning["message"].endswith("(the newest is 9.0): app 9.0 requires lib>=2. You asked for lib<2")


def test_a_named_package_is_not_taken_back_years_to_keep_another_new(lock, index):
    index.add(wheel("client", "2.1"), wheel("client", "2.0"), uploaded="2026-06-01")
    index.add(wheel("files", "9.0", requires=["client<2.1"]), uploaded="2026-06-01")
    index.add(wheel("files", "0.4"), uploaded="2020-04-01")
    answer = lock("client", "files").json
    assert (answer["verdict"], answer["pins"]) == ("supported", {"client": "2.0", "files": "9.0"})
    assert [entry["requirement"] for entry in answer["inferred"]] == ["files>=9.0"]


def test_a_named_package_is_not_raised_to_a_pre_release(lock, index):
    index.add(wheel("lib", "1"), wheel("lib", "2"), wheel("app", "2.0", requires=["lib>=2"]))
    index.add(wheel("app", "1.0", requires=["lib"]), wheel("app", "1.1.dev0", requires=["lib"]))
    assert lock("lib==1", "app").json["pins"]["app"] == "1.0"


def test_a_named_package_that_falls_back_to_before_it_used_torch_is_unknown(lock, index):
    index.add(*torches("2.10.0"), wheel("server", "0.5", requires=["torch==2.16.0"]), wheel("server", "0.4"))
    assert [reason["rule"] for reason in lock("--driver", "570", "server").json["reasons"]] == ["far-behind"]


def test_a_named_package_that_a_pin_holds_years_back_is_supported_while_it_uses_torch(lock, index):
    index.add(*torches("2.10.0"), wheel("trainer", "0.19", requires=["torch", "models>=4"]), uploaded="2023-06-01")
    index.add(wheel("trainer", "2.0", requires=["torch", "models>=5"]), uploaded="2026-06-01")
    index.add(wheel("models", "4.51"), wheel("models", "5.0"))
    answer = lock("models==4.51", "trainer").json
    assert (answer["verdict"], answer["pins"]["trainer"]) == ("supported", "0.19")


def test_an_unknown_verdict_is_not_buried_under_dependencies_that_are_held_back(cli, index):
    index.add(wheel("reserved", "0.0.1"), wheel("app", "1.0", requires=["lib<2"]), wheel("lib", "1"), wheel("lib", "2"))
    command = ("lock", "--profile", "h100", "--index-url", index.url, "reserved", "app")
    brief, verbose = cli(*command), cli(*command, "--verbose")
    assert (brief.status, "held back" in brief.out, "held back" in verbose.out) == (4, False, True)


def test_a_placeholder_is_unknown_unless_it_is_pinned(lock, index):
    index.add(wheel("reserved", "0.0.1"))
    assert [reason["rule"] for reason in lock("reserved").json["reasons"]] == ["placeholder"]
    assert lock("reserved==0.0.1").status == 0


@pytest.fixture
def old_project(index):
    index.add(wheel("app", "1.0", requires=["lib", "torch"]), wheel("lib", "1.0"), uploaded="2024-08-01")
    index.add(*torches("2.4.0"), wheel("tool", "1.0"), uploaded="2024-07-24")
    index.add(*torches("2.16.0"), wheel("app", "2.0"), wheel("lib", "2.0"), wheel("tool", "2.0"), uploaded="2026-11-01")


def test_a_date_locks_the_time_of_old_pins(lock, old_project):
    answer = lock("app==1.0", "tool==1.0").json
    assert (answer["pins"]["lib"], answer["pins"]["torch"]) == ("2.0", "2.16.0")
    dated = lock("app==1.0", "tool==1.0", "--exclude-newer", "2024-08-31").json
    assert (dated["pins"]["lib"], dated["pins"]["torch"], dated["warnings"]) == ("1.0", "2.4.0", [])


def test_an_old_project_may_hold_its_unpinned_packages_in_its_own_time(lock, index, old_project):
    index.add(wheel("plugin", "1.0"), uploaded="2024-06-01")
    index.add(wheel("plugin", "2.0", requires=["app>=2"]), uploaded="2026-11-01")
    answer = lock("app==1.0", "tool==1.0", "plugin").json
    assert (answer["verdict"], answer["pins"]["plugin"]) == ("supported", "1.0")


def test_a_pin_that_is_newer_than_the_date_is_refused_for_that(lock, old_project):
    for requirement in ("torch==2.16.0", "lib"):
        outcome = lock(requirement, "--exclude-newer", "2024-07-30")
        assert outcome.status == 1
        assert "--exclude-newer" in outcome.json["reasons"][0]["message"]


def test_why_says_who_needs_a_package_and_what_holds_it_back(cli, lock, index):
    index.add(wheel("app", "1.0", requires=["middle"]), wheel("middle", "1.0", requires=["lib<2"]))
    index.add(wheel("lib", "1.0"), wheel("lib", "2.0"))
    assert causes(lock("app").json) == {"lib": "requirement"}
    index.requests.clear()
    assert cli("why", "out", "LIB").out.splitlines() == [
        "lib 1.0",
        "",
        "  because        required by middle",
        "  through        app -> middle -> lib",
        "  required by    middle (<2)",
        "  not 2.0        middle 1.0 requires lib<2",
    ]
    assert cli("why", "out", "app", "--json").json["held_back"] is None
    assert provisioner.why("out", "lib").chain == ("app", "middle", "lib")
    absent = cli("why", "out", "lob")
    assert (absent.status, "`lib`" in absent.err, index.requests) == (2, True, [])


def test_a_kept_pin_is_recorded_as_kept(lock, index):
    index.add(wheel("app", "1.0"), wheel("other", "1.0"))
    lock("app")
    index.add(wheel("app", "2.0"))
    answer = lock("app", "other").json
    assert (causes(answer), answer["warnings"]) == ({"app": "kept"}, [])


def test_looking_for_a_fix_downloads_no_source_package_from_before_the_first_wheel(lock, index):
    index.add(wheel("frame", "9.0", requires=["arrays>=2"]), wheel("arrays", "2.0"), wheel("arrays", "1.0"))
    for version in ("1.0", "2.0", "3.0"):
        index.add(sdist("frame", version), wheel("frame", version, tag="cp27-cp27m-manylinux1_x86_64"))
    assert fixes(lock("frame==9.0", "arrays<2").json) == ["arrays==2.0"]
    assert not [path for path in index.requests if path.endswith(".tar.gz")]


def test_a_fix_may_go_back_to_a_pure_package_from_before_its_first_wheel(lock, index):
    index.add(wheel("frame", "9.0", requires=["arrays>=2"]), sdist("frame", "8.0", requires=["arrays"]))
    index.add(wheel("arrays", "1.0"), wheel("arrays", "2.0"), wheel("app", "1.0", requires=["arrays<2"]))
    assert fixes(lock("frame==9.0", "app").json) == ["frame==8.0"]


@pytest.mark.live_catalog
def test_a_pin_that_fits_no_stack_is_refused_with_a_fix_beside_other_packages(lock, index, without_vendor_indexes):
    index.add(wheel("other", "1.0"), wheel("server", "2.0", requires=["torch==2.16.0"]), *torches("2.16.0"))
    answer = lock("--driver", "550", "server==2.0", "other").json
    assert (answer["verdict"], "--driver 580" in fixes(answer)) == ("refused", True)
