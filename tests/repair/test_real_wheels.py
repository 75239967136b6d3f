import shutil
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import pytest

from provisioner._base.storage import cache_folder
from provisioner.index.client import IndexClient
from provisioner.index.http import Http
from provisioner.model.indexes import Indexes
from tests.support.environments import CU13, Venv, diagnosis, severities
from tests.support.real_wheels import BREAKAGES, DSL, DSL_WORKS, ORT_WORKS, broken, cpu_torch, healthy_dsl, make_venv
from tests.support.wheels import Artifact

pytestmark = [pytest.mark.network, pytest.mark.live_catalog, pytest.mark.xdist_group("real-wheels")]
slow = pytest.mark.slow
FILE_FAULTS = {"missing-files", "changed-files", "wrong-twin", "file-conflict", "import-shadowed", "duplicate-metadata"}


@pytest.mark.parametrize("breakage", [pytest.param(b, id=b.name, marks=() if b.small else slow) for b in BREAKAGES])
@pytest.mark.long
def test_it_is_found_and_mended_or_explained(cli, scratch, monkeypatch, breakage):
    env = broken(breakage, scratch, monkeypatch)
    found = diagnosis(cli, env.python, *breakage.doctor_options)
    assert found[breakage.code]["severity"] == "error"
    repair = ("repair", "--env", env.python, "--yes", *breakage.options, *breakage.doctor_options)
    outcome = cli(*repair)
    if breakage.told:
        assert (outcome.status, breakage.told in outcome.out) == (1, True), outcome.out + outcome.err
        return
    # Some recipes install a wheel without its dependencies, which a repair of files leaves missing.
    left = {code: finding for code, finding in diagnosis(cli, env.python).items() if finding["severity"] == "error"}
    lacks_cuda = breakage.works == ORT_WORKS and "libcublas" in str(left.get("library-missing"))
    assert left.keys() <= {"missing-requirement", *(["library-missing"] if lacks_cuda else [])}
    assert outcome.status == (1 if left else 0), outcome.out + outcome.err
    assert env.run(breakage.works).returncode == 0
    assert not diagnosis(cli, env.python, "--deep").keys() & {*FILE_FAULTS, breakage.code, "leftover"}
    assert cli(*repair, "--json").json["actions"] == []


@slow
@pytest.mark.parametrize("breakage", [pytest.param(b, id=b.name) for b in BREAKAGES])
def test_what_pips_own_tools_do(scratch, monkeypatch, breakage):
    env = broken(breakage, scratch, monkeypatch)
    check = env.pip("check", check=False)
    (scratch / "pins.txt").write_text("\n".join(env.pins))
    command = [sys.executable, "-m", "piptools", "sync", "--python-executable", env.python, scratch / "pins.txt"]
    sync = subprocess.run([*command, "--pip-args=--no-compile --no-deps"], capture_output=True, text=True)
    after = env.run(breakage.works)
    print(check.stdout, sync.stdout, after.stderr)
    assert (bool(check.returncode), after.returncode == 0) == (breakage.pip_check_fails, breakage.pip_sync_cures)


@slow
def test_look_alikes_are_healthy(cli, scratch):
    assert "import-shadowed" not in diagnosis(
        cli, healthy_dsl(make_venv(scratch / "dsl")).add("nvidia-cutlass==4.2.0.0")
    )
    ascend = make_venv(scratch / "ascend", "3.11").add(cpu_torch(), "numpy", "pyyaml").over("torch-npu==2.13.0")
    assert "error" not in severities(cli, ascend, "--deep", "--probe").values()


@pytest.mark.parametrize("runs", [1, pytest.param(20, marks=slow)])
@pytest.mark.long
def test_every_sync_of_the_dsl_gives_the_cu13_files(cli, scratch, runs):
    python = "{}.{}".format(*sys.version_info)
    assert cli("lock", "--profile", "b200", "--python", python, DSL, "--out", "lock").status == 0
    for _ in range(runs):
        assert cli("sync", "lock", "--env", "fresh").status == 0
        env = Venv(scratch / "fresh")
        (wheel,) = cache_folder("wheels").glob(f"*/{CU13.replace('-', '_')}-*.whl")
        with zipfile.ZipFile(wheel) as archive:
            members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.endswith("/RECORD")]
            assert [m.filename for m in members if zlib.crc32((env.site / m.filename).read_bytes()) != m.CRC] == []
        assert env.run(DSL_WORKS).returncode == 0
        shutil.rmtree(env.folder)


@slow
@pytest.mark.parametrize("build", ["pypi", "cpu"])
def test_one_file_of_torch_costs_under_a_hundredth_of_its_wheel(cli, scratch, index, monkeypatch, build):
    env, options, received = make_venv(scratch / "env", "3.11"), (), []
    if build == "cpu":
        wheel = Path(cpu_torch())
        options = ("--mirror", f"pytorch-cpu={index.add(Artifact('torch', wheel.name, wheel.read_bytes())).url}")
        size = wheel.stat().st_size
    else:
        files = IndexClient(Indexes(), {}).files("torch")
        (file,) = (file for file in files if file.name == "torch-2.15.0-cp311-cp311-manylinux_2_28_x86_64.whl")
        size = file.size
    lost = env.over(cpu_torch() if build == "cpu" else "torch==2.15.0").site / "torch/nn/functional.py"
    content = lost.read_bytes()
    lost.unlink()
    chunks = Http._chunks

    def counted(*arguments, **options):
        for chunk in chunks(*arguments, **options):
            received.append(len(chunk))
            yield chunk

    monkeypatch.setattr(Http, "_chunks", counted)
    outcome = cli("repair", "--env", env, "--yes", "--json", *options)
    assert lost.read_bytes() == content
    # torch is there without its dependencies.
    left = {finding["code"] for finding in outcome.json["remaining"] if finding["severity"] == "error"}
    assert left <= {"missing-requirement", "library-missing"}
    print(f"{build}: {sum(received)} of {size} bytes, {sum(received) / size:.2%}")
    assert 0 < sum(received) < size / 100
