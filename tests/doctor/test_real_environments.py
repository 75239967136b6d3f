"""Environments made by the tools that people use, and publicly reported faults rebuilt from real wheels."""

import shutil
import subprocess
import sys

import pytest
import uv

from tests.support.environments import Venv, diagnosis, severities, torch_wheel
from tests.support.wheels import wheel

pytestmark = pytest.mark.live_catalog


def install(env, *requirements):
    subprocess.run([uv.find_uv_bin(), "pip", "install", "--quiet", "--python", env.python, *requirements], check=True)
    return env


def test_a_new_virtualenv_is_healthy(cli, tmp_path):
    command = [sys.executable, "-m", "virtualenv", "-q", "--no-periodic-update", "--app-data", tmp_path / "data"]
    subprocess.run([*command, tmp_path / "made"], check=True)
    made = Venv(tmp_path / "made")
    assert any(name.startswith("pip-") for name in made.packages())
    assert diagnosis(cli, made, "--deep", "--probe") == {}


@pytest.mark.slow
@pytest.mark.network
def test_a_poetry_environment_is_healthy(cli, env, tmp_path, monkeypatch):
    project = tmp_path / "project"
    (project / "demo").mkdir(parents=True)
    (project / "demo/__init__.py").touch()
    (project / "pyproject.toml").write_text('[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.10"\n')
    monkeypatch.setenv("POETRY_VIRTUALENVS_IN_PROJECT", "1")
    monkeypatch.setenv("POETRY_CACHE_DIR", str(tmp_path / "poetry"))
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    subprocess.run([install(env, "poetry").folder / "bin/poetry", "add", "-q", "six"], cwd=project, check=True)
    assert diagnosis(cli, project / ".venv", "--deep", "--probe") == {}


@pytest.mark.slow
@pytest.mark.network
def test_a_slim_image_with_both_opencvs_has_no_error(cli, env):
    install(install(env, "opencv-python", "pandas"), "opencv-python-headless")
    for folder in sorted(env.site.rglob("tests"), reverse=True):
        shutil.rmtree(folder)
    assert env.run("import cv2, pandas").returncode == 0
    assert severities(cli, env, "--probe") == {"file-conflict": "warning", "missing-files": "warning"}


@pytest.mark.slow
@pytest.mark.network
def test_sglang_without_what_it_imports(cli, env):
    install(env, "sglang==0.5.2")
    assert "pybase64" in env.run("import sglang").stderr
    assert "`pybase64`" in diagnosis(cli, env)["missing-module"]["message"]


def test_an_old_torch_with_numpy_2_is_told_to_change_numpy(cli, env):
    found = diagnosis(cli, env.install(torch_wheel("2.2.2", "cu121"), wheel("numpy", "2.0.2")))["stack-refused"]
    assert "`tensor.numpy()` raises" in found["evidence"][0]
    assert "numpy<2" in found["fix"]
