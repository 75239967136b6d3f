"""Uses of the whole surface, and their outcomes as plain data. `recorded/` holds what 0.1.0 gave for them."""

import dataclasses
import enum
import inspect
from collections.abc import Mapping
from pathlib import Path

import pytest

import provisioner
from tests.release.workbench import SITE, locked_python

CATALOG = "project/catalog"
_PLAIN = (bool, int, float, str, tuple, list, Path, Mapping)


def describe(thing):
    """Describe a function or a class by its parameters and its public members."""
    if isinstance(thing, enum.EnumMeta):
        return {"parameters": [], "facts": [f"{member.name} = {member.value}" for member in thing]}
    description = {"parameters": _parameters(thing), "facts": []}
    if not inspect.isclass(thing):
        return description
    facts = [f"is a {base.__name__}" for base in thing.__mro__[1:]]
    if dataclasses.is_dataclass(thing):
        facts += [f"field {field.name}" for field in dataclasses.fields(thing) if not field.name.startswith("_")]
        facts += [option for option in ("frozen", "eq") if getattr(thing.__dataclass_params__, option)]
    methods = {}
    for name, member in inspect.getmembers(thing):
        if not name.startswith("_") and inspect.isfunction(member):
            methods[name] = _parameters(member)
        elif not name.startswith("_") and isinstance(member, property):
            facts.append(f"property {name}")
    return description | {"facts": facts, "methods": methods}


def _parameters(function):
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    factories = {field.name: field.default_factory for field in fields if callable(field.default_factory)}
    parameters = []
    for name, parameter in inspect.signature(function).parameters.items():
        default = factories[name]() if name in factories else parameter.default
        if not name.startswith("_"):
            parameters.append({"name": name, "kind": parameter.kind.name, "default": _default(default)})
    return parameters


def _default(value):
    if value is inspect.Parameter.empty:
        return None
    if dataclasses.is_dataclass(value):
        return f"a {type(value).__name__}"
    if isinstance(value, Mapping):
        return repr(dict(value))
    if isinstance(value, Path):
        return repr(str(value))
    return "a function" if callable(value) else repr(value)


def shape(value, path="", classes=None):
    """List every place in a result with the type of what is there. The classes met are added to `classes`."""
    if value is None:
        return {path}
    plain = next((kind for kind in _PLAIN if isinstance(value, kind)), type(value))
    places = {path, f"{path}: {plain.__name__}"}
    children = []
    if isinstance(value, Mapping):
        children = [(f"{path}.{key}", item) for key, item in value.items()]
    elif isinstance(value, tuple | list):
        children = [(f"{path}[]", item) for item in value]
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        names += [name for name, member in inspect.getmembers(type(value)) if isinstance(member, property)]
        children = [(f"{path}.{name}", getattr(value, name)) for name in names if not name.startswith("_")]
    if classes is not None and (dataclasses.is_dataclass(value) or isinstance(value, enum.Enum)):
        classes[type(value).__name__] = type(value)
    return places.union(*(shape(child, place, classes) for place, child in children))


def call_every_function(bench):
    """Return each call's result by a name."""
    p = provisioner
    own = {"catalogs": [Path(CATALOG)]}
    target = p.Target("acme-x1", "3.11")
    results = {}
    results["solve"] = p.solve(["acme-core==0.9", "leaf"], target, **own)
    results["solve refused"] = p.solve(["acme-core==1.0", "acme-sdk==4.0"], target, **own)
    results["check"] = p.check(["acme-core==1.0", "acme-sdk==5.0"], target, **own)
    results["features"] = p.features(p.Target("acme-x2"), **own)["acme-fast"]
    results["profiles"] = p.profiles("acme-x1", **own)
    results["matrix"] = p.matrix("acme-core", "acme-sdk", **own)
    results["detect"] = p.detect(source=Path("nvidia-smi.csv"))
    Path("new").mkdir()
    results["init"] = p.init(["leaf"], folder=Path("new"), profiles=["acme-x1"], **own)
    projects = results["read_manifest"] = p.read_manifest("project/provisioner.toml")
    results["solve_project"] = p.solve_project(projects["main"])
    events = results["events"] = []
    old = p.Project(target=target, requirements=["acme-core", "leaf==1.0"], **own)
    results["lock_all"] = p.lock_all({"small": old}, "locks", report=events.append)
    bench.publish("newer")
    results["lock"] = p.lock(dataclasses.replace(old, requirements=["acme-core", "leaf==2.0"]), "locks/small")
    results["dockerfile"] = p.dockerfile("locks/small", **own)
    results["bundle"] = p.bundle("locks/small", out="small-bundle", **own)
    results["sync"] = p.sync(Path("locks/small"), "env", python=locked_python(), **own)
    Path("env", SITE, "leaf/__init__.py").unlink()
    results["diagnose"] = p.diagnose("env", **own)
    results["mend"] = p.mend("env", approve=True, **own)
    results["undo"] = p.undo("env")
    results["collector_script"] = p.collector_script()
    try:
        p.solve(["acme-core"], p.Target("no-such-card"), **own)
    except p.InputError as error:
        results["error"] = {"hint": error.hint, "exit_status": error.exit_status}
    results["events"] = [dataclasses.replace(event, done=None, total=None) for event in events]
    return results


def run_every_command(bench):
    """Return each command's JSON by a name. Each run's exit status is checked on the way."""
    own = ("--catalog", CATALOG)
    x1 = ("--profile", "acme-x1", "--python", "3.11", *own)
    run = bench.json
    results = {}
    results["profiles"] = run("profiles", "acme-x1", *own)
    results["matrix"] = run("matrix", "acme-core", "acme-sdk", *own)
    features = run("features", "--profile", "acme-x2", *own)["features"]
    results["features"] = features["acme-fast"]
    results["detect"] = run("detect", "--from", "nvidia-smi.csv", "--save", "saved.toml")
    results["init"] = run("init", "leaf", *x1)
    results["solve"] = run("solve", "acme-core==0.9", "leaf", *x1)
    results["solve refused"] = run("solve", "acme-core==1.0", "acme-sdk==4.0", *x1, status=1)
    results["solve unknown"] = run("solve", "acme-core==1.0", "acme-sdk==6.0", *x1, status=4)
    results["solve manifest"] = run("solve", "--target", "main", cwd=bench.project)
    results["check"] = run("check", "acme-core==1.0", "acme-sdk==5.0", *x1)
    results["lock"] = run("lock", "acme-core", "leaf==1.0", *x1, "--out", "small")
    bench.publish("newer")
    results["lock stale"] = run("lock", "acme-core", "leaf==2.0", *x1, "--out", "small", "--check", status=1)
    results["lock stale"] = {key: results["lock stale"][key] for key in ("status", "folder", "stale_because")}
    results["lock changed"] = run("lock", "acme-core", "leaf==2.0", *x1, "--out", "small")
    results["dockerfile"] = run("dockerfile", "small", *own)
    results["bundle"] = run("bundle", "small", "--out", "small-bundle", *own)
    results["sync"] = run("sync", "small", "--env", "env", "--python", locked_python(), *own)
    (bench.folder / "env" / SITE / "leaf/__init__.py").unlink()
    results["doctor"] = run("doctor", "--env", "env", *own, status=1)
    results["repair unasked"] = run("repair", "--env", "env", *own, status=1)
    results["repair"] = run("repair", "--env", "env", "--yes", *own)
    results["repair undo"] = run("repair", "--env", "env", "--undo")
    results["collector"] = run("collector")
    results["catalog verify"] = run("catalog", "verify", *own, status=1)
    results["bad input"] = run("build", "no-such-lock", status=2)
    results["bad option"] = run("solve", "--no-such-option", status=2)
    bench.files.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROVISIONER_CACHE_DIR", str(bench.folder / "empty-cache"))
        results["outside failure"] = run("bundle", "small", "--out", "lost", *own, status=3)
    return results
