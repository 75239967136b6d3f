"""Running pip so that each file can come from only one place."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from provisioner._base.masking import hide_secrets

from .network import OTHER_CERTIFICATE_VARIABLES, Network
from .steps import BAD_INPUT, OUTSIDE_FAILURE, Failure, Package, Step, digest_of

_RUN_PIP = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('pip', run_name='__main__')"


class Sources:
    """Finds the locked files, and hands exactly those to pip."""

    def __init__(
        self,
        *,
        root: Path,
        scratch: Path,
        index_url: str | None,
        mirrors: Mapping[str, str],
        find_links: Sequence[str],
        spare_pip: Path | None = None,
    ) -> None:
        self.scratch = scratch
        self._root = root
        self._spare_pip = spare_pip
        link_pages = [place for place in find_links if "://" in place]
        self._network = Network(root, scratch, index_url, mirrors, link_pages)
        self._link_folders = [Path(place).resolve() for place in find_links if "://" not in place]
        for folder in self._link_folders:
            if not folder.is_dir():
                raise Failure(f"--find-links: {folder} is not a folder", BAD_INPUT)

    def new_folder(self) -> Path:
        """Make an empty folder that is deleted when the installer ends."""
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def local_file(self, step: Step, package: Package) -> Path | None:
        """The package's file, if it is on this disk. Its bytes are not yet checked."""
        if package.path:
            if not (self._root / package.path).is_file():
                raise Failure(f"{package.path} is missing from {self._root}")
            return self._root / package.path
        folders = [step.folder, *(self._link_folders if package.sha256 else [])]
        return next((folder / package.file for folder in folders if (folder / package.file).is_file()), None)

    def checked_file(self, step: Step, package: Package) -> Path | None:
        """Return the package's file if it is on this disk, after checking its hash."""
        file = self.local_file(step, package)
        if file and package.sha256 and (found := digest_of(file).hex()) != package.sha256:
            raise Failure(f"{file} is not the locked file: its SHA-256 is {found}, and should be {package.sha256}")
        return file

    def take(
        self,
        action: Sequence[str],
        step: Step,
        packages: Sequence[Package],
        *,
        python: str = sys.executable,
        environ: Mapping[str, str] | None = None,
    ) -> None:
        """Run `pip ACTION` on exactly these files."""
        at_hand = self.new_folder()
        by_name, by_address, on_index = [], [], []
        for package in packages:
            file = self.local_file(step, package) or self._linked_file(package)
            if file:
                (at_hand / package.file).symlink_to(file)
            if file or not package.url:
                by_name.append(_by_name(package))
            else:
                url = self._network.whole_address(package.file) or package.url
                by_address.append(f"{package.name} @ {url} --hash=sha256:{package.sha256}")
            if not file and not package.url:
                on_index.append(package.name)
        if on_index:
            settings = self._network_with_pip().for_index(step, on_index)
        else:
            settings = self._network_with_pip().for_links() if by_address else {"PIP_NO_INDEX": "1"}
        settings["PIP_FIND_LINKS"] = f"{at_hand.as_uri()} {settings.get('PIP_FIND_LINKS', '')}".strip()
        try:
            self.pip([*action, *self._exactly(by_name + by_address)], python=python, environ=environ, settings=settings)
        except Failure as failure:
            hints = self._network.explain_failure() if on_index or by_address else ""
            if on_index and step.index:
                hints += f"\nThese come only from the `{step.index}` index. To use a mirror: --mirror {step.index}=URL"
            if by_address:
                hints += "\nIf a file's address needs a token, give the whole address with --find-links."
            raise Failure(f"{failure}{hints}", failure.exit_status) from failure

    def pip(
        self,
        arguments: Sequence[str],
        *,
        python: str = sys.executable,
        environ: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        """Run pip with none of the user's settings but those in `settings`."""
        dropped = ("PIP_", *(OTHER_CERTIFICATE_VARIABLES if "PIP_CERT" in (settings or {}) else ()))
        clean = {name: value for name, value in (environ or os.environ).items() if not name.startswith(dropped)}
        fixed = {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_INPUT": "" if sys.stdin and sys.stdin.isatty() else "1",
            "PIP_PROGRESS_BAR": "off",
            "COLUMNS": "1000",  # An address that pip wraps could not be masked.
            "PIP_ROOT_USER_ACTION": "ignore",
            "PIP_BREAK_SYSTEM_PACKAGES": "1",  # `check` has already demanded --system.
        }
        command = [python, "-I", "-c", _RUN_PIP, self._pip_home, *arguments]
        environment = {**clean, **fixed, **(settings or {})}
        if _run_masked(command, environment):
            raise Failure(f"`pip {arguments[0]}` failed; its reason is above.", OUTSIDE_FAILURE)

    def _exactly(self, lines: Sequence[str]) -> list[str]:
        requirements = self.new_folder() / "requirements.txt"
        requirements.write_text("\n".join(lines) + "\n", encoding="utf-8")
        return ["--no-deps", "--require-hashes", "--requirement", str(requirements)]

    def _linked_file(self, package: Package) -> Path | None:
        """As in `sync`, a `--find-links` address wins over a file's recorded one, which may lack its token."""
        if not package.url or not package.file.endswith(".whl") or not self._network.link_pages:
            return None
        folder = self.new_folder()
        settings = self._network_with_pip().for_links()
        action = ["download", "--quiet", "--quiet", "--quiet", "--dest", str(folder)]
        with suppress(Failure):
            self.pip([*action, *self._exactly([_by_name(package)])], settings=settings)
        return folder / package.file if (folder / package.file).is_file() else None

    def _network_with_pip(self) -> Network:
        """The settings need pip's TOML reader and certificates, even in an environment that has no pip."""
        if not find_spec("pip"):
            sys.path.append(self._pip_home)
        return self._network

    @cached_property
    def _pip_home(self) -> str:
        """An import path that holds pip and nothing else, for any interpreter to run."""
        spec, home = find_spec("pip"), self.new_folder()
        installed = Path(spec.origin).parent if spec and spec.origin else self._spare_pip
        if installed:
            (home / "pip").symlink_to(installed)
            return str(home)
        for folder in (sysconfig.get_config_var("WHEEL_PKG_DIR"), sysconfig.get_path("stdlib") + "/ensurepip/_bundled"):
            for wheel in sorted(Path(folder).glob("pip-*.whl"), reverse=True) if folder else ():
                # From the zip, each run would compile all of pip again.
                shutil.unpack_archive(wheel, home, "zip")
                return str(home)
        raise Failure(f"{sys.executable} has no pip and no ensurepip. On Debian and Ubuntu, install python3-venv.")


def _by_name(package: Package) -> str:
    """`===`, since `==2.9.1` would also match another build such as `2.9.1+cpu`."""
    return f"{package.name}==={package.version} --hash=sha256:{package.sha256}"


def _run_masked(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run pip and return its status. It prints addresses with their tokens, so its output is masked."""
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        pending = b""
        try:
            while chunk := os.read(process.stdout.fileno(), 1 << 16):
                pending += chunk
                # Text that ends in a colon is a question for a user name, which cannot wait for its line's end.
                end = len(pending) if pending.endswith(b": ") else pending.rfind(b"\n") + 1
                _show(pending[:end])
                pending = pending[end:]
        except BaseException:
            process.terminate()
            raise
        _show(pending)
    return process.returncode


def _show(output: bytes) -> None:
    sys.stderr.write(hide_secrets(output.decode(errors="replace")))
    sys.stderr.flush()
