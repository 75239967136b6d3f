"""Finding a project's files on the one index that it belongs to."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from provisioner._base.errors import OutsideError, unknown_name
from provisioner._base.masking import hide_url
from provisioner._base.parallel import Once
from provisioner.index.discovery import find_mirror, page_url
from provisioner.index.http import Http, HttpError, local_path
from provisioner.index.pages import ACCEPT, IndexFile, Page, parse_page
from provisioner.index.settings import as_url, discover_connection
from provisioner.index.spool import Spool
from provisioner.model.indexes import DEFAULT_INDEX, Indexes

_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".tar.bz2", ".zip")


class IndexClient:
    """`vendor_urls` names the vendors' indexes; a mirror replaces one. Safe to share between threads."""

    def __init__(self, indexes: Indexes, vendor_urls: Mapping[str, str]) -> None:
        connection = discover_connection(indexes.index_url, indexes.settings_folder)
        assert connection.index_url
        self.http = Http(connection)
        for name in indexes.mirrors:
            if name not in vendor_urls:
                raise unknown_name("vendor index", name, vendor_urls)
        mirrors = {name: url for name in vendor_urls if (url := find_mirror(name, indexes.mirrors, connection))}
        urls = {DEFAULT_INDEX: connection.index_url, **vendor_urls, **mirrors}
        self.urls = {name: self._address(url).rstrip("/") for name, url in urls.items()}
        self._may_be_flat = {*mirrors, *([DEFAULT_INDEX] if connection.index_is_flat else [])}
        self._turned_off = urls.keys() - mirrors.keys() if connection.no_index else set()
        self._find_links = [self._address(place) for place in indexes.find_links]
        self._pages: Once[Page] = Once()
        self._spool = Spool()

    def files(self, project: str, index: str = DEFAULT_INDEX) -> list[IndexFile]:
        """Return the project's files on that index, or none if it does not have the project."""
        return self.page(project, index).files

    def page(self, project: str, index: str = DEFAULT_INDEX) -> Page:
        """Fetch the project's page. It is parsed only when its files are asked for."""
        if index in self._turned_off:
            return Page(list)
        with _naming_the_mirror(project, index):
            page = self._project_page(project, index)

        def parse() -> list[IndexFile]:
            with _naming_the_mirror(project, index):
                return page.files

        return Page(parse, page.url, page.sha256)

    def linked_files(self, project: str) -> list[IndexFile]:
        """Return the project's files in the `--find-links` places."""
        return [file for place in self._find_links for file in _of_project(project, self._page(place).files)]

    def locate(self, project: str, file_name: str, index: str = DEFAULT_INDEX, sha256: str | None = None) -> IndexFile:
        """Find a known file by name: in the `--find-links` places first, so that they work offline."""
        for files in (self.linked_files, lambda name: self.files(name, index)):
            for file in files(project):
                if file.name == file_name and (sha256 is None or file.sha256 in (None, sha256)):
                    return file
        which = " with the expected hash" if sha256 else ""
        if index in self._turned_off:
            raise OutsideError(f"no index is in use, and no `--find-links` place has `{file_name}`{which}")
        raise OutsideError(f"{hide_url(self.urls[index])} does not list `{file_name}`{which}")

    def _address(self, location: str) -> str:
        return self.http.remember_credentials(as_url(location))

    def _project_page(self, project: str, index: str) -> Page:
        try:
            return self._page(page_url(self.urls[index], project))
        except HttpError as error:
            # An index in a storage bucket, as PyTorch's is, answers 403 for a page that it lacks.
            may_be_absent = error.status == 403 and index != DEFAULT_INDEX and not error.sent_login
            if error.status != 404 and not may_be_absent:
                raise
            denial = error if may_be_absent else None
        if not denial and index not in self._may_be_flat:
            return Page(list)
        try:
            flat = self._page(page_url(self.urls[index]))
        except HttpError as error:
            if denial and error.status != 404:  # Its own page is denied too, as by a firewall.
                raise denial from None
            if error.status not in (403, 404):
                raise
            return Page(list)
        return Page(lambda: _of_project(project, flat.files))

    def _page(self, url: str) -> Page:
        return self._pages.get(url, lambda: self._read_page(url))

    def _read_page(self, url: str) -> Page:
        path = local_path(url)
        if path is not None and not path.exists():
            raise HttpError(url, "no such folder", 404)
        name = unquote(urlsplit(url).path).rpartition("/")[2]
        if name.endswith(_ARCHIVES):  # As in pip, a place may be one file.
            return Page(lambda: [IndexFile(name, url, url)])
        if path is not None:
            return Page(partial(_local_files, path))
        reply = self.http.get(url, {"Accept": ACCEPT, "Accept-Encoding": "gzip"})
        parse = partial(self._parse, reply.url, reply.headers.get("Content-Type", ""), self._spool.keep(reply.body))
        return Page(parse, reply.url, hashlib.sha256(reply.body).hexdigest())

    def _parse(self, url: str, content_type: str, body: Callable[[], bytes]) -> list[IndexFile]:
        files = parse_page(url, content_type, body())
        for file in files:
            if file.other_hash:
                self.http.expect_hash(file.url, file.other_hash)
        return files


@contextmanager
def _naming_the_mirror(project: str, index: str) -> Iterator[None]:
    try:
        yield
    except HttpError as error:
        is_blocked = error.status == 403 and not error.sent_login
        if index != DEFAULT_INDEX and (error.hint is None or is_blocked):
            error.hint = f"`{project}` comes only from the `{index}` index. To use a mirror: --mirror {index}=URL"
        raise


def _local_files(path: Path) -> list[IndexFile]:
    page = path / "index.html" if path.is_dir() else path
    if page.is_file():
        return parse_page(page.as_uri(), "text/html", page.read_bytes())
    entries = sorted(entry for entry in path.iterdir() if entry.is_file())
    return [IndexFile(e.name, path.as_uri() + "/", quote(e.name), size=e.stat().st_size) for e in entries]


def _of_project(project: str, files: list[IndexFile]) -> list[IndexFile]:
    prefix = re.compile(re.escape(project).replace(r"\-", "[-_.]+") + r"-\d", re.IGNORECASE)
    return [file for file in files if prefix.match(file.name)]
