"""Running today's installer in another interpreter, for the parts of a lock that `sync` does not do itself."""

from __future__ import annotations

import os
import shutil
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from provisioner._base import process
from provisioner._base.errors import OutsideError, ProvisionerError
from provisioner._base.text import hide_secrets
from provisioner.catalog.images import Images
from provisioner.install.folder import is_bundle
from provisioner.install.portable.building import unpack_project
from provisioner.install.portable.installed import import_check
from provisioner.install.step_files import INSTALLER, MANIFEST_FILE, file_name, needed_by, render_manifest, render_step
from provisioner.lockfile.model import Lock, LockedPackage, Step

_LOG_LINES = 60
_IMPORT_SECONDS = 600


@dataclass(frozen=True)
class Installer:
    """The installer of one lock, for one interpreter. Nothing here changes that interpreter's environment."""

    python: Path
    lock: Lock
    folder: Path

    def check_tools(self, steps: Sequence[Step], images: Images) -> None:
        """Raise an error unless the system has the programs and headers that these steps need."""
        with self._scratch() as root:
            (root / MANIFEST_FILE).write_text(render_manifest(self.lock, images, {}, steps), encoding="utf-8")
            done = self._run(root, "check-tools")
        if done.status:
            raise ProvisionerError(done.stderr.strip().removeprefix("error: "), hint="Nothing was changed.")

    def build_wheel(self, step: Step, files: Mapping[str, Path], future: Path | None, to: Path) -> Path:
        """Build a step's wheel into the folder `to`.

        `files` holds the step's checked files by name, but for a local project that lies in its own folder. `future`
        is laid out like the environment, and stands in for it.
        """
        package = self.lock.by_name[step.packages[0]]
        options: list[str | Path] = ["--future", future] if future else []
        our_pip = find_spec("pip")
        if our_pip and our_pip.origin and self.lock.target.python == sysconfig.get_python_version():
            options += ["--spare-pip", Path(our_pip.origin).parent]  # It is compiled already, and ensurepip's is not.
        if package.project and (package.project.editable or file_name(package) not in files):
            options += ["--project", f"{package.name}={self._project_folder(package, files)}"]
            files = {name: path for name, path in files.items() if name != file_name(package)}
        with self._scratch() as root:
            self._lay_out(step, files, root)
            (root / "built").mkdir()
            done = self._run(root, "wheel", step.name, "--to", root / "built", *options)
            if done.status:
                log = "\n".join(done.stderr.splitlines()[-_LOG_LINES:])
                raise OutsideError(hide_secrets(f"building `{package.name}` failed:\n{log}"))
            (wheel,) = (root / "built").iterdir()
            return Path(shutil.move(wheel, to / wheel.name))

    def import_error(self, module: str) -> list[str]:
        """Import a module as install.sh does at its end. Return the last lines of the error, if there is one."""
        command, environment = import_check(str(self.python), module, self.lock.variables)
        with self._scratch() as folder:
            try:
                done = process.run(command, cwd=folder, env=environment, timeout=_IMPORT_SECONDS)
            except OutsideError as error:
                return [str(error)]
        if not done.status:
            return []
        return done.stderr.strip().splitlines()[-5:] or [f"it ended with status {done.status}"]

    def _project_folder(self, package: LockedPackage, files: Mapping[str, Path]) -> Path:
        assert package.project
        if is_bundle(self.folder):
            return unpack_project(files[file_name(package)], self.folder.resolve(), package.name)
        return self.folder.resolve() / package.project.path

    def _lay_out(self, step: Step, files: Mapping[str, Path], root: Path) -> None:
        """Put the step's file and its packages where they lie in an image's build context."""
        folder = root / "steps" / step.name
        folder.mkdir(parents=True)
        (folder / "step.json").write_text(render_step(self.lock, step, {}), encoding="utf-8")
        for package in needed_by(self.lock, step):
            name = file_name(package)
            link = root / package.file.path if package.file and package.file.path else folder / name
            if name in files and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(files[name].absolute())

    def _run(self, root: Path, *arguments: str | Path) -> process.Finished:
        return process.run([self.python, "-B", INSTALLER, *arguments, "--root", root], own_group=True)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="provisioner-") as folder:
            yield Path(folder)
