"""What a bundle holds beyond the lock that it was made from."""

from __future__ import annotations

from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.text import read_text
from provisioner.install.step_files import Bundled, file_name, installed_packages
from provisioner.lockfile.model import Lock, LockedFile, LockedPackage
from provisioner.lockfile.validation import checked

SUMS_FILE = "SHA256SUMS"


def is_bundle(folder: Path) -> bool:
    """Say whether this lock folder is a bundle."""
    return (folder / SUMS_FILE).is_file() and (folder / "manifest.json").is_file()


def bundled_path(package: LockedPackage) -> str:
    """Return where a bundle holds the package's file."""
    return f"wheels/{file_name(package)}"


def bundled_files(folder: Path, lock: Lock) -> Bundled:
    """What a bundle says it holds; nothing for a plain lock."""
    if not is_bundle(folder):
        return {}
    sums = read_sums(folder)
    return {
        file_name(package): LockedFile(
            name=file_name(package),
            sha256=package.file.sha256 if package.file else sums.get(bundled_path(package), ""),
            path=bundled_path(package),
        )
        for package in installed_packages(lock)
    }


def read_sums(folder: Path) -> dict[str, str]:
    """Return the hash of each file of a bundle, by its path."""
    lines = (line.partition("  ") for line in read_text(folder / SUMS_FILE).splitlines())
    try:
        return {checked(path, "path inside the lock"): checked(sha256, "SHA-256") for sha256, _, path in lines}
    except InputError as error:
        raise InputError(f"`{folder / SUMS_FILE}` is damaged: {error}") from error
