"""What a 64-bit little-endian shared library needs and defines, read as the dynamic loader reads it."""

from __future__ import annotations

import os
import struct
from functools import cached_property

MAX_TABLE_BYTES = 256 * 2**20
_MACHINES = {"x86_64": 62, "aarch64": 183}
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 4, 5, 6, 10, 14, 15, 29
_DT_GNU_HASH, _DT_VERSYM, _DT_VERNEED = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFE
_STB_GLOBAL = 1


class NotALibraryError(Exception):
    """Not ELF, for another CPU, or damaged."""


class Library:
    def __init__(self, path: str, arch: str) -> None:
        self.path = path
        self._loads: list[tuple[int, int, int]] = []
        self._namespaces: dict[bytes, bool] = {}
        try:
            self._read_tables(arch)
        except (OSError, ValueError, KeyError, OverflowError, struct.error) as error:
            raise NotALibraryError(path) from error

    def _read_tables(self, arch: str) -> None:
        if not os.path.isfile(self.path):
            raise ValueError("not a file")
        header = self._bytes(0, 64)
        kind, machine, start, size, count = struct.unpack_from("<HH12xQ14xHH", header, 16)
        if header[:6] != b"\x7fELF\x02\x01" or kind != 3 or machine != _MACHINES.get(arch) or size != 56:
            raise ValueError("not a shared library for this machine")
        entries: list[tuple[int, int]] = []
        for kind, offset, address, length in struct.iter_unpack("<I4xQQ8xQ16x", self._bytes(start, size * count)):
            if kind == _PT_LOAD:
                self._loads.append((address, length, offset))
            elif kind == _PT_DYNAMIC:
                entries = list(struct.iter_unpack("<qQ", self._bytes(offset, min(length, 2**16) // 16 * 16)))
        entries = entries[: next((n for n, (tag, _) in enumerate(entries) if tag == 0), len(entries))]
        tags = dict(entries)
        self._strings = self._at(tags[_DT_STRTAB], tags[_DT_STRSZ]) + b"\0"
        self.needed = [self._text(value) for tag, value in entries if tag == _DT_NEEDED]
        self.soname = self._text(tags[_DT_SONAME]) if _DT_SONAME in tags else os.path.basename(self.path)
        self.runpath = self._folders(tags.get(_DT_RUNPATH))
        self.rpath = [] if _DT_RUNPATH in tags else self._folders(tags.get(_DT_RPATH))
        count = self._symbol_count(tags)
        self._symbols = self._at(tags[_DT_SYMTAB], 24 * count)
        self._versions = self._at(tags[_DT_VERSYM], 2 * count) if _DT_VERSYM in tags else bytes(2 * count)
        self._version_files = self._read_version_needs(tags[_DT_VERNEED]) if _DT_VERNEED in tags else {}

    @cached_property
    def defined(self) -> set[bytes]:
        text, end = self._strings, self._strings.find
        return {text[at : end(0, at)] for at, section in struct.iter_unpack("<I2xH16x", self._symbols) if section}

    def defines(self, name: bytes) -> bool:
        """Searching the names first spares reading the symbols of most libraries."""
        return name + b"\0" in self._strings and name in self.defined

    def has_namespace(self, prefix: bytes) -> bool:
        if prefix not in self._namespaces:
            self._namespaces[prefix] = any(name.startswith(prefix) for name in self.defined)
        return self._namespaces[prefix]

    def undefined(self) -> dict[bytes, str | None]:
        """Symbols that must come from elsewhere, each with the library that its version names, if any."""
        rows = zip(struct.iter_unpack("<IBxH16x", self._symbols), struct.iter_unpack("<H", self._versions))  # noqa: B905
        return {
            self._name(at): self._version_files.get(version & 0x7FFF)
            for (at, info, section), (version,) in rows
            if not section and at and info >> 4 == _STB_GLOBAL
        }

    def _symbol_count(self, tags: dict[int, int]) -> int:
        if _DT_HASH in tags:
            return int(struct.unpack("<4xI", self._at(tags[_DT_HASH], 8))[0])
        buckets, first, bloom = struct.unpack("<III", self._at(tags[_DT_GNU_HASH], 12))
        table = tags[_DT_GNU_HASH] + 16 + 8 * bloom
        last = max(struct.unpack(f"<{buckets}I", self._at(table, 4 * buckets)), default=0)
        if last < first:
            return int(first)
        for number in range(last, last + 4096):  # The last chain's last entry has its low bit set.
            if self._at(table + 4 * (buckets + number - first), 1)[0] & 1:
                return number + 1
        raise ValueError("endless hash chain")

    def _read_version_needs(self, address: int) -> dict[int, str]:
        files, steps = {}, 0
        while True:
            count, name, auxiliary, following = struct.unpack("<2xHIII", self._at(address, 16))
            steps += count + 1
            if steps > 4096:
                raise ValueError("endless version table")
            for _ in range(count):
                index, step = struct.unpack("<6xH4xI", self._at(address + auxiliary, 16))
                files[index & 0x7FFF] = self._text(name)
                auxiliary += step
            if not following:
                return files
            address += following

    def _folders(self, at: int | None) -> list[str]:
        origin = os.path.dirname(os.path.realpath(self.path))
        text = "" if at is None else self._text(at).replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
        return [folder for folder in text.split(":") if folder]

    def _name(self, at: int) -> bytes:
        return self._strings[at : self._strings.find(0, at)]

    def _text(self, at: int) -> str:
        return self._name(at).decode(errors="replace")

    def _at(self, address: int, size: int) -> bytes:
        for start, length, offset in self._loads:
            if start <= address < start + length:
                return self._bytes(offset + address - start, size)
        raise ValueError("address outside the file")

    def _bytes(self, offset: int, size: int) -> bytes:
        if size > MAX_TABLE_BYTES:
            raise ValueError("table too large")
        with open(self.path, "rb", buffering=0) as stream:
            data = os.pread(stream.fileno(), size, offset)
        if len(data) != size:
            raise ValueError("cut short")
        return data
