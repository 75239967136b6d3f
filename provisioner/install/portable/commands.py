"""The commands that install.sh and the Dockerfile call."""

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

from . import installed, machine
from .building import build_wheel
from .sources import Sources
from .steps import BAD_INPUT, OUTSIDE_FAILURE, Failure, Step, digest_of, read_json, read_step, say

_COMMANDS = ("check", "check-base", "fetch", "remove", "install", "wheel", "export", "verify")
_INTERRUPTED = 130


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="provisioner-") as scratch:
            _run(options, Path(scratch))
    except Failure as failure:
        say(f"error: {failure}")
        return failure.status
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
    parser.add_argument("--keep", action="append", default=[], help="a package that remove leaves alone")
    parser.add_argument("--system", action="store_true")
    parser.add_argument("--index-url")
    parser.add_argument("--find-links", action="append", default=[])
    parser.add_argument("--mirror", action="append", default=[], metavar="NAME=URL")
    return parser


def _run(options: argparse.Namespace, scratch: Path) -> None:
    root: Path = options.root.resolve()
    steps = [read_step(root / "steps" / name) for name in options.steps]
    names = [package.name for step in steps for package in step.packages]
    mirrors = dict(mirror.partition("=")[::2] for mirror in options.mirror)
    sources = Sources(
        root=root, scratch=scratch, index_url=options.index_url, mirrors=mirrors, find_links=options.find_links
    )
    if options.command == "check":
        _check_bundle(root)
        manifest = read_json(root / "manifest.json")
        for name, url in mirrors.items():
            if name not in manifest["indexes"] or not url:
                known = ", ".join(manifest["indexes"]) or "none"
                raise Failure(f"--mirror takes NAME=URL. The vendor indexes of this lock: {known}.", BAD_INPUT)
        machine.check_machine(manifest, system=options.system)
    elif options.command == "check-base":
        machine.check_base_image(read_json(root / "manifest.json"))
    elif options.command == "fetch":
        _fetch(sources, steps, options.to)
    elif options.command == "remove":
        _remove(sources, set(names) - set(options.keep))
    elif options.command == "install":
        for step in steps:
            _install(sources, step)
    elif options.command == "wheel":
        for step in steps:
            shutil.copy(build_wheel(sources, step), options.to)
    elif options.command == "export":
        installed.export(names, options.to)
    else:
        installed.verify(read_json(root / "manifest.json"), scratch)


def _check_bundle(root: Path) -> None:
    """A bundle lists the hash of each of its files. Those under wheels/ are left to `fetch`."""
    sums = root / "SHA256SUMS"
    for line in sums.read_text("utf-8", "replace").splitlines() if sums.exists() else ():
        sha256, _, name = line.partition("  ")
        if not name.startswith("wheels/") and not ((root / name).is_file() and digest_of(root / name).hex() == sha256):
            raise Failure(f"the bundle is damaged: {name} is missing, or differs from {sums}")


def _fetch(sources: Sources, steps: Sequence[Step], to: Path) -> None:
    """Check the files that are on this disk, and download the other wheels."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for step in (part for whole in steps for part in (whole, *whole.build_with)):
            files = pool.map(sources.checked_file, [step] * len(step.packages), step.packages)
            absent = [step.packages[place] for place, file in enumerate(files) if file is None]
            if absent and not step.builds:
                sources.take(["download", "--only-binary", ":all:", "--dest", str(to)], step, absent)


def _remove(sources: Sources, names: set[str]) -> None:
    """pip deletes a file with either of its owners, so those of the packages that stay are put back."""
    present = sorted(names & installed.own_names())
    if not present:
        return
    if unlisted := [name for name in present if not installed.has_file_list(name)]:
        problem = f"pip cannot remove {', '.join(unlisted)}: no list of its files exists. Nothing was removed."
        raise Failure(f"{problem} Use a fresh environment, or `provisioner sync`.")
    copies = {path: sources.scratch / f"shared-{n}" for n, path in enumerate(installed.shared_with_others(present))}
    for path, copy in copies.items():
        shutil.copy2(path, copy)
    try:
        sources.pip(["uninstall", "--yes", *present])
    finally:
        for path, copy in copies.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(str(copy), path)


def _install(sources: Sources, step: Step) -> None:
    # Forced, because pip would keep another build, or a stranger's package, of the same name and version.
    action = ["install", "--force-reinstall", "--no-warn-script-location"]
    names = {package.name for package in step.packages}
    if (names & installed.distributions().keys()) - installed.own_names():
        # A copy that is not ours to remove is left alone, and shadowed.
        _remove(sources, names - {"pip"})
        action.append("--ignore-installed")
    if step.builds:
        say(f"Building {step.packages[0].name} for {sys.executable}")
        sources.pip([*action, "--no-deps", "--no-index", str(build_wheel(sources, step))])
    else:
        sources.take([*action, "--only-binary", ":all:"], step, step.packages)
        # pip ignores the order within one call. A package that overwrites what it requires is meant to lie on top.
        buried = {name for name, other in installed.overwritten(names) if installed.requires(name, other)}
        for package in (package for package in step.packages if package.name in buried):
            sources.take([*action, "--only-binary", ":all:"], step, [package])
