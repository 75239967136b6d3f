"""Reading single members of a remote wheel by range request."""

from __future__ import annotations

import io
import re

from provisioner._base.errors import OutsideError
from provisioner._base.text import hide_secrets
from provisioner.index.http import Http

_CHUNK = 64 * 1024


class RangesUnsupportedError(OutsideError):
    """The server answers a range request with the whole file, or not at all."""


class RemoteFile(io.RawIOBase):
    """A seekable view of a URL, for `zipfile.ZipFile`. What it has fetched it keeps."""

    def __init__(self, http: Http, url: str, size: int | None = None) -> None:
        self._http, self._url = http, url
        self._position = 0
        self._pieces: list[tuple[int, bytes]] = []
        self.size = self._fetch(max(size - _CHUNK, 0), size) if size else self._fetch(-_CHUNK, None)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        end = self.size if size is None or size < 0 else min(self.size, self._position + size)
        data = bytearray()
        while self._position < end:
            here = self._position
            piece = next(((start, body) for start, body in self._pieces if start <= here < start + len(body)), None)
            if piece is None:
                next_known = min((start for start, _ in self._pieces if start > here), default=self.size)
                self._fetch(here, min(max(end, here + _CHUNK), next_known))
                continue
            chunk = piece[1][here - piece[0] : end - piece[0]]
            data += chunk
            self._position += len(chunk)
        return bytes(data)

    def _fetch(self, start: int, end: int | None) -> int:
        reply = self._http.get_range(self._url, start, end)
        span = reply and re.fullmatch(r"bytes (\d{1,18})-\d+/(\d{1,18})", reply.headers.get("Content-Range", ""))
        if not reply or not span or not reply.body or (start >= 0 and int(span[1]) != start):
            raise RangesUnsupportedError(f"{hide_secrets(self._url)} does not answer range requests")
        self._pieces.append((int(span[1]), reply.body))
        return int(span[2])
