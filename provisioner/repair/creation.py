"""Making a new virtual environment."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from provisioner._base import process
from provisioner._base.errors import InputError, OutsideError

_ASK_SECONDS = 30
_STATE_NAME = ".provisioner"


def is_vacant(folder: Path) -> bool:
    """Absent, empty, or holding no more than the start of a venv whose making was cut short."""
    if not os.path.lexists(folder):
        return True
    if not folder.is_dir() or os.path.lexists(folder / "bin" / "python"):
        return False
    for parent, inner, files in os.walk(folder):
        names = {*inner, *files}
        if parent == str(folder):
            if names - {"bin", "include", "lib", "lib64", "pyvenv.cfg", ".gitignore", _STATE_NAME}:
                return False
            inner[:] = set(inner) - {_STATE_NAME}
        elif any(not (name.startswith("python") and os.path.islink(f"{parent}/{name}")) for name in files):
            return False
    return True


def find_python(version: str) -> Path:
    """An installed CPython X.Y. None is downloaded."""
    check = f"import sys; assert '%d.%d' % sys.version_info[:2] + sys.abiflags == {version!r}"
    for candidate in _interpreters(version):
        with suppress(OutsideError):
            if process.run([candidate, "-ISc", check], timeout=_ASK_SECONDS).status == 0:
                return candidate
    raise InputError(
        f"the lock is for Python {version}, and there is none on this machine",
        hint=f"Name one with `--python`, install one (`uv python install {version}`), or lock for another.",
    )


def _interpreters(version: str) -> Iterator[Path]:
    if "{}.{}".format(*sys.version_info) == version:
        yield Path(sys.executable)
    for folder in os.get_exec_path():
        if found := shutil.which(f"python{version}", path=folder):
            yield Path(found).absolute()
    home = Path(os.path.expanduser("~"))
    yield from sorted(Path(os.environ.get("PYENV_ROOT") or home / ".pyenv").glob(f"versions/{version}.*/bin/python"))
    by_uv = os.environ.get("UV_PYTHON_INSTALL_DIR") or home / ".local" / "share" / "uv" / "python"
    yield from sorted(Path(by_uv).glob(f"cpython-{version}.*/bin/python"))


def create_venv(python: Path, folder: Path, *, system_site: bool = False) -> Path:
    """Without pip, which no lock lists and Debian's Python cannot add."""
    options = ["--system-site-packages"] if system_site else []
    command = [str(python), "-I", "-B", "-m", "venv", "--without-pip", *options, str(folder.absolute())]
    done = process.run(command)
    if done.status:
        raise OutsideError(f"cannot create `{folder}`: {(done.stderr or done.stdout).strip()}")
    return folder.absolute() / "bin" / "python"


def remove_venv(folder: Path) -> None:
    """Only for one that this run made. The state folder holds the lock, and goes with it."""
    for entry in folder.iterdir():
        if entry.is_symlink() or entry.is_file():
            entry.unlink()
        elif entry.name != _STATE_NAME:
            shutil.rmtree(entry)
