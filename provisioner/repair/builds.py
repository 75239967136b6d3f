"""A lock's source builds, made against the environment as it will be, before it is touched."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from provisioner._base.errors import ProvisionerError
from provisioner._base.events import Reporter
from provisioner._base.files import is_below
from provisioner._base.storage import cache_folder, sha256_of
from provisioner.doctor.drift import identity
from provisioner.environment.snapshot import Snapshot
from provisioner.lockfile.model import Lock, LockedPackage, Step
from provisioner.repair.creation import create_venv
from provisioner.repair.wheels import Wheels


def build_step(lock: Lock, name: str) -> Step:
    return next(step for step in lock.steps if name in step.packages)


def build_key(lock: Lock, name: str) -> str:
    """Covers all that the wheel was built from and against, except the user's own light packages."""
    step = build_step(lock, name)
    earlier = [s for s in lock.steps[: lock.steps.index(step)] if step.layer == "app" or s.layer == "stack"]
    names = {name, *(other for s in earlier for other in s.packages)}
    against = [p for p in lock.packages if p.name in names or p.origin == "provided"]
    inputs = sorted(
        (p.name, p.version, identity(p), (p.git and p.git.subdirectory) or "") for p in (*against, *lock.build_packages)
    )
    settings = (name, lock.target.python, lock.target.arch, sorted(step.variables.items()), step.path)
    return hashlib.sha256(repr((inputs, settings)).encode()).hexdigest()


def cached_build(lock: Lock, name: str, snapshot: Snapshot) -> Path | None:
    return next(_cache(lock, name, snapshot).glob("*.whl"), None)


def _cache(lock: Lock, name: str, snapshot: Snapshot) -> Path:
    # Machines with different systems may share a home folder.
    return cache_folder("builds") / f"{build_key(lock, name)}-glibc{snapshot.interpreter.glibc}"


def build(
    lock: Lock,
    name: str,
    snapshot: Snapshot,
    future: Mapping[str, str],
    wheels: Wheels,
    scratch: Path,
    report: Reporter,
) -> Path:
    """`future` maps each path that the environment will have to where its bytes are now."""
    from provisioner.install.source_build import build_wheel

    package, python = lock.by_name[name], snapshot.interpreter
    tools = wheels.each(lambda tool: wheels.fetch(wheels.locked(tool)), lock.build_packages)
    source = package.git or wheels.fetch(wheels.locked(package))
    shared = python.kind != "venv" or any(site.kind == "base" for site in snapshot.sites)
    stand_in = create_venv(Path(python.executable), scratch, system_site=shared)
    places = {
        python.paths[key]: scratch / "lib" / f"python{python.python}" / "site-packages"
        for key in ("purelib", "platlib")
    }
    places[python.paths["scripts"]] = scratch / "bin"
    for path, now in future.items():
        if root := next((root for root in places if is_below(path, root)), None):
            _link(now, places[root] / path[len(root) + 1 :])
    cache = _cache(lock, name, snapshot)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as out:
        checkout = _bundled_checkout(package, wheels.lock_folder)
        built = build_wheel(
            stand_in, build_step(lock, name), source, tools, Path(out), checkout=checkout, report=report
        )
        wheel = built.replace(cache / built.name)
    shutil.rmtree(scratch)
    return wheel


def _link(source: str, to: Path) -> None:
    """A hard link where possible, since a library finds its neighbours from its real path."""
    if os.path.isfile(source) and not os.path.lexists(to):
        to.parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source, to)
        except OSError:
            to.symlink_to(source)


def _bundled_checkout(package: LockedPackage, folder: Path | None) -> Path | None:
    from provisioner.install.folder import bundled_path, is_bundle, read_sums

    if not (package.git and folder and is_bundle(folder)):
        return None
    archive = folder / bundled_path(package)
    if not archive.is_file() or sha256_of(archive) != read_sums(folder).get(bundled_path(package)):
        raise ProvisionerError(f"the bundle `{folder}` is damaged: `{bundled_path(package)}` is missing or changed")
    return archive
