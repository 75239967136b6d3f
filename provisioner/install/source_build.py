"""A lock's source build for any interpreter, by the same installer that install.sh runs."""

from __future__ import annotations

import json
import shutil
import subprocess
import tempfile
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from provisioner._base.errors import OutsideError
from provisioner._base.events import Event, Reporter, ignore
from provisioner._base.storage import sha256_of
from provisioner._base.text import hide_secrets
from provisioner.install import portable
from provisioner.install.step_files import FORMAT, git_entry
from provisioner.lockfile.model import Step
from provisioner.model.origin import GitSource

_LOG_LINES = 60


def build_wheel(
    python: Path,
    step: Step,
    source: Path | GitSource,
    build_wheels: Sequence[Path],
    out_dir: Path,
    *,
    checkout: Path | None = None,
    report: Reporter = ignore,
) -> Path:
    """Build against what `python` has installed plus `build_wheels`. That environment is not changed.

    `source` is a source package whose hash the caller has checked, or a commit. For a commit, `checkout` may name a
    bundle's archive of it, and git is then not needed.
    """
    with tempfile.TemporaryDirectory(prefix="provisioner-") as scratch:
        folder, built = Path(scratch, "steps", "build"), Path(scratch, "built")
        folder.mkdir(parents=True)
        built.mkdir()
        package: dict[str, Any] = {"name": step.packages[0], "version": "", "file": "checkout.tar"}
        if isinstance(source, GitSource):
            package |= {**git_entry(source), "path": checkout and str(checkout.absolute())}
        else:
            package |= {"file": source.name, "path": str(source.absolute())}
        data = {
            "format": FORMAT,
            "builds": True,
            "packages": [package],
            "variables": dict(step.variables),
            "path": step.path,
            "build_with": [{"packages": [_wheel_entry(wheel) for wheel in build_wheels]}] if build_wheels else [],
        }
        (folder / "step.json").write_text(json.dumps(data))
        command = [
            str(python),
            "-B",
            str(Path(portable.__file__).parent),
            "wheel",
            "build",
            "--root",
            scratch,
            "--to",
            str(built),
        ]
        report(Event("status", "building from source", task=step.packages[0]))
        _run(command, step)
        (wheel,) = built.iterdir()
        out_dir.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(wheel, out_dir / wheel.name))


def _wheel_entry(wheel: Path) -> dict[str, str]:
    from packaging.utils import parse_wheel_filename

    name, version, *_ = parse_wheel_filename(wheel.name)
    place = {"file": wheel.name, "path": str(wheel.absolute())}
    return {"name": name, "version": str(version), "sha256": sha256_of(wheel), **place}


def _run(command: list[str], step: Step) -> None:
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, errors="replace", **pipes) as process:
        assert process.stdout
        try:
            log = deque(process.stdout, maxlen=_LOG_LINES)
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        raise OutsideError(hide_secrets(f"building `{step.packages[0]}` failed:\n{''.join(log).rstrip()}"))
