"""What holds of every exported name. tests/release holds each one to what was released."""

import dataclasses
import inspect
import platform
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import provisioner
from tests.support.wheels import wheel

EXPORTS = {name: getattr(provisioner, name) for name in provisioner.__all__}
DEFINED = {name: thing for name, thing in EXPORTS.items() if inspect.isclass(thing) or inspect.isfunction(thing)}
FUNCTIONS = {name: thing for name, thing in EXPORTS.items() if inspect.isfunction(thing)}


def types_in(hint):
    yield hint
    for part in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from types_in(part)


def public_hints(thing):
    return {name: hint for name, hint in typing.get_type_hints(thing).items() if not name.startswith("_")}


def test_no_subpackage_hides_an_export():
    package = Path(provisioner.__file__).parent
    assert {path.stem for path in package.iterdir()} & EXPORTS.keys() == set()


def test_the_version_is_the_one_that_the_command_prints(cli):
    assert re.fullmatch(r"\d+\.\d+\.\d+\S*", provisioner.__version__)
    assert cli("--version").out == f"provisioner, version {provisioner.__version__}\n"


@pytest.mark.parametrize("name", DEFINED)
def test_an_export_has_a_docstring_and_uses_only_exported_types(name):
    thing = DEFINED[name]
    if typing.get_origin(thing) is None:  # An alias of a type cannot have a docstring.
        assert thing.__doc__
        assert not thing.__doc__.startswith(f"{name}("), "this is the text that a dataclass makes up"
    used = {part for hint in public_hints(thing).values() for part in types_in(hint) if inspect.isclass(part)}
    ours = {kind.__name__ for kind in used if kind.__module__.startswith("provisioner")}
    # Only the catalog fills `SourceBuild.when`.
    assert ours - EXPORTS.keys() <= ({"Condition"} if name == "SourceBuild" else set())


def test_the_manual_names_every_export_and_no_other_class():
    manual = (Path(__file__).parents[2] / "docs" / "python-api.md").read_text()
    code = " ".join(re.findall(r"`([^`\n]+)`", manual))
    assert EXPORTS.keys() - set(re.findall(r"\w+", code)) == set()
    assert set(re.findall(r"\b[A-Z][a-z]\w*", code)) - EXPORTS.keys() <= {"Path", "True", "False", "None"}


@pytest.mark.parametrize("name", [*FUNCTIONS, "Project", "Target"])
def test_a_path_argument_is_declared_to_take_a_string(name):
    for argument, hint in public_hints(EXPORTS[name]).items():
        kinds = list(types_in(hint))
        assert argument == "return" or Path not in kinds or str in kinds, argument


def test_paths_may_be_strings_where_hardware_is_described():
    p = provisioner
    Path("smi.csv").write_text("name, compute_cap, driver_version\nNVIDIA H100 80GB HBM3, 9.0, 580.95.05\n")
    Path("mine").mkdir()
    Path("mine/empty.toml").write_text("format = 1\n")
    Path("wanted.txt").write_text("torch==2.10.0\n")
    own = {"catalogs": ["mine"]}
    assert p.detect(source="smi.csv", save="saved.toml", **own).profile_name == "h100"
    assert p.profiles("saved.toml", **own)[0].profile.driver == "580.95.05"
    for folder, given in (("a", {"source": "smi.csv"}), ("b", {"profiles": ["saved.toml"]})):
        Path(folder).mkdir()
        assert p.init(folder=folder, **given, **own).manifest == Path(folder, "provisioner.toml")
        (project,) = p.read_manifest(f"{folder}/provisioner.toml").values()
        assert p.solve_project(project).target["driver"] == "580.95.05"
    target = p.Target("saved.toml")
    assert p.solve([], target, files=["wanted.txt"], **own).stack["torch"] == "2.10.0"
    assert p.check([], target, files=["wanted.txt"], **own).stack["torch"] == "2.10.0"
    assert p.features(target, files=["wanted.txt"], **own)["fp8-gemm"].available
    assert p.matrix("cann", **own) == p.matrix("cann")
    assert p.collector_script(**own) == p.collector_script()


def test_paths_may_be_strings_from_lock_to_undo(index):
    p = provisioner
    index.add(wheel("plain", "1.0"))
    Path("mine").mkdir()
    Path("mine/empty.toml").write_text("format = 1\n")
    Path("wanted.txt").write_text("plain\n")
    Path("there.txt").write_text("other==1.0\n")
    own = {"catalogs": ["mine"]}
    online = {"indexes": p.Indexes(index.url), **own}
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    project = p.Project(target=p.Target("h100", python, platform.machine(), "2.17"), files=["wanted.txt"], **online)
    assert p.lock(project, "one").pins == {"plain": "1.0"}
    assert p.lock_all({"x": dataclasses.replace(project, provided="there.txt")}, "all")["x"].folder == Path("all/x")
    assert "FROM " in p.dockerfile("one", **own)
    assert p.bundle("one", out="bundle", **online).folder.samefile("bundle")
    assert p.verify_catalog(**online).problems
    with pytest.raises(p.InputError, match="absent"):
        p.build("absent", **online)
    assert p.sync("one", "env", python=sys.executable, **online).applied
    module = Path(f"env/lib/python{python}/site-packages/plain/__init__.py")
    module.unlink()
    snapshot = subprocess.check_output(["env/bin/python", "-"], input=p.collector_script(), text=True)
    Path("node.json").write_text(snapshot)
    assert not p.diagnose(snapshots=["node.json"], lock="one", **own).healthy
    assert p.mend("env", lock="one", approve=True, **online).applied
    assert p.diagnose("env", lock="one", **own).healthy
    assert p.undo("env")
    assert not module.exists()
