"""A lock imports: each mechanism on generated wheels."""

import random
from pathlib import Path

import pytest

from tests.support.wheels import sdist, wheel

ENGINES = pytest.mark.parametrize("engine", ["uv", pytest.param("pip-tools", marks=pytest.mark.long)])
COMPILED = "cp312-cp312-manylinux_2_28_x86_64"


def package(name, version, source="", *requires, files=None, **options):
    module = name.replace("-", "_")
    return wheel(name, version, requires=requires, files={f"{module}/__init__.py": source, **(files or {})}, **options)


def having(name, versions, defined, **options):
    """Releases of which those in `defined` have the name `old`."""
    return [package(name, f"{v}.0", "old = 1" if v in defined else "", **options) for v in versions]


def with_modules(name, version, broken, source, *requires):
    """A package of 40 modules, of which some have this source."""
    files = {f"{name}/part{number}.py": source if number < broken else "" for number in range(40)}
    return package(name, version, "", *requires, files=files)


def messages(answer, kind="warnings"):
    return [reason["message"] for reason in answer[kind]]


def fixes(answer):
    return [" ".join(fix["changes"]) for fix in answer["fixes"]]


def test_the_provider_goes_back_to_its_last_release_with_the_name(lock, index):
    index.add(package("app", "1.0"), package("app", "2.0", "\nfrom lib import old", "lib"))
    index.add(*having("lib", range(1, 41), range(3, 12)))
    answer = lock("app").json
    assert (answer["verdict"], answer["pins"]) == ("supported", {"app": "2.0", "lib": "11.0"})
    evidence = "app 2.0 imports `lib.old` (app/__init__.py:2), which lib 12.0 removed"
    assert [(entry["requirement"], entry["evidence"]) for entry in answer["inferred"]] == [("lib<12.0", evidence)]
    assert messages(answer) == [f"lib is held back at 11.0 (the newest is 40.0): {evidence}"]
    assert len({path for path in index.requests if "/lib-" in path}) < 15


def test_what_an_old_release_needs_is_not_why_it_is_old(cli, lock, index):
    index.add(package("app", "1.0", "import data", "data", "hub<2"), *having("hub", [1, 2], []))
    index.add(
        package("data", "1.0", "from arrow import old", "arrow"), package("data", "2.0", "", "arrow>=2", "hub>=2")
    )
    index.add(*having("arrow", [1, 2], [1]))
    assert lock("--out", "out", "app").json["pins"] == {"app": "1.0", "arrow": "1.0", "data": "1.0", "hub": "1.0"}
    assert "data 2.0 requires hub>=2. app 1.0 requires hub<2" in " ".join(cli("why", "out", "data").out.split())


@pytest.mark.live_catalog
@ENGINES
def test_a_chain_of_misses_ends_in_one_lock(lock, index, engine):
    index.add(package("app", "1.0", "from lib import old", "lib"), package("lib", "2.0"))
    index.add(package("lib", "1.0", "import base, pkg_resources\nold = base.old", "base"), *having("base", [1, 2], [1]))
    index.add(wheel("setuptools", "81.0", files={"pkg_resources/__init__.py": ""}), wheel("setuptools", "82.0"))
    answer = lock("--engine", engine, "app").json
    assert answer["pins"] == {"app": "1.0", "base": "1.0", "lib": "1.0", "setuptools": "81.0"}


def test_a_consumer_that_needs_something_newer_goes_back_by_halves(lock, index):
    index.add(*(package("app", f"{v}.0", "from lib import old" * (v > 9), "lib") for v in range(1, 61)))
    index.add(*having("lib", [1, 2], [2]))
    answer = lock("app", "lib==1.0").json
    assert answer["pins"] == {"app": "9.0", "lib": "1.0"}
    assert "which lib has only from 2.0" in messages(answer)[0]


def test_pins_that_forbid_the_fix_are_refused_with_the_file_and_line(lock, index):
    index.add(package("app", "1.0", "import lib\n\nx = lib.old", "lib"), *having("lib", [1, 2], [1]))
    answer = lock("app==1.0", "lib==2.0").json
    assert messages(answer, "reasons") == ["app 1.0 imports `lib.old` (app/__init__.py:3), which lib 2.0 removed"]
    assert (answer["verdict"], fixes(answer)) == ("refused", ["lib==1.0"])
    waived = lock("app==1.0", "lib==2.0", "--waive", "app-imports").json
    assert (waived["verdict"], len(waived["warnings"])) == ("supported", 1)


def test_a_name_that_no_release_is_seen_to_have_moves_nothing(lock, index):
    index.add(package("app", "1.0", "from lib import old", "lib"), *having("lib", [1, 2], []))
    answer = lock("app").json
    assert (answer["verdict"], answer["pins"]["lib"]) == ("supported", "2.0")
    assert messages(answer)[0].endswith("which lib 2.0 lacks. So `app` may not import")


@pytest.mark.parametrize("asked", [("app",), ("torch", "--import", "torch:old")])
def test_a_provider_in_the_stack_moves_too(lock, index, asked):
    index.add(package("app", "1.0", "from torch import old", "torch"))
    for version, source in (("2.16.0", ""), ("2.15.0", "old = 1")):
        index.add(package("torch", version, source, tag=COMPILED))
    assert lock(*asked).json["pins"]["torch"] == "2.15.0"


def test_a_stray_module_moves_a_dependency_and_no_named_package(lock, index):
    index.add(with_modules("app", "1.0", 1, "from lib import old", "lib"), *having("lib", [1, 2], [1]))
    assert lock("app").json["pins"]["lib"] == "1.0"
    answer = lock("app", "lib", out="other").json
    assert answer["pins"]["lib"] == "2.0"
    assert messages(answer)[0].endswith("which lib 2.0 removed. So `app.part0` will not import")


def test_a_stray_module_that_never_imported_moves_nothing(lock, index):
    index.add(with_modules("app", "1.0", 1, "from lib import old", "lib"), uploaded="2026-01-01")
    index.add(*having("lib", [1], [1]), uploaded="2020-01-01").add(*having("lib", [2], []), uploaded="2022-01-01")
    answer = lock("app").json
    assert (answer["pins"]["lib"], answer["warnings"]) == ("2.0", [])


def test_a_miss_that_breaks_many_modules_moves_a_named_package_and_never_refuses(lock, index):
    index.add(with_modules("app", "1.0", 10, "from lib import old", "lib"), *having("lib", [1, 2], [1]))
    assert lock("app", "lib").json["pins"]["lib"] == "1.0"
    answer = lock("app", "lib==2.0", out="other").json
    assert (answer["verdict"], answer["pins"]["app"]) == ("supported", "1.0")
    assert messages(answer)[0].endswith("app/part1.py, app/part2.py, app/part3.py and 6 more")


def test_a_console_script_is_linked(lock, index):
    script = {
        "app/_cli.py": "from lib import old",
        "app-1.0.dist-info/entry_points.txt": "[console_scripts]\na = app._cli:m",
    }
    index.add(package("app", "1.0", "", "lib", files=script), *having("lib", [1, 2], [1]))
    assert lock("app").json["pins"]["lib"] == "1.0"


def test_a_source_package_is_linked(lock, index):
    index.add(sdist("app", "1.0", requires=["lib"], files={"app/__init__.py": "from lib import old"}))
    index.add(*having("lib", [1, 2], [1]))
    assert lock("app").json["pins"]["lib"] == "1.0"


def test_the_users_own_code_is_linked(lock, index):
    index.add(*having("lib", [1, 2], [1]))
    Path("mine").mkdir()
    Path("mine/requirements.txt").write_text("lib\n")
    Path("mine/train.py").write_text("import absent\n")
    assert lock("-r", "mine/requirements.txt").json["pins"] == {"lib": "2.0"}
    Path("mine/train.py").write_text("from lib import old\n")
    answer = lock("-r", "mine/requirements.txt", out="other").json
    assert answer["pins"] == {"lib": "1.0"}
    assert answer["inferred"][0]["evidence"] == "Your train.py:1 imports `lib.old`, which lib 2.0 removed"


def test_an_import_that_is_asked_for_is_an_input_of_the_lock(cli, lock, index):
    index.add(*having("lib", [1, 2], [1]))
    Path("provisioner.toml").write_text(
        f'index-url = "{index.url}"\nrequirements = ["lib"]\nimports = ["lib:old"]\n[targets.a]\nprofile = "h100"\n'
    )
    assert cli("lock", "--out", "a", "--json").json["pins"] == {"lib": "1.0"}
    assert lock("lib", "--check", out="a").json["stale_because"] == "removed: import lib:old"
    answer = lock("lib", "--import", "absent").json
    assert messages(answer, "reasons") == ["You import `absent`, which no package supplies"]
    assert lock("lib", "--import", "lib; x").status == 2


def test_a_missing_module_comes_from_an_extra_that_has_it_and_is_never_guessed(lock, index):
    extras = ['py-sound>=2; extra == "audio"', 'colour-tools; extra == "audio"']
    index.add(package("app", "1.0", "import sound, colour", *extras, extras=["audio"]))
    index.add(wheel("py-sound", "2.0", files={"sound.py": ""}), wheel("colour-tools", "1.0"), wheel("colour", "1.0"))
    answer = lock("app").json
    assert answer["pins"] == {"app": "1.0", "py-sound": "2.0"}
    assert "`colour` (app/__init__.py:1), which no package supplies" in messages(answer)[0]


def test_a_name_that_this_python_lacks_is_refused_with_a_python_that_has_it(lock, index):
    index.add(package("app", "1.0"), package("app", "2.0", "from collections import Mapping"))
    answer = lock("app").json
    assert (answer["verdict"], fixes(answer)) == ("refused", ["--python 3.9"])
    assert messages(answer, "reasons")[0].endswith("which only Python 3.8 to 3.9 has")


def test_a_release_that_needs_a_newer_python_gives_way(lock, index):
    index.add(package("app", "1.0"), package("app", "2.0", "import tomllib"))
    assert lock("app", "--python", "3.10").json["pins"] == {"app": "1.0"}


def test_a_name_that_only_another_pythons_wheels_have_is_refused_with_that_python(lock, index):
    index.add(package("app", "1.0", "from lib import old", "lib"), *having("lib", [2], [], tag=COMPILED))
    index.add(*having("lib", [1], [1], tag=COMPILED.replace("312", "310")))
    assert fixes(lock("app").json) == ["--python 3.10"]


@pytest.mark.live_catalog
def test_the_catalog_says_what_an_open_module_has_lost(lock, index):
    index.add(package("app", "1.0", "import numpy as np\nf = np.trapz", "numpy"))
    index.add(*(package("numpy", version, "globals().update({})") for version in ("2.3.0", "2.4.0")))
    assert lock("app").json["pins"]["numpy"] == "2.3.0"


@pytest.mark.live_catalog
@pytest.mark.parametrize(("source", "expected"), [("FieldDescriptor()", "3.20"), ("FieldDescriptor.TYPE", "5.0")])
def test_the_catalog_tells_a_call_from_a_use(lock, index, source, expected):
    index.add(package("app", "1.0", f"from google.protobuf import descriptor as d\nx = d.{source}", "protobuf"))
    files = {"google/protobuf/__init__.py": "", "google/protobuf/descriptor.py": "class FieldDescriptor: pass"}
    index.add(wheel("protobuf", "3.20", files=files), wheel("protobuf", "5.0", files=files))
    assert lock("app").json["pins"]["protobuf"] == expected


@pytest.mark.parametrize(("names", "expected"), [(b"", "1.26.4"), (b"numpy._core._multiarray_umath", "2.2.0")])
def test_an_extension_for_numpy_1_keeps_numpy_2_out(lock, index, names, expected):
    extension = {"app/_c.so": names + b"\0numpy.core._multiarray_umath"}
    index.add(package("app", "1.0", "", "numpy", files=extension, tag=COMPILED))
    index.add(wheel("numpy", "1.26.4"), wheel("numpy", "2.2.0"))
    assert lock("app").json["pins"]["numpy"] == expected


@pytest.fixture
def host(index):
    extras = ['host-gpu==1.0; extra == "gpu"', 'tool<2; extra == "tools"', 'other<2; extra == "dev"']
    index.add(wheel("host", "1.0", requires=extras, extras=["gpu", "tools", "dev"]))
    index.add(*(wheel(name, version) for name in ("host-gpu", "tool", "other") for version in ("1.0", "2.0")))
    index.add(wheel("app", "1.0", requires=["tool", "other"]))


def test_a_plugin_fits_its_host(lock, host):
    assert lock("host==1.0", "host-gpu").json["pins"]["host-gpu"] == "1.0"
    answer = lock("host==1.0", "host-gpu==2.0").json
    assert messages(answer, "reasons") == ["host 1.0 works with host-gpu==1.0, as its extra `gpu` states"]


def test_the_bound_of_an_extra_is_preferred_where_its_packages_are_locked_anyway(lock, host):
    assert lock("host", "app").json["pins"] == {"app": "1.0", "host": "1.0", "other": "2.0", "tool": "1.0"}
    assert lock("host", "tool", out="other").json["pins"]["tool"] == "2.0"


def test_check_online_judges_pins_as_lock_does(cli, index, host):
    def check(*words):
        return cli("check", "--online", "--profile", "h100", "--index-url", index.url, "--json", *words).json

    index.add(package("user", "1.0", "from lib import old", "lib"), *having("lib", [1, 2], [1]))
    answer = check("user==1.0", "lib==2.0")
    assert (answer["verdict"], answer["summary"]) == ("refused", "user 1.0 does not work with lib 2.0")
    assert [entry["requirement"] for entry in answer["inferred"]] == ["lib<2.0"]
    assert [check("user==1.0", lib)["verdict"] for lib in ("lib==1.0", "lib")] == ["supported", "supported"]
    assert check("lib==2.0", "--import", "lib:old")["verdict"] == "refused"
    assert [check("host==1.0", f"host-gpu=={v}.0")["verdict"] for v in (1, 2)] == ["supported", "refused"]


def test_a_warm_lock_reads_no_wheel(lock, index):
    ballast = {"lib/data": random.Random(0).randbytes(400_000)}
    index.add(package("app", "1.0", "from lib import old", "lib"), *having("lib", [1, 2, 3], [1], files=ballast))
    cold = lock("app").json
    index.requests.clear()
    assert lock("app", out="other").json["pins"] == cold["pins"] == {"app": "1.0", "lib": "1.0"}
    assert [path for path in index.requests if path.startswith("/files")] == []


@pytest.mark.live_catalog
@pytest.mark.parametrize(
    ("broken", "requires", "is_added"), [(10, [], True), (1, [], False), (10, ['six; extra == "a"'], False)]
)
def test_a_well_known_module_is_added_if_much_needs_it_and_no_extra_offers_it(lock, index, broken, requires, is_added):
    index.add(with_modules("app", "1.0", broken, "import six", *requires), wheel("six", "1.0"))
    assert ("six" in lock("app").json["pins"]) == is_added


@pytest.mark.live_catalog
@pytest.mark.parametrize(("other", "is_added"), [("absent", True), ("json", False)])
def test_of_two_modules_that_are_tried_in_turn_one_must_be_there(lock, index, other, is_added):
    index.add(
        package("app", "1.0", f"try:\n    import six\nexcept ImportError:\n    import {other}"), wheel("six", "1")
    )
    assert ("six" in lock("app").json["pins"]) == is_added


@pytest.mark.parametrize(("caught", "expected"), [("ImportError", "1.0"), ("Exception", "2.0")])
def test_a_missing_attribute_is_no_import_error(lock, index, caught, expected):
    source = f"import lib\ntry:\n    import lib as a\n    x = a.old\nexcept {caught}:\n    pass"
    index.add(package("app", "1.0", source, "lib"), *having("lib", [1, 2], [1]))
    assert lock("app").json["pins"]["lib"] == expected


@pytest.mark.parametrize(("items", "expected"), [("dict(a=1)", "1.0"), ("{}", "2.0")])
def test_a_loop_counts_if_it_surely_runs(lock, index, items, expected):
    index.add(package("app", "1.0", f"import lib\nall = {items}\nfor a, b in all.items():\n    lib.old(a)", "lib"))
    index.add(*having("lib", [1, 2], [1]))
    assert lock("app").json["pins"]["lib"] == expected


def test_a_plugin_that_is_older_than_its_bound_is_not_refused(lock, index, host):
    index.add(wheel("host-gpu", "0.9"))
    answer = lock("host==1.0", "host-gpu==0.9").json
    assert (answer["verdict"], len(answer["warnings"])) == ("supported", 1)


def test_the_bound_of_an_extra_brings_no_build_from_source(lock, index):
    index.add(wheel("host", "1.0", requires=['tool<2; extra == "tools"'], extras=["tools"]))
    index.add(wheel("app", "1.0", requires=["tool"]), wheel("tool", "2.0"), sdist("tool", "1.0"))
    assert lock("host", "app").json["pins"]["tool"] == "2.0"


@pytest.mark.live_catalog
def test_nothing_is_added_for_a_part_that_needs_an_optional_package_anyway(lock, index):
    index.add(with_modules("app", "1.0", 10, "import six, absent"), wheel("six", "1.0"))
    assert lock("app").json["pins"] == {"app": "1.0"}


def test_a_provider_goes_back_to_where_it_may_have_made_the_name_and_that_never_refuses(lock, index):
    index.add(package("lib", "1.0", "globals().update({})"), uploaded="2020-01-01")
    index.add(package("app", "1.0", "from lib import old", "lib"), uploaded="2021-01-01")
    index.add(package("lib", "2.0", "globals().update({})"), *having("lib", [3, 4], []), uploaded="2022-01-01")
    answer = lock("app").json
    assert answer["pins"]["lib"] == "2.0"
    assert answer["inferred"][0]["evidence"].endswith("which lib lacks from 3.0")
    assert lock("app", "lib==4.0", out="other").json["verdict"] == "supported"


def test_one_broken_tool_of_a_toolbox_refuses_only_if_it_is_known_to_be_used(lock, index):
    tools = [f"tool{number}" for number in range(20)]
    index.add(package("app", "1.0", "from lib import old", "lib"), *having("lib", [1, 2], [1]))
    index.add(*(package(name, "1.0") for name in tools))
    assert lock("app", *tools).json["pins"]["lib"] == "1.0"
    Path("mine").mkdir()
    Path("mine/requirements.txt").write_text("\n".join(["app==1.0", "lib==2.0", *tools]))
    answer = lock("-r", "mine/requirements.txt", out="pinned").json
    assert (answer["verdict"], messages(answer)[0][-24:]) == ("supported", "So `app` will not import")
    assert lock("-r", "mine/requirements.txt", "--import", "app", out="asked").json["verdict"] == "refused"
    Path("mine/train.py").write_text("import app\n")
    assert lock("-r", "mine/requirements.txt", out="used").json["verdict"] == "refused"


def test_a_provider_that_moved_its_code_into_another_package_goes_back(lock, index):
    index.add(package("app", "1.0", "from lib import old", "lib"), *having("lib", [1, 2], [1]))
    index.add(wheel("lib", "3.0", requires=["lib-core"], files={"lib_shell.py": ""}))
    index.add(wheel("lib-core", "3.0", files={"lib/__init__.py": ""}))
    assert lock("app").json["pins"] == {"app": "1.0", "lib": "1.0"}


@pytest.mark.parametrize(
    ("source", "defined", "expected"),
    [
        ("if V(lib.__version__) >= V('1'):\n    lib.old", [1], "1.0"),
        ("if lib.__version__ < '1':\n    pass\nelse:\n    lib.old", [1], "1.0"),
        ("from .flags import LIB_GE_1\nif LIB_GE_1:\n    lib.old", [1], "1.0"),
        ("if V(lib.__version__) < V('2'):\n    lib.old", [1], "2.0"),
        ("if lib.__version__ >= '1' and lib.__version__ < '2':\n    lib.old", [1], "2.0"),
        ("if V(lib.__version__) >= V('3'):\n    lib.old", [3], "2.0"),
    ],
)
def test_a_line_for_the_newer_releases_counts_if_its_name_was_removed(lock, index, source, defined, expected):
    index.add(package("app", "1.0", f"import lib\n{source}", "lib"))
    index.add(*(package("lib", f"{v}.0", "__version__ = ''" + "\nold = 1" * (v in defined)) for v in (1, 2, 3)))
    answer = lock("app", "lib<3").json
    assert answer["pins"]["lib"] == expected
    assert len(answer["inferred"]) == len(answer["warnings"]) == (expected == "1.0")


@pytest.mark.parametrize("stated_by", ["app", "lib", "other"])
def test_a_missing_module_comes_from_what_a_newer_release_or_an_older_dependency_requires(lock, index, stated_by):
    def requires(name):
        return ["py-sound"] if name == stated_by else []

    index.add(package("lib", "1.0", "", *requires("lib")), uploaded="2020-01-01")
    index.add(package("app", "1.0", "import sound", "lib"), uploaded="2021-01-01")
    index.add(package("lib", "2.0"), package("app", "2.0", "", *requires("app")), uploaded="2022-01-01")
    index.add(wheel("py-sound", "1.0", files={"sound.py": ""}), package("other", "1.0", "", *requires("other")))
    assert ("py-sound" in lock("app==1.0").json["pins"]) == (stated_by != "other")


def test_of_several_names_that_are_too_new_only_the_newest_is_given_as_the_reason(lock, index):
    index.add(package("app", "1.0", "from lib import b, c", "base", "lib"))
    index.add(package("base", "1.0"), package("base", "2.0", "", "lib<2"))
    index.add(package("lib", "1.0"), package("lib", "2.0", "b = 1"), package("lib", "3.0", "b = c = 1"))
    assert [entry["requirement"] for entry in lock("app").json["inferred"]] == ["lib>=3.0"]
