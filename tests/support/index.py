"""A package index on loopback, which can be told to misbehave."""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

from packaging.utils import canonicalize_name


class LoopbackIndex:
    def __init__(self):
        self.artifacts = {}
        self.yanked = set()
        self.requests = []
        self.bytes_sent = 0
        self.html_only = False
        self.lists_hashes = True
        self.ranges = True
        self.login = None  # "user:password"
        self._faults = []
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.index = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/simple"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def add(self, *artifacts):
        self.artifacts.update((artifact.name, artifact) for artifact in artifacts)
        return self

    def file_url(self, artifact):
        return self.url.replace("/simple", f"/files/{quote(artifact.name)}")

    def fail(self, fault, *, path="", times=10**6):
        """Answer paths that hold `path` with a status number, or with "hang", "cut" or "wrong-bytes"."""
        self._faults.append([fault, path, times])

    def _next_fault(self, path):
        for entry in self._faults:
            if entry[1] in path and entry[2] > 0:
                entry[2] -= 1
                return entry[0]
        return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        index = self.server.index
        path = unquote(self.path)
        index.requests.append(path)
        self.fault = index._next_fault(path)
        expected = index.login and "Basic " + base64.b64encode(index.login.encode()).decode()
        kind, _, name = path.strip("/").partition("/")
        if self.fault == "hang":
            index._closing.wait(30)
        elif isinstance(self.fault, int):
            self._send(self.fault, headers={"Retry-After": "0"})
        elif expected and self.headers["Authorization"] != expected:
            self._send(401, headers={"WWW-Authenticate": "Basic"})
        elif kind == "files" and name in index.artifacts:
            self._send_file(index, index.artifacts[name].data)
        elif files := [a for a in index.artifacts.values() if canonicalize_name(a.project) == name]:
            self._send_page(index, name, files)
        else:
            self._send(404)

    do_HEAD = do_GET

    def _send_page(self, index, name, files):
        if index.html_only or "json" not in self.headers.get("Accept", ""):
            links = "".join(
                f'<a href="../../files/{quote(a.name)}{f"#sha256={a.sha256}" if index.lists_hashes else ""}"'
                f"{' data-yanked' if a.name in index.yanked else ''}>{a.name}</a>"
                for a in files
            )
            self._send(200, f"<!DOCTYPE html><html><body>{links}</body></html>".encode(), {"Content-Type": "text/html"})
            return
        entries = [
            {
                "filename": a.name,
                "url": index.file_url(a),
                "hashes": {"sha256": a.sha256} if index.lists_hashes else {},
                "size": len(a.data),
                "yanked": a.name in index.yanked,
            }
            for a in files
        ]
        page = json.dumps({"meta": {"api-version": "1.0"}, "name": name, "files": entries})
        self._send(200, page.encode(), {"Content-Type": "application/vnd.pypi.simple.v1+json"})

    def _send_file(self, index, data):
        if self.fault == "wrong-bytes":
            data = bytes(byte ^ 0x55 for byte in data)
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
            self.wfile.write(body)
