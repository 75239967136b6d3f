"""What conda says that it installed. The collector embeds this, so it runs on Python 3.8."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from provisioner._base.files import list_folder, read_small
from provisioner.environment.records import digest_of_file, record_digest

_METADATA_FOLDER = re.compile(r'site-packages/([^/"]+\.(?:dist|egg)-info)[/"]')
_SHA256 = re.compile(r"[0-9a-f]{64}")


class CondaPackage:
    """One file of conda-meta. These are large, so they are parsed only where their files matter."""

    def __init__(self, prefix: str, file_name: str) -> None:
        self.name = file_name.rsplit("-", 2)[0]
        self._prefix = prefix
        self._text = read_small(os.path.join(prefix, "conda-meta", file_name)) or ""
        self.metadata_folders = set(_METADATA_FOLDER.findall(self._text))

    def paths(self) -> list[str]:
        """Return the absolute path of each of its files."""
        files = self._parsed().get("files")
        names = files if isinstance(files, list) else []
        return [os.path.join(self._prefix, name) for name in names if isinstance(name, str)]

    def is_replaced(self, site: str) -> bool:
        """Say whether pip has uninstalled or upgraded it. conda's list does not change when that happens."""
        folders = [os.path.join(site, folder) for folder in self.metadata_folders]
        return bool(folders) and not any(map(os.path.exists, folders))

    def count_changed_files(self) -> int:
        """Count the files that are missing, or whose bytes are not those that conda wrote."""
        return sum(digest_of_file(path) != digest for path, digest in self._digests())

    def _digests(self) -> Iterator[tuple[str, str]]:
        listing = self._parsed().get("paths_data")
        entries = listing.get("paths") if isinstance(listing, dict) else None
        # For a pure Python package, some versions of conda list paths from site-packages on.
        placed = {path[path.find("site-packages/") :]: path for path in self.paths() if "site-packages/" in path}
        for entry in entries if isinstance(entries, list) else ():
            if not isinstance(entry, dict):
                continue
            name = str(entry.get("_path"))
            sha256 = str(entry.get("sha256_in_prefix") or entry.get("sha256"))
            if _SHA256.fullmatch(sha256) and not name.endswith(".pyc"):
                yield (
                    placed.get(name) or os.path.join(self._prefix, name),
                    record_digest("sha256", bytes.fromhex(sha256)),
                )

    def _parsed(self) -> dict[str, Any]:
        try:
            data = json.loads(self._text)
        except (ValueError, RecursionError):
            return {}
        return data if isinstance(data, dict) else {}


def conda_packages(prefix: str) -> Iterator[CondaPackage]:
    """Return the packages that conda lists in a prefix, or none if the prefix is not conda's."""
    for name in list_folder(os.path.join(prefix, "conda-meta")):
        if name.endswith(".json"):
            yield CondaPackage(prefix, name)
