"""One real lock from PyPI, with a compiled wheel and a source build, in every builder."""

import json
import os
import platform
import shutil
from pathlib import Path

import pytest

from provisioner.lockfile.files import read_lock
from tests.support.builders import output_of, own_apptainer, own_store, run_in_store
from tests.support.docker import BASE, BASE_PYTHON, DOCKER_MARKS, program

pytestmark = [*DOCKER_MARKS, pytest.mark.slow, pytest.mark.network, pytest.mark.live_catalog]

TEXT = "a \"b\" 'c' $HOME $(id) `id` {{ x }} \\"
CODE = (
    "import docopt, markupsafe._speedups, json, os, sys; "
    "print(json.dumps([docopt.__version__, sys.prefix, os.environ['NOTE'], os.environ['LD_LIBRARY_PATH'][:21]]))"
)
MANIFEST = f"""
format = 1
requirements = ["markupsafe==3.0.2", "docopt==0.6.2"]
image.variables.NOTE = {json.dumps(TEXT)}
targets.real = {{ profile = "h100", python = "{BASE_PYTHON}", arch = "{platform.machine()}" }}
"""
EXPECTED = ["0.6.2", "/opt/venv", TEXT, "/usr/local/nvidia/lib"]


@pytest.fixture
def lock(cli):
    Path("provisioner.toml").write_text(MANIFEST)
    outcome = cli("lock", "--out", "real")
    assert outcome.status == 0, outcome.out + outcome.err
    assert [step.packages for step in read_lock("real").steps if step.kind == "build"] == [("docopt",)]
    assert read_lock("real").image.variables == {"NOTE": TEXT}
    return "real"


@pytest.fixture
def base_archive(engine, tmp_path):
    with (tmp_path / "base.tar").open("wb") as archive:
        archive.writelines(engine.client.images.get(BASE).save(named=True))
    yield tmp_path / "base.tar"
    (tmp_path / "base.tar").unlink()


def built(cli, lock, builder, *options):
    outcome = cli("build", lock, "--builder", builder, "--base-image", BASE, "--tag", "real:1", "--json", *options)
    assert outcome.status == 0, outcome.out + outcome.err
    (image,) = outcome.json["images"]
    assert image["size"] > 100e6
    return image


@pytest.mark.parametrize("source", ["bundle", "index"])
def test_apptainer(cli, lock, base_archive, source):
    variables = {name: os.environ[name] for name in ["PIP_INDEX_URL"] if name in os.environ}
    if source == "bundle":
        assert cli("bundle", lock, "--out", "offline").status == 0
        lock, variables = "offline", {"PIP_NO_INDEX": "1", "PIP_INDEX_URL": "file:///no/index"}
    definition = cli("export", lock, "--format", "apptainer", "--base-image", "docker-archive:../base.tar")
    assert definition.status == 0, definition.err

    with own_apptainer() as apptainer:
        shutil.copy(base_archive, apptainer.folder)
        apptainer.build(definition.out, lock, variables)

        imported = json.loads(apptainer.call("run", "--userns", command=["python", "-c", CODE]))
        labels = apptainer.call("inspect")
        search = "find /opt -name '*.whl'; ls -A / | grep provisioner; grep -rl file:///no /.singularity.d; true"
        leftovers = apptainer.call("exec", "--userns", command=["sh", "-c", search])

    assert (imported, leftovers) == (EXPECTED, ""), labels
    assert f"provisioner.lock.digest: {read_lock(lock).digest}" in labels


def test_buildx(cli, lock, engine):
    program("docker-buildx")
    image = built(cli, lock, "buildx", "--network", "none")
    assert image["image_id"] == engine.client.images.get("real:1").id
    assert json.loads(engine.run("real:1", "python", "-c", CODE)) == EXPECTED


@pytest.mark.parametrize("builder", ["buildah", "podman"])
def test_without_an_engine(cli, lock, base_archive, builder):
    with own_store():
        output_of(program(builder), "pull", f"docker-archive:{base_archive}")
        image = built(cli, lock, builder, "--network", "host")
        assert image["run_command"].startswith("podman run ")
        assert json.loads(run_in_store(image["image_id"].removeprefix("sha256:"), "python", "-c", CODE)) == EXPECTED
