"""HTTP with the user's credentials, proxy and certificates. Passing faults are retried; the rest are named."""

from __future__ import annotations

import base64
import netrc
import os
import ssl
import threading
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass, url2pathname

import urllib3
from urllib3 import BaseHTTPResponse

from provisioner._base.errors import InputError, OutsideError
from provisioner._base.storage import sha256_of
from provisioner._base.text import hide_secrets
from provisioner.index.settings import Connection

T = TypeVar("T")
MAX_BODY_BYTES = 256 * 1024 * 1024
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_MAX_REDIRECTS = 10
_LONGEST_WAIT = 30.0


class HttpError(OutsideError):
    def __init__(self, url: str, cause: str, status: int | None = None) -> None:
        denied = status in (401, 403)
        hint = "Put credentials in the index URL or in `~/.netrc`, and check that they are valid." if denied else None
        super().__init__(hide_secrets(f"cannot fetch {url}: {cause}"), hint=hint)
        self.status = status


@dataclass(frozen=True)
class Reply:
    url: str  # after redirects
    status: int
    headers: Mapping[str, str]
    body: bytes


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl() if "@" in parts.netloc else url


def local_path(url: str) -> Path | None:
    return Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else None


class Http:
    """Safe to share between threads."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._credentials: dict[tuple[str, str], str] = {}
        self._pools: dict[tuple[str, str], urllib3.PoolManager] = {}
        self._contexts: dict[bool, ssl.SSLContext] = {}
        self._mutex = threading.Lock()
        self._cancelled = threading.Event()
        self.bytes_received = 0

    def cancel(self) -> None:
        """Make other threads' transfers end soon, as after Ctrl-C."""
        self._cancelled.set()

    def remember_credentials(self, url: str) -> str:
        """Keep the URL's credentials for its host alone, and return it without them."""
        parts = urlsplit(url)
        if parts.username is not None:
            site = (parts.scheme, parts.netloc.rpartition("@")[2])
            self._credentials[site] = _basic(unquote(parts.username), unquote(parts.password or ""))
        return without_credentials(url)

    def get(self, url: str, headers: Mapping[str, str] | None = None) -> Reply:
        return self._retrying(url, headers or {}, self._read_whole)

    def get_range(self, url: str, start: int, end: int | None = None) -> Reply | None:
        """Bytes `start` to `end`, or the last `-start`. None if the server does not do ranges."""

        def read(final_url: str, response: BaseHTTPResponse) -> Reply | None:
            return self._read_whole(final_url, response) if response.status == 206 else None

        span = f"{start}" if start < 0 else f"{start}-{'' if end is None else end - 1}"
        try:
            return self._retrying(url, {"Range": f"bytes={span}"}, read)
        except HttpError as error:
            if error.status in (400, 405, 416, 501):
                return None
            raise

    def stream(self, url: str, start: int = 0, end: int | None = None) -> Generator[bytes, None, None]:
        """Yield the bytes from `start` up to `end`, in chunks. Close the generator to stop early."""
        url = self.remember_credentials(url)
        span = {"Range": f"bytes={start}-{'' if end is None else end - 1}"} if start or end else {}
        _, response = self._open(url, span)
        try:
            if response.status >= 300:
                raise HttpError(url, f"HTTP {response.status}", response.status)
            position = start if response.status == 206 else 0
            while (end is None or position < end) and (chunk := response.read1(1 << 20)):
                self._count(url, len(chunk))
                wanted = chunk[max(start - position, 0) : None if end is None else end - position]
                position += len(chunk)
                if wanted:
                    yield wanted
        except urllib3.exceptions.HTTPError as error:
            raise HttpError(url, self._describe(error)) from error
        finally:
            response.close()

    def download(self, url: str, to: Path, sha256: str | None, on_bytes: Callable[[int], None] | None = None) -> str:
        """Fetch to `to`, resuming `to.part`, and return the SHA-256. A file with another hash is never kept."""
        if sha256 and to.is_file() and sha256_of(to) == sha256:
            return sha256
        to.parent.mkdir(parents=True, exist_ok=True)
        partial = to.with_name(to.name + ".part")
        if not sha256:
            partial.unlink(missing_ok=True)
        for _ in range(2):  # The first mismatch may come from a stale partial file or one bad transfer.
            self._fill(url, partial, on_bytes)
            found = sha256_of(partial)
            if sha256 in (None, found):
                partial.replace(to)
                return found
            partial.unlink()
        raise HttpError(url, f"wrong bytes: their SHA-256 is {found}, and should be {sha256}")

    def _fill(self, url: str, partial: Path, on_bytes: Callable[[int], None] | None) -> None:
        if source := local_path(url):
            from shutil import copyfile

            if not source.is_file():
                raise HttpError(url, "no such file", 404)
            copyfile(source, partial)
            return
        headers: dict[str, str] = {}

        def resume() -> None:
            if partial.exists() and (size := partial.stat().st_size):
                headers["Range"] = f"bytes={size}-"

        def save(final_url: str, response: BaseHTTPResponse) -> None:
            try:
                with partial.open("ab" if response.status == 206 else "wb") as stream:
                    while chunk := response.read1(1 << 20, decode_content=False):
                        self._count(url, len(chunk))
                        stream.write(chunk)
                        if on_bytes:
                            on_bytes(len(chunk))
            finally:
                resume()

        resume()
        try:
            self._retrying(url, headers, save)
        except HttpError as error:
            if error.status != 416:  # The partial file is already as long as the whole; its hash decides.
                raise

    def _read_whole(self, url: str, response: BaseHTTPResponse) -> Reply:
        body = bytearray()
        for chunk in response.stream(1 << 20):
            self._count(url, len(chunk))
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HttpError(url, f"the answer is larger than the limit of {MAX_BODY_BYTES >> 20} MiB")
        return Reply(url, response.status, response.headers, bytes(body))

    def _count(self, url: str, size: int) -> None:
        if self._cancelled.is_set():
            raise HttpError(url, "cancelled")
        with self._mutex:
            self.bytes_received += size

    def _retrying(self, url: str, headers: Mapping[str, str], read: Callable[[str, BaseHTTPResponse], T]) -> T:
        url = self.remember_credentials(url)
        for attempt in range(self._connection.retries + 1):
            wait, status = 0.25 * 2**attempt, None
            try:
                final_url, response = self._open(url, headers)
                try:
                    if response.status < 300:
                        return read(final_url, response)
                finally:
                    if not response.isclosed():  # type: ignore[attr-defined]
                        response.close()
                    response.release_conn()
                status, cause = response.status, f"HTTP {response.status} {response.reason or ''}".strip()
                if status not in _PASSING_STATUSES:
                    raise HttpError(url, cause, status)
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    wait = float(asked)
            except urllib3.exceptions.SSLError as error:
                if "CERTIFICATE" in str(error):
                    raise HttpError(url, f"{error}; point PIP_CERT or SSL_CERT_FILE at your CA bundle") from error
                cause = str(error)
            except urllib3.exceptions.HTTPError as error:
                cause = self._describe(error)
            if attempt == self._connection.retries or self._cancelled.wait(min(wait, _LONGEST_WAIT)):
                break
        raise HttpError(url, f"{cause} (tried {attempt + 1} times)" if attempt else cause, status)

    def _describe(self, error: urllib3.exceptions.HTTPError) -> str:
        if isinstance(error, urllib3.exceptions.NewConnectionError):
            return f"no connection: {error.__cause__ or error}"
        if isinstance(error, urllib3.exceptions.TimeoutError):
            return f"timed out after {self._connection.timeout:g} s"
        if isinstance(error, urllib3.exceptions.ProtocolError):
            return f"the connection was cut: {error.args[-1]!r}"
        return str(error)

    def _open(self, url: str, headers: Mapping[str, str]) -> tuple[str, BaseHTTPResponse]:
        for _ in range(_MAX_REDIRECTS):
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https"):
                raise HttpError(url, "not an http or https address")
            pool = self._pool(parts.scheme, parts.netloc)
            sent = {"User-Agent": "provisioner", "Accept-Encoding": "identity", **headers}
            if authorization := self._credentials.get((parts.scheme, parts.netloc)):
                sent["Authorization"] = authorization
            response = pool.request(
                "GET", url, headers=sent, redirect=False, retries=False, preload_content=False,
                timeout=self._connection.timeout,
            )  # fmt: skip
            location = response.get_redirect_location()
            if not location:
                return url, response
            response.drain_conn()
            url = self.remember_credentials(urljoin(url, location))
        raise HttpError(url, "too many redirects")

    def _pool(self, scheme: str, site: str) -> urllib3.PoolManager:
        with self._mutex:
            if (scheme, site) not in self._pools:
                host = urlsplit(f"//{site}").hostname or ""
                if login := _netrc_login(host):
                    self._credentials.setdefault((scheme, site), login)
                self._pools[scheme, site] = self._new_pool(scheme, site, host)
            return self._pools[scheme, site]

    def _new_pool(self, scheme: str, site: str, host: str) -> urllib3.PoolManager:
        trusted = bool({site, host} & set(self._connection.trusted_hosts))
        if scheme == "https" and trusted not in self._contexts:
            self._contexts[trusted] = self._tls(trusted)
        tls = {"ssl_context": self._contexts.get(trusted), "cert_reqs": "CERT_NONE" if trusted else "CERT_REQUIRED"}
        proxies = {} if proxy_bypass(site) else getproxies()
        proxy = self._connection.proxy or proxies.get(scheme) or proxies.get("all")
        if not proxy:
            return urllib3.PoolManager(maxsize=32, **tls)  # type: ignore[arg-type]
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        login = _basic(unquote(parts.username), unquote(parts.password or "")) if parts.username else None
        return urllib3.ProxyManager(
            without_credentials(parts.geturl()),
            proxy_headers={"Proxy-Authorization": login} if login else None,
            maxsize=32,
            **tls,  # type: ignore[arg-type]
        )

    def _tls(self, trusted: bool) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        bundle, certificate = self._connection.ca_bundle, self._connection.client_certificate
        try:
            if trusted:
                context.check_hostname = False
                context.verify_mode = ssl.CERT_NONE
            elif bundle:
                context.load_verify_locations(*((None, bundle) if os.path.isdir(bundle) else (bundle, None)))
            else:
                import certifi

                context.load_default_certs()
                context.load_verify_locations(certifi.where())
            if certificate:
                context.load_cert_chain(certificate)
        except OSError as error:
            raise InputError(f"cannot load the certificates in `{certificate or bundle}`: {error}") from error
        return context


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def _netrc_login(host: str) -> str | None:
    try:
        entry = netrc.netrc(os.environ.get("NETRC")).authenticators(host)
    except (OSError, netrc.NetrcParseError):
        return None
    return _basic(entry[0], entry[2] or "") if entry else None
