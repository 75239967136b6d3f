"""Building a wheel from source against the installed packages, and leaving nothing behind in them."""

from __future__ import annotations

import os
import site
import subprocess
import sys
import sysconfig
import tarfile
import venv
from pathlib import Path

from .installed import distributions, recorded_files
from .sources import Sources
from .steps import OUTSIDE_FAILURE, Failure, Package, Step

_MEMORY_PER_JOB = 4 << 30


def build_wheel(sources: Sources, step: Step) -> Path:
    (package,) = step.packages
    source = sources.checked_file(step, package)
    if package.commit:
        tree = sources.new_folder()
        if source:
            _unpack(source, tree)
        else:
            check_out(package, tree)
        source = tree / (package.subdirectory or "")

    prefix, wheels = sources.new_folder(), sources.new_folder()
    python, packages = _build_environment(sources, step, prefix)

    def filled(text: str) -> str:
        return text.replace("{site}", str(packages))

    environ = {**os.environ, **{key: filled(text) for key, text in step.variables.items()}}
    environ["MAX_JOBS"] = os.environ.get("MAX_JOBS") or step.variables.get("MAX_JOBS") or str(_jobs())
    if "LIBRARY_PATH" in step.variables:
        environ["LIBRARY_PATH"] += os.pathsep + str(_linker_names(environ["LIBRARY_PATH"], sources.new_folder()))
    folders = [*map(filled, step.path), str(prefix / "bin"), sysconfig.get_path("scripts"), os.environ.get("PATH", "")]
    environ["PATH"] = os.pathsep.join(filter(None, folders))
    # No cache: pip would reuse a wheel that was built against another torch.
    action = ["wheel", "--no-build-isolation", "--use-pep517", "--no-cache-dir", "--wheel-dir", str(wheels)]
    if source:
        sources.pip([*action, "--no-deps", "--no-index", str(source)], python=python, environ=environ)
    else:
        sources.take([*action, "--no-binary", ":all:"], step, [package], python=python, environ=environ)
    return next(wheels.glob("*.whl"))


def check_out(package: Package, tree: Path) -> None:
    """Put exactly the locked commit, with its submodules, in the empty folder `tree`."""

    def git(*arguments: str, required: bool = True) -> str | None:
        environ = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
        try:
            result = subprocess.run(["git", *arguments], cwd=tree, env=environ, stdout=subprocess.PIPE, text=True)
        except FileNotFoundError as error:
            raise Failure(f"{package.name} comes from git, and the system lacks git.", OUTSIDE_FAILURE) from error
        if result.returncode and required:
            raise Failure(f"cannot get commit {package.commit} of {package.url}", OUTSIDE_FAILURE)
        return None if result.returncode else result.stdout.strip()

    assert package.url
    assert package.commit
    git("init", "--quiet")
    git("remote", "add", "--", "origin", package.url)
    if git("fetch", "--quiet", "--depth=1", "--", "origin", package.commit, required=False) is None:
        git("fetch", "--quiet", "--tags", "origin")  # Some servers hand out only named commits.
    git("checkout", "--quiet", "--detach", package.commit, "--")
    if git("rev-parse", "HEAD") != package.commit:
        raise Failure(f"{package.url} gave another commit than {package.commit}", OUTSIDE_FAILURE)
    git("submodule", "--quiet", "update", "--init", "--recursive")


def _unpack(archive: Path, tree: Path) -> None:
    with tarfile.open(archive) as members:
        if hasattr(tarfile, "tar_filter"):
            members.extraction_filter = tarfile.tar_filter
        members.extractall(tree)


def _linker_names(library_path: str, folder: Path) -> Path:
    """Wheels ship `libx.so.2` without the `libx.so` that `-lx` looks for."""
    for library in (file for place in library_path.split(os.pathsep) for file in Path(place).glob("lib*.so.*")):
        name = folder / (library.name.partition(".so.")[0] + ".so")
        if not name.exists():
            name.symlink_to(library)
    return folder


def _jobs() -> int:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(len(os.sched_getaffinity(0)), memory // _MEMORY_PER_JOB))


def _build_environment(sources: Sources, step: Step, prefix: Path) -> tuple[str, Path]:
    """A throwaway venv with the build packages, and links to all that is installed here, in one tree.

    One tree, because a toolkit that comes as wheels expects its compiler beside the run-time headers.
    """
    venv.EnvBuilder(symlinks=True).create(prefix)
    python = str(prefix / "bin" / "python")
    packages = prefix / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    for part in step.build_with:
        sources.take(["install", "--only-binary", ":all:", "--no-compile"], part, part.packages, python=python)

    own = distributions([str(packages)])
    site_folders = set(site.getsitepackages())
    for folder in (Path(entry) for entry in sys.path if entry in site_folders and os.path.isdir(entry)):
        hidden = (old for name, old in distributions([str(folder)]).items() if name in own)
        skipped = {path for old in hidden for path, _ in recorded_files(old)}
        _link(folder, packages, skipped, {parent for path in skipped for parent in path.parents})
        own = distributions([str(packages)])
    return python, packages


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
