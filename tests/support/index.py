"""A package index on loopback, which can be told to misbehave."""

import base64
import gzip
import hashlib
import io
import json
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

from packaging.utils import canonicalize_name


class LoopbackIndex:
    def __init__(self, tls=None):
        self.artifacts = {}
        self.yanked = set()
        self.uploaded = {}  # file name: date
        self.requires_python = {}  # by file name, for JSON pages
        self.requests = []
        self.bytes_sent = 0
        self.html_only = False
        self.lists_hashes = True
        self.ranges = True
        self.login = None  # "user:password"
        self.prefix = ""  # a path that stands before every other, such as a token
        self.signature = None  # a query that the links carry and each file demands
        self.flat = False  # the index's own page lists every file, and projects have no pages
        self.hash_name = "sha256"
        self.suffix_range_status = None  # the answer to a range such as `bytes=-100`
        self.gzips_files = False
        self.missing_status = 404
        self.retry_after = 0
        self.page_headers = {}  # for JSON pages; an ETag gets its value from the page
        self.logins_seen = []
        self.user_agent = None
        self._faults = []
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.index = self
        self._server.tls = tls
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    @property
    def url(self):
        return f"{self.origin}{self.prefix}/simple"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def add(self, *artifacts, uploaded=None):
        self.uploaded.update((artifact.name, uploaded) for artifact in artifacts if uploaded)
        self.artifacts.update((artifact.name, artifact) for artifact in artifacts)
        return self

    def file_url(self, artifact):
        return f"{self.origin}{self.prefix}{self._file_path(artifact)}"

    def _file_path(self, artifact):
        return f"/files/{quote(artifact.name)}" + (f"?{self.signature}" if self.signature else "")

    def _hashes(self, artifact):
        return {self.hash_name: hashlib.new(self.hash_name, artifact.data).hexdigest()} if self.lists_hashes else {}

    def _link(self, artifact):
        href = f"{self.prefix}{self._file_path(artifact)}"
        href += "".join(f"#{name}={value}" for name, value in self._hashes(artifact).items())
        return f'<a href="{href}"{" data-yanked" if artifact.name in self.yanked else ""}>{artifact.name}</a>'

    def _listed(self, project):
        return [artifact for artifact in self.artifacts.values() if canonicalize_name(artifact.project) == project]

    def fail(self, fault, *, path="", times=10**6):
        """Answer paths that hold `path` with a status number, or with "hang", "drip", "cut" or "wrong-bytes".

        A fault that is an address is a redirect to it. One that is HTML or JSON is sent as a page of no stated length.
        """
        self._faults.append([fault, path, times])

    def _next_fault(self, path):
        for entry in self._faults:
            if entry[1] in path and entry[2] > 0:
                entry[2] -= 1
                return entry[0]
        return None


class PyTorchIndex(LoopbackIndex):
    """Shaped like download.pytorch.org, which is a storage bucket with generated pages.

    It has only HTML pages, with metadata files, and its files are on another host. It answers 403 for what it lacks,
    and for a `+` that is not written as `%2B`. The files in `root_level` are listed for every build, and those in
    `unhashed` have no hash.
    """

    def __init__(self):
        super().__init__()
        self.html_only = True
        self.missing_status = 403
        self.root_level = set()
        self.unhashed = set()
        self.has_metadata_files = True
        self._files_server = _Server(("127.0.0.1", 0), _Handler)
        self._files_server.index = self

    def __enter__(self):
        threading.Thread(target=self._files_server.serve_forever, args=(0.01,), daemon=True).start()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self._files_server.shutdown()
        self._files_server.server_close()

    def add_root_level(self, *artifacts):
        self.root_level.update(artifact.name for artifact in artifacts)
        return self.add(*artifacts)

    def file_url(self, artifact):
        return f"http://localhost:{self._files_server.server_port}{self._file_path(artifact)}"

    def _link(self, artifact):
        hashed = self.lists_hashes and artifact.name not in self.unhashed
        attributes = f'href="{self.file_url(artifact)}{f"#sha256={artifact.sha256}" if hashed else ""}"'
        if artifact.name.endswith(".whl") and artifact.name not in self.root_level:
            digest = hashlib.sha256(_metadata_of(artifact)).hexdigest()
            attributes += f' data-dist-info-metadata="sha256={digest}" data-core-metadata="sha256={digest}"'
        return f"<a {attributes}{' data-yanked' if artifact.name in self.yanked else ''}>{artifact.name}</a><br/>"


def _metadata_of(artifact):
    with zipfile.ZipFile(io.BytesIO(artifact.data)) as archive:
        return archive.read(next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA")))


class _Server(ThreadingHTTPServer):
    request_queue_size = 128
    tls = None

    def finish_request(self, request, client_address):
        if not self.tls:
            return super().finish_request(request, client_address)
        with self.tls.wrap_socket(request, server_side=True) as secured:
            return super().finish_request(secured, client_address)

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        index = self.server.index
        address = urlsplit(self.path)
        path = unquote(address.path)
        index.logins_seen.append(self.headers["Authorization"])
        index.requests.append(path)
        index.user_agent = self.headers["User-Agent"]
        self.fault = index._next_fault(path)
        expected = index.login and "Basic " + base64.b64encode(index.login.encode()).decode()
        kind, _, name = path.removeprefix(index.prefix).strip("/").partition("/")
        is_bucket = isinstance(index, PyTorchIndex)
        is_misspelt = not path.startswith(index.prefix + "/") or (is_bucket and "+" in address.path)
        if self.fault == "hang":
            index._closing.wait(30)
        elif isinstance(self.fault, int):
            self._send(self.fault, headers={"Retry-After": str(index.retry_after)})
        elif self.fault and self.fault[0] in "<{":
            self.send_response(200)
            self.send_header("Content-Type", "text/html" if self.fault[0] == "<" else "application/json")
            self.end_headers()
            self.wfile.write(self.fault.encode())
        elif self.fault and "://" in self.fault:
            self._send(302, headers={"Location": self.fault})
        elif expected and self.headers["Authorization"] != expected:
            self._send(401, headers={"WWW-Authenticate": "Basic"})
        elif is_misspelt or (kind == "files" and index.signature not in (None, address.query)):
            self._send(403)
        elif kind == "files" and name in index.artifacts:
            self._send_file(index, index.artifacts[name].data)
        elif is_bucket and index.has_metadata_files and name.removesuffix(".metadata") in index.artifacts:
            self._send(200, _metadata_of(index.artifacts[name.removesuffix(".metadata")]))
        elif (kind, name) == ("simple", "") and index.flat:
            self._send_html(map(index._link, index.artifacts.values()))
        elif (kind, name) == ("simple", "") and is_bucket:
            projects = sorted({canonicalize_name(artifact.project) for artifact in index.artifacts.values()})
            self._send_html(f'<a href="{project}/">{project}</a>' for project in projects)
        elif not index.flat and (files := index._listed(name)):
            self._send_page(index, name, files)
        else:
            self._send(index.missing_status)

    do_HEAD = do_GET

    def _send_html(self, links):
        page = f"<!DOCTYPE html><html><body>{''.join(links)}</body></html>"
        self._send(200, page.encode(), {"Content-Type": "text/html"})

    def _send_page(self, index, name, files):
        if index.html_only or "json" not in self.headers.get("Accept", ""):
            self._send_html(map(index._link, files))
            return
        entries = [
            {
                "filename": a.name,
                "url": index.file_url(a),
                "hashes": index._hashes(a),
                "size": len(a.data),
                "yanked": a.name in index.yanked,
                "requires-python": index.requires_python.get(a.name),
                **({"upload-time": f"{index.uploaded[a.name]}T12:00:00Z"} if a.name in index.uploaded else {}),
            }
            for a in files
        ]
        page = json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": entries}).encode()
        tag = f'"{hashlib.sha256(page).hexdigest()}"'
        headers = {"Content-Type": "application/vnd.pypi.simple.v1+json", **index.page_headers}
        if "ETag" in headers:
            headers["ETag"] = tag
        self._send(*((304, b"") if self.headers["If-None-Match"] == tag else (200, page)), headers)

    def _send_file(self, index, data):
        if self.fault == "wrong-bytes":
            data = bytes(byte ^ 0x55 for byte in data)
        if index.gzips_files:
            self._send(200, gzip.compress(data), {"Content-Encoding": "gzip"})
            return
        if index.suffix_range_status and self.headers.get("Range", "").startswith("bytes=-"):
            self._send(index.suffix_range_status)
            return
        span = index.ranges and re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not span:
            self._send(200, data, {"Accept-Ranges": "bytes"} if index.ranges else {})
            return
        start = int(span[1]) if span[1] else max(len(data) - int(span[2]), 0)
        end = min(int(span[2]) + 1, len(data)) if span[1] and span[2] else len(data)
        if start >= len(data):
            self._send(416)
        else:
            self._send(206, data[start:end], {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"})

    def _send(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            body = body[: len(body) // 2] if self.fault == "cut" else body
            self.server.index.bytes_sent += len(body)
            while self.fault == "drip" and body and not self.server.index._closing.wait(0.05):
                self.wfile.write(body[:1])
                body = body[1:]
            self.wfile.write(body)
