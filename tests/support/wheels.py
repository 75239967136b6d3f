"""Tiny wheels and source packages, generated for tests."""

import base64
import hashlib
import io
import tarfile
import zipfile
from dataclasses import dataclass


@dataclass(frozen=True)
class Artifact:
    project: str
    name: str
    data: bytes

    @property
    def sha256(self):
        return hashlib.sha256(self.data).hexdigest()

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / self.name).write_bytes(self.data)
        return folder / self.name


def _metadata(name, version, requires, extras=(), python=None):
    lines = ["Metadata-Version: 2.2", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Python: {python}"] if python else []
    lines += [f"Provides-Extra: {extra}" for extra in extras]
    return "".join(f"{line}\n" for line in [*lines, *(f"Requires-Dist: {line}" for line in requires)])


def _as_bytes(files):
    return {path: body.encode() if isinstance(body, str) else body for path, body in files.items()}


def wheel(name, version, *, requires=(), extras=(), python=None, files=None, tag="py3-none-any"):
    """`files` maps paths to contents; the default is one module that knows its version."""
    stem = name.replace("-", "_")
    info = f"{stem}-{version}.dist-info"
    members = _as_bytes(
        {
            **({f"{stem}/__init__.py": f"__version__ = {version!r}\n"} if files is None else files),
            f"{info}/METADATA": _metadata(name, version, requires, extras, python),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: {tag}\n",
        }
    )
    record = "".join(
        f"{path},sha256={base64.urlsafe_b64encode(hashlib.sha256(body).digest()).decode().rstrip('=')},{len(body)}\n"
        for path, body in members.items()
    )
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, body in members.items():
            member = zipfile.ZipInfo(path)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, body, zipfile.ZIP_DEFLATED)
    return Artifact(name, f"{stem}-{version}-{tag}.whl", buffer.getvalue())


def source_tree(name, version, *, requires=(), build_requires=(), before_build="", files=None):
    """A project with a build backend of its own, which runs `before_build` and then emits a ready wheel."""
    built = wheel(name, version, requires=requires)
    backend = (
        "import os, pathlib\n"
        "def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):\n"
        f"    exec({before_build!r})\n"
        f"    pathlib.Path(wheel_directory, {built.name!r}).write_bytes({built.data!r})\n"
        f"    return {built.name!r}\n"
    )
    project = (
        f"[build-system]\nrequires = {list(build_requires)!r}\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
        f"[project]\nname = {name!r}\nversion = {version!r}\ndependencies = {list(requires)!r}\n"
    )
    return {"backend.py": backend, "pyproject.toml": project, **(files or {})}


def sdist(name, version, *, requires=(), **tree):
    stem = f"{name.replace('-', '_')}-{version}"
    members = {"PKG-INFO": _metadata(name, version, requires), **source_tree(name, version, requires=requires, **tree)}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for path, body in _as_bytes(members).items():
            member = tarfile.TarInfo(f"{stem}/{path}")
            member.size = len(body)
            archive.addfile(member, io.BytesIO(body))
    return Artifact(name, f"{stem}.tar.gz", buffer.getvalue())
