"""Running pip so that each file can come from only one place."""

from __future__ import annotations

import ast
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from .steps import BAD_INPUT, OUTSIDE_FAILURE, Failure, Package, Step, digest_of

# All that is taken from the user's settings. Extra indexes, wheel folders and constraints are not.
_KEPT_SETTINGS = (
    "index-url", "cert", "client-cert", "trusted-host", "proxy", "timeout", "default-timeout", "retries",
    "keyring-provider", "cache-dir", "no-cache-dir",
)  # fmt: skip
_RUN_PIP = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('pip', run_name='__main__')"


class Sources:
    def __init__(
        self,
        *,
        root: Path,
        scratch: Path,
        index_url: str | None,
        mirrors: Mapping[str, str],
        find_links: Sequence[str],
    ) -> None:
        self.scratch = scratch
        self._root = root
        self._index_url = index_url or os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
        self._mirrors = mirrors
        self._link_pages = [place for place in find_links if "://" in place]
        self._link_folders = [Path(place).resolve() for place in find_links if "://" not in place]
        for folder in self._link_folders:
            if not folder.is_dir():
                raise Failure(f"--find-links: {folder} is not a folder", BAD_INPUT)

    def new_folder(self) -> Path:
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
        at_hand, lines, needs_index, settings = self.new_folder(), [], False, {}
        for package in packages:
            # `===`, since `==2.9.1` would also match another build such as `2.9.1+cpu`.
            wanted = f"{package.name}==={package.version}"
            if file := self.local_file(step, package):
                (at_hand / package.file).symlink_to(file)
            elif package.url:
                wanted, settings = f"{package.name} @ {package.url}", dict(self._user_settings)
            else:
                needs_index, settings = True, dict(self._user_settings)
            lines.append(f"{wanted} --hash=sha256:{package.sha256}\n")
        requirements = self.new_folder() / "requirements.txt"
        requirements.write_text("".join(lines), encoding="utf-8")
        # Addresses travel in the environment, where other users cannot read their passwords.
        settings["PIP_FIND_LINKS"] = " ".join([at_hand.as_uri(), *(self._link_pages if needs_index else [])])
        if not needs_index:
            settings["PIP_NO_INDEX"] = "1"
        elif index_url := self._index_of(step):
            settings["PIP_INDEX_URL"] = index_url
        arguments = [*action, "--no-deps", "--require-hashes", "--requirement", str(requirements)]
        try:
            self.pip(arguments, python=python, environ=environ, settings=settings)
        except Failure as failure:
            if not (needs_index and step.index):
                raise
            hint = f"These come only from the `{step.index}` index. To use a mirror: --mirror {step.index}=URL"
            raise Failure(f"{failure}\n{hint}", failure.status) from failure

    def pip(
        self,
        arguments: Sequence[str],
        *,
        python: str = sys.executable,
        environ: Mapping[str, str] | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        clean = {name: value for name, value in (environ or os.environ).items() if not name.startswith("PIP_")}
        fixed = {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_NO_INPUT": "" if sys.stdin and sys.stdin.isatty() else "1",
            "PIP_ROOT_USER_ACTION": "ignore",
            "PIP_BREAK_SYSTEM_PACKAGES": "1",  # `check` has already demanded --system.
        }
        command = [python, "-I", "-c", _RUN_PIP, self._pip_home, *arguments]
        environment = {**clean, **fixed, **(settings or {})}
        if subprocess.run(command, env=environment, stdout=sys.stderr).returncode:
            raise Failure(f"`pip {arguments[0]}` failed; its reason is above.", OUTSIDE_FAILURE)

    def _index_of(self, step: Step) -> str | None:
        url = self._index_url and re.sub(r"^[\w.-]+=", "", self._index_url)
        if step.index:
            variable = "PROVISIONER_MIRROR_" + re.sub(r"\W", "_", step.index.upper())
            url = self._mirrors.get(step.index) or os.environ.get(variable) or step.index_url
        return Path(url).resolve().as_uri() if url and "://" not in url else url

    @cached_property
    def _pip_home(self) -> str:
        """An import path that holds pip and nothing else, for any interpreter to run."""
        spec = find_spec("pip")
        if spec and spec.origin:
            home = self.new_folder()
            (home / "pip").symlink_to(Path(spec.origin).parent)
            return str(home)
        for folder in (sysconfig.get_config_var("WHEEL_PKG_DIR"), sysconfig.get_path("stdlib") + "/ensurepip/_bundled"):
            for wheel in sorted(Path(folder).glob("pip-*.whl"), reverse=True) if folder else ():
                return str(wheel)
        raise Failure(f"{sys.executable} has no pip and no ensurepip. On Debian and Ubuntu, install python3-venv.")

    @cached_property
    def _user_settings(self) -> dict[str, str]:
        command = [sys.executable, "-I", "-c", _RUN_PIP, self._pip_home, "config", "list"]
        listing = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if listing.returncode:
            raise Failure("pip cannot read its settings; `pip config list` says why.", BAD_INPUT)
        found = dict(line.partition("=")[::2] for line in listing.stdout.splitlines())
        return {
            "PIP_" + key.upper().replace("-", "_"): ast.literal_eval(found[f"{section}.{key}"])
            for section in ("global", "install", ":env:")
            for key in _KEPT_SETTINGS
            if found.get(f"{section}.{key}", "''") != "''"  # To pip, an empty value is no value.
        }
