"""Finding a project's files on the one index that it belongs to."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from urllib.parse import quote

from provisioner._base.errors import OutsideError, unknown_name
from provisioner._base.parallel import Once
from provisioner.index.http import Http, HttpError, local_path
from provisioner.index.pages import ACCEPT, IndexFile, parse_page
from provisioner.index.settings import DEFAULT_INDEX, Indexes, as_url, discover_connection, mirror_variable


class IndexClient:
    """`vendor_urls` names the vendors' indexes; a mirror replaces one. Safe to share between threads."""

    def __init__(self, indexes: Indexes, vendor_urls: Mapping[str, str]) -> None:
        connection = discover_connection(indexes.index_url)
        self.http = Http(connection)
        for name in indexes.mirrors:
            if name not in vendor_urls:
                raise unknown_name("vendor index", name, vendor_urls)
        urls = {
            name: as_url(indexes.mirrors.get(name) or os.environ.get(mirror_variable(name)) or url)
            for name, url in vendor_urls.items()
        }
        urls[DEFAULT_INDEX] = connection.index_url
        self.urls = {name: self.http.remember_credentials(url).rstrip("/") for name, url in urls.items()}
        self._find_links = [self.http.remember_credentials(as_url(place)) for place in indexes.find_links]
        self._pages: Once[list[IndexFile]] = Once()

    def files(self, project: str, index: str = DEFAULT_INDEX) -> list[IndexFile]:
        """The project's files on that index; empty if it does not have the project."""
        url = f"{self.urls[index]}/{project}/"
        try:
            return self._pages.get(url, lambda: self._read_page(url))
        except HttpError as error:
            if error.status == 404:
                return []
            if index != DEFAULT_INDEX and error.hint is None:
                error.hint = f"`{project}` comes only from the `{index}` index. To use a mirror: --mirror {index}=URL"
            raise

    def linked_files(self, project: str) -> list[IndexFile]:
        """The project's files in the `--find-links` places."""
        prefix = re.compile(re.escape(project).replace(r"\-", "[-_.]+") + r"-\d", re.IGNORECASE)
        return [file for place in self._find_links for file in self._linked(place) if prefix.match(file.name)]

    def locate(self, project: str, file_name: str, index: str = DEFAULT_INDEX, sha256: str | None = None) -> IndexFile:
        """Find a known file by name: in the `--find-links` places first, so that they work offline."""
        for files in (self.linked_files, lambda name: self.files(name, index)):
            for file in files(project):
                if file.name == file_name and (sha256 is None or file.sha256 in (None, sha256)):
                    return file
        which = " with the expected hash" if sha256 else ""
        raise OutsideError(f"{self.urls[index]} does not list `{file_name}`{which}")

    def _linked(self, place: str) -> list[IndexFile]:
        return self._pages.get(place, lambda: self._read_page(place))

    def _read_page(self, url: str) -> list[IndexFile]:
        path = local_path(url)
        if path is None:
            reply = self.http.get(url, {"Accept": ACCEPT, "Accept-Encoding": "gzip"})
            return parse_page(reply.url, reply.headers.get("Content-Type", ""), reply.body)
        if not path.exists():
            raise HttpError(url, "no such folder", 404)
        page = path / "index.html" if path.is_dir() else path
        if page.is_file():
            return parse_page(page.as_uri(), "text/html", page.read_bytes())
        entries = sorted(entry for entry in path.iterdir() if entry.is_file())
        return [IndexFile(e.name, path.as_uri() + "/", quote(e.name), size=e.stat().st_size) for e in entries]
