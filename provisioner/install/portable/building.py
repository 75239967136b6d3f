"""Building a wheel from source in a throwaway environment. The installed packages are seen, and never changed."""

from __future__ import annotations

import base64
import hashlib
import json
import os
import shlex
import site
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import venv
import zipfile
from collections.abc import Mapping
from pathlib import Path

from provisioner.distributions.git_client import check_out

from .installed import distributions, recorded_files
from .sources import Sources
from .steps import OUTSIDE_FAILURE, Failure, Package, Step, digest_of

_MEMORY_PER_JOB = 4 << 30
_SITE_PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)


class Builder:
    """Builds the wheels of `build` steps.

    `projects` gives the folder of a local project that is not where the lock says. `future` is a folder, laid out
    like an environment, that stands in for this one: `sync` builds before it changes anything.
    """

    def __init__(self, sources: Sources, root: Path, projects: Mapping[str, Path], future: Path | None) -> None:
        self._sources, self._root, self._projects = sources, root, projects
        self._scripts = sysconfig.get_path("scripts")
        # A .pth file may lay this environment over the packages of another one.
        inherited = (entry for entry in sys.path if os.path.basename(entry) in ("site-packages", "dist-packages"))
        self._sites = {*site.getsitepackages(), *inherited}
        if future:
            own, stand_in = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}, str(future / _SITE_PACKAGES)
            sys.path[:] = dict.fromkeys(stand_in if entry in own else entry for entry in sys.path)
            self._sites.add(stand_in)
            self._scripts = str(future / "bin")

    def check_source(self, step: Step) -> None:
        """Fail early if the step builds a local project that is not here."""
        (package,) = step.packages
        if package.project and not self._sources.local_file(step, package):
            self._project_folder(package)

    def build(self, step: Step) -> Path:
        """Build the step's wheel, and return its path. It lies alone in its folder."""
        (package,) = step.packages
        source = self._source(step, package)
        prefix, wheels = self._sources.new_folder(), self._sources.new_folder()
        python = self._make_environment(step, prefix)
        environ = self._variables(step, prefix)
        # No cache: pip would reuse a wheel that was built against another torch.
        action = ["wheel", "--no-build-isolation", "--use-pep517", "--no-cache-dir", "--wheel-dir", str(wheels)]
        if source is None:
            self._sources.take([*action, "--no-binary", ":all:"], step, [package], python=python, environ=environ)
        elif package.editable:
            _build_editable(python, source, wheels, environ)
        else:
            self._sources.pip([*action, "--no-deps", "--no-index", str(source)], python=python, environ=environ)
        return next(wheels.glob("*.whl"))

    def _source(self, step: Step, package: Package) -> Path | None:
        """Return the file or the folder to build, or None if pip has to download it."""
        file = self._sources.checked_file(step, package)
        if package.project and not file:
            return self._project_folder(package)
        if package.editable and file:
            return unpack_project(file, self._root, package.name)
        if not (package.commit or package.project):
            return file
        tree = self._sources.new_folder()
        if file:
            _unpack(file, tree)
        else:
            assert package.url
            assert package.commit
            check_out(package.url, package.commit, tree, may_ask=True)
        return tree / (package.subdirectory or "")

    def _project_folder(self, package: Package) -> Path:
        folder = self._projects.get(package.name, self._root / (package.project or "")).resolve()
        if not any((folder / name).is_file() for name in ("pyproject.toml", "setup.py")):
            raise Failure(
                f"{package.name} is a local project, and {folder} does not hold it. Name its folder with "
                f"--project {package.name}=DIR. For an image, use `provisioner build`, or build a bundle's Dockerfile."
            )
        return folder

    def _make_environment(self, step: Step, prefix: Path) -> str:
        """Make a venv with the build packages, and with links to the installed packages if the build uses those.

        It is one tree, because a toolkit that comes as wheels expects its compiler beside the run-time headers.
        """
        venv.EnvBuilder(symlinks=True).create(prefix)
        python, packages = str(prefix / "bin" / "python"), prefix / _SITE_PACKAGES
        _add_nvcc_for_target(prefix / "bin")
        for part in step.build_with:
            self._sources.take(
                ["install", "--only-binary", ":all:", "--no-compile"], part, part.packages, python=python
            )
        for folder in () if step.isolated else sys.path:
            if folder in self._sites and os.path.isdir(folder):
                present = distributions([str(packages)])
                hidden = (old for name, old in distributions([folder]).items() if name in present)
                skipped = {path for old in hidden for path, _ in recorded_files(old)}
                _link(Path(folder), packages, skipped, {parent for path in skipped for parent in path.parents})
        return python

    def _variables(self, step: Step, prefix: Path) -> dict[str, str]:
        def filled(text: str) -> str:
            return text.replace("{site}", str(prefix / _SITE_PACKAGES))

        environ = {**os.environ, **{name: filled(text) for name, text in step.variables.items()}}
        environ["MAX_JOBS"] = os.environ.get("MAX_JOBS") or step.variables.get("MAX_JOBS") or str(_jobs())
        if "LIBRARY_PATH" in step.variables:
            names = _linker_names(environ["LIBRARY_PATH"], self._sources.new_folder())
            environ["LIBRARY_PATH"] += f"{os.pathsep}{names}"
        folders = [*map(filled, step.path), str(prefix / "bin")]
        folders += [] if step.isolated else [self._scripts]
        environ["PATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PATH")]))
        return environ


def unpack_project(archive: Path, root: Path, name: str) -> Path:
    """Unpack a project that is to be installed as editable, into a folder below `root` that stays."""
    folder = root / "projects" / f"{name}-{digest_of(archive).hex()[:12]}"
    if not folder.is_dir():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            Path(scratch, "tree").mkdir()
            _unpack(archive, Path(scratch, "tree"))
            Path(scratch, "tree").rename(folder)
    return folder


def _add_nvcc_for_target(folder: Path) -> None:
    command = folder / "nvcc-for-target"
    words = [sys.executable, "-I", "-S", str(Path(__file__).with_name("nvcc_for_target.py").resolve())]
    command.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n', encoding="utf-8")
    command.chmod(0o755)


def _unpack(archive: Path, tree: Path) -> None:
    with tarfile.open(archive) as members:
        if hasattr(tarfile, "tar_filter"):
            members.extraction_filter = tarfile.tar_filter
        members.extractall(tree)


def _build_editable(python: str, project: Path, wheels: Path, environ: Mapping[str, str]) -> None:
    """pip installs an editable project, but does not hand out its wheel. So the backend is called directly."""
    hook = Path(__file__).with_name("editable_hook.py")
    if subprocess.run([python, "-I", "-B", hook, wheels], cwd=project, env=environ, stdout=sys.stderr).returncode:
        raise Failure(f"building {project} as an editable install failed; its reason is above.", OUTSIDE_FAILURE)
    origin = {"url": project.as_uri(), "dir_info": {"editable": True}}
    _add_metadata_file(next(wheels.glob("*.whl")), "direct_url.json", json.dumps(origin).encode())


def _add_metadata_file(wheel: Path, name: str, data: bytes) -> None:
    with zipfile.ZipFile(wheel) as archive:
        members = [(member, archive.read(member)) for member in archive.infolist()]
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    with zipfile.ZipFile(wheel, "w") as archive:
        for member, content in members:
            folder, _, rest = member.filename.partition("/")
            if folder.endswith(".dist-info") and rest == "RECORD":
                archive.writestr(f"{folder}/{name}", data)
                content = f"{folder}/{name},sha256={digest},{len(data)}\n".encode() + content
            archive.writestr(member, content)


def _linker_names(library_path: str, folder: Path) -> Path:
    """Wheels ship `libx.so.2` without the `libx.so` that `-lx` looks for."""
    for place in library_path.split(os.pathsep):
        for library in Path(place).glob("lib*.so.*"):
            name = folder / (library.name.partition(".so.")[0] + ".so")
            if not name.exists():
                name.symlink_to(library)
    return folder


def _jobs() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(len(os.sched_getaffinity(0)), memory // _MEMORY_PER_JOB))


def _link(source: Path, into: Path, skipped: set[Path], partly_skipped: set[Path]) -> None:
    for entry in source.iterdir():
        link = into / entry.name
        if entry in skipped or entry.name == "__pycache__":
            continue
        if entry.is_dir() and (entry in partly_skipped or (link.is_dir() and not link.is_symlink())):
            if not link.is_symlink():  # Never write through a link, into the environment itself.
                _link(entry, link, skipped, partly_skipped)
        elif not os.path.lexists(link):
            into.mkdir(parents=True, exist_ok=True)
            link.symlink_to(entry)
