"""The commands that install.sh, the Dockerfile and `provisioner sync` call."""

from __future__ import annotations

import argparse
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from provisioner._base.errors import ProvisionerError

from . import installed, machine
from .building import Builder
from .requested import import_requested
from .sources import Sources
from .steps import BAD_INPUT, OUTSIDE_FAILURE, Failure, Step, canonical, digest_of, read_json, read_step, say

_COMMANDS = ("check", "check-base", "check-tools", "fetch", "remove", "install", "wheel", "export", "verify")
_INTERRUPTED = 130


def main(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    options = _parser().parse_args(arguments)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="provisioner-") as scratch:
            command = getattr(_Commands(options, Path(scratch)), options.command.replace("-", "_"))
            command()
    except ProvisionerError as error:
        say(f"error: {error}")
        return int(error.exit_status)
    except OSError as error:
        say(f"error: {error}")
        return OUTSIDE_FAILURE
    except KeyboardInterrupt:
        say("error: interrupted")
        return _INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="installer", allow_abbrev=False)
    parser.add_argument("command", choices=_COMMANDS)
    parser.add_argument("steps", nargs="*")
    parser.add_argument("--root", type=Path, default=Path(__file__).absolute().parents[1], help="the lock folder")
    parser.add_argument("--to", type=Path, help="where fetch, wheel and export write")
    parser.add_argument("--future", type=Path, help="for wheel: a folder to use in place of this environment")
    parser.add_argument("--spare-pip", type=Path, help="the folder of a pip to use if this Python has none")
    parser.add_argument("--keep", action="append", default=[], help="a package that remove leaves alone")
    parser.add_argument("--system", action="store_true")
    parser.add_argument("--requested", action="store_true", help="for verify: also import what the user asked for")
    parser.add_argument("--index-url")
    parser.add_argument("--find-links", action="append", default=[])
    parser.add_argument("--mirror", action="append", default=[], metavar="NAME=URL")
    parser.add_argument("--project", action="append", default=[], metavar="NAME=DIR")
    return parser


class _Commands:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self._options = options
        self._root: Path = options.root.resolve()
        self._steps = [read_step(self._root / "steps" / name) for name in options.steps]
        self._names = [package.name for step in self._steps for package in step.packages]
        self._mirrors = _pairs(options.mirror)
        self._projects = {canonical(name): Path(folder) for name, folder in _pairs(options.project).items()}
        self._sources = Sources(
            root=self._root,
            scratch=scratch,
            index_url=options.index_url,
            mirrors=self._mirrors,
            find_links=options.find_links,
            spare_pip=options.spare_pip,
        )
        self._builder = Builder(self._sources, self._root, self._projects, options.future)

    def check(self) -> None:
        """Check the options, the bundle if this is one, and the machine."""
        _check_bundle(self._root)
        manifest = self._manifest()
        for name, url in self._mirrors.items():
            if name not in manifest["indexes"] or not url:
                known = ", ".join(manifest["indexes"]) or "none"
                raise Failure(f"--mirror takes NAME=URL. The vendor indexes of this lock: {known}.", BAD_INPUT)
        if self._projects.keys() - manifest["projects"]:
            known = ", ".join(manifest["projects"]) or "none"
            raise Failure(f"--project takes NAME=DIR. The local projects of this lock: {known}.", BAD_INPUT)
        machine.check_machine(manifest, system=self._options.system)

    def check_base(self) -> None:
        machine.check_base_image(self._manifest())

    def check_tools(self) -> None:
        machine.check_tools(self._manifest())

    def fetch(self) -> None:
        """Check the files that are on this disk, and download the other wheels."""
        action = ["download", "--only-binary", ":all:", "--dest", str(self._options.to)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for step in (part for whole in self._steps for part in (whole, *whole.build_with)):
                files = pool.map(self._sources.checked_file, [step] * len(step.packages), step.packages)
                absent = [step.packages[place] for place, file in enumerate(files) if file is None]
                if step.builds:
                    self._builder.check_source(step)
                elif absent:
                    self._sources.take(action, step, absent)

    def remove(self) -> None:
        self._remove(set(self._names) - set(self._options.keep))

    def install(self) -> None:
        for step in self._steps:
            self._install(step)
            for package in step.packages:
                if package.direct_url:
                    installed.record_origin(package.name, package.direct_url)

    def wheel(self) -> None:
        for step in self._steps:
            shutil.copy(self._builder.build(step), self._options.to)

    def export(self) -> None:
        installed.export(self._names, self._options.to)

    def verify(self) -> None:
        installed.verify(self._manifest(), self._sources.scratch)
        if self._options.requested:
            import_requested(self._manifest(), self._sources.scratch)

    def _manifest(self) -> dict[str, Any]:
        return read_json(self._root / "manifest.json")

    def _remove(self, names: set[str]) -> None:
        """pip deletes a file with either of its owners, so those of the packages that stay are put back."""
        present = sorted(names & installed.own_names())
        if not present:
            return
        unlisted = [name for name in present if not installed.has_file_list(name)]
        if unlisted:
            problem = f"pip cannot remove {', '.join(unlisted)}: no list of its files exists. Nothing was removed."
            raise Failure(f"{problem} Use a fresh environment, or `provisioner sync`.")
        folder = self._sources.new_folder()
        copies = {path: folder / str(number) for number, path in enumerate(installed.shared_with_others(present))}
        for path, copy in copies.items():
            shutil.copy2(path, copy)
        try:
            self._sources.pip(["uninstall", "--yes", *present])
        finally:
            for path, copy in copies.items():
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(str(copy), path)

    def _install(self, step: Step) -> None:
        # Forced, because pip would keep another build, or a stranger's package, of the same name and version.
        action = ["install", "--force-reinstall", "--no-warn-script-location"]
        names = [package.name for package in step.packages]
        if (installed.distributions().keys() & names) - installed.own_names():
            # A copy that is not ours to remove is left alone, and shadowed.
            self._remove(set(names) - {"pip"})
            action.append("--ignore-installed")
        if step.builds:
            say(f"Building {names[0]} for {sys.executable}")
            # By name, so that pip does not record the wheel's temporary path as its origin.
            links = {"PIP_FIND_LINKS": self._builder.build(step).parent.as_uri()}
            self._sources.pip([*action, "--no-deps", "--no-index", "--pre", names[0]], settings=links)
            return
        action += ["--only-binary", ":all:"]
        self._sources.take(action, step, step.packages)
        # The later package wins a shared file, and pip keeps no order within one call.
        won = installed.files_won(names)
        for package in step.packages:
            if not all(installed.has_recorded_bytes(*file) for file in won.get(package.name, {}).items()):
                self._sources.take(action, step, [package])


def _pairs(arguments: Sequence[str]) -> dict[str, str]:
    return {name: value for name, _, value in (argument.partition("=") for argument in arguments)}


def _check_bundle(root: Path) -> None:
    """A bundle lists the hash of each of its files. Those under wheels/ are left to `fetch`."""
    sums = root / "SHA256SUMS"
    for line in sums.read_text("utf-8", "replace").splitlines() if sums.exists() else ():
        sha256, _, name = line.partition("  ")
        if name.startswith("wheels/"):
            continue
        if not (root / name).is_file() or digest_of(root / name).hex() != sha256:
            raise Failure(f"the bundle is damaged: {name} is missing, or differs from {sums}")
