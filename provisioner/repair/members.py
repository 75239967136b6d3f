"""Single files out of a wheel, each held against the hash that was recorded at install."""

from __future__ import annotations

import hashlib
import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from provisioner.environment.collector.interpreter import is_below, read_small
from provisioner.environment.collector.records import is_bookkeeping, parse_record, record_digest, record_path
from provisioner.environment.collector.workers import core_count, start_map
from provisioner.environment.snapshot import Package, Snapshot
from provisioner.index.remote_zip import RangesUnsupportedError
from provisioner.repair.transaction import Staged
from provisioner.repair.wheels import ZIP_ERRORS, Download, OtherBuildError, Wheels, damaged_wheel

# Beyond these, the whole wheel is the better download: it is one request, streams to disk and is cached.
_MAX_RANGE_BYTES = 64 * 2**20
_MAX_RANGE_REQUESTS = 64
_LEAST_REQUEST_BYTES = 64 * 2**10
_LOCAL_HEADER_BYTES = 1024

Record = Mapping[str, tuple[str, int]]  # absolute path: digest and size


@dataclass(frozen=True, kw_only=True)
class Restoration:
    package: Package
    site: str
    wheel: Download
    wanted: Record
    spans: tuple[tuple[int, int], ...] | None  # None: the whole wheel

    @property
    def download_bytes(self) -> int | None:
        if self.wheel.at_hand:
            return 0
        return self.wheel.size if self.spans is None else sum(end - start for start, end in self.spans)


def read_record(snapshot: Snapshot, package: Package) -> dict[str, tuple[str, int]]:
    rows, _ = parse_record(read_small(f"{snapshot.folder_of(package)}/RECORD") or "")
    site = snapshot.site_of(package).path
    return {record_path(site, path): (digest, size) for path, digest, size in rows}


def vouched_for(record: Record, site: str) -> dict[str, str]:
    """The digests that identify a build: those of the files that are installed unchanged."""
    return {
        path: digest
        for path, (digest, _) in record.items()
        if digest and is_below(path, site) and not is_bookkeeping(path)
    }


def member_paths(archive: zipfile.ZipFile, site: str, paths: Sequence[str]) -> dict[str, zipfile.ZipInfo]:
    """The member that each path was installed from, where there is one."""
    members = {member.filename: member for member in archive.infolist()}
    data = {"/" + name.split("/", 2)[-1]: members[name] for name in members if name.partition("/")[0].endswith(".data")}
    found = {}
    for path in paths:
        member = members.get(path[len(site) + 1 :]) if is_below(path, site) else None
        tails = (path[at:] for at, character in enumerate(path) if character == "/")
        if member := member or next((data[tail] for tail in tails if tail in data), None):
            found[path] = member
    return found


def plan_restoration(wheels: Wheels, package: Package, site: str, wheel: Download, wanted: Record) -> Restoration:
    archive, spans = wheels.peek(wheel), None
    if archive:
        with archive:
            members = _matching_members(archive, site, wanted)
        if not wheel.at_hand and (remote := wheels.remote(wheel)):
            wheel = Download(wheel.name, wheel.url, wheel.sha256, remote.size, wheel.index)
            spans = _spans(list(members.values()), remote.size)
    return Restoration(package=package, site=site, wheel=wheel, wanted=wanted, spans=spans)


def _matching_members(archive: zipfile.ZipFile, site: str, wanted: Record) -> dict[str, zipfile.ZipInfo]:
    members = member_paths(archive, site, list(wanted))
    if any(path not in members or size not in (-1, members[path].file_size) for path, (_, size) in wanted.items()):
        raise OtherBuildError
    return members


def _spans(members: list[zipfile.ZipInfo], size: int) -> tuple[tuple[int, int], ...] | None:
    spans: list[tuple[int, int]] = []
    for member in sorted(members, key=lambda member: member.header_offset):
        start = member.header_offset
        end = start + _LOCAL_HEADER_BYTES + len(member.filename) + member.compress_size
        if spans and start - spans[-1][1] < _LEAST_REQUEST_BYTES:
            start = spans.pop()[0]
        spans.append((start, min(max(end, start + _LEAST_REQUEST_BYTES), size)))
    total = sum(end - start for start, end in spans)
    return tuple(spans) if total <= min(size // 2, _MAX_RANGE_BYTES) and len(spans) <= _MAX_RANGE_REQUESTS else None


def stage_members(wheels: Wheels, restoration: Restoration, folder: Path) -> dict[str, Staged]:
    """By range request if that was planned. Whatever goes wrong with that, the whole wheel decides."""
    folder.mkdir(parents=True, exist_ok=True)
    # A range cannot be held against the wheel's hash, so each file needs its own.
    if restoration.spans and all(digest for digest, _ in restoration.wanted.values()):
        remote = wheels.remote(restoration.wheel)
        assert remote
        try:
            for start, end in restoration.spans:
                remote.seek(start)
                remote.read(end - start)
            with zipfile.ZipFile(remote) as archive:
                return _extract(archive, restoration, folder)
        except (*ZIP_ERRORS, RangesUnsupportedError, OtherBuildError):
            pass
    try:
        with zipfile.ZipFile(wheels.fetch(restoration.wheel)) as archive:
            return _extract(archive, restoration, folder)
    except ZIP_ERRORS as error:
        raise damaged_wheel(restoration.wheel, error) from error


def _extract(archive: zipfile.ZipFile, restoration: Restoration, folder: Path) -> dict[str, Staged]:
    members = _matching_members(archive, restoration.site, restoration.wanted)
    paths = sorted(members, key=lambda path: -members[path].file_size)

    def extract(number: int) -> Staged:
        member, to = members[paths[number]], f"{folder}/{number}"
        expected = restoration.wanted[paths[number]][0]
        digests = {name: hashlib.new(name) for name in {"sha256", expected.partition("=")[0] or "sha256"}}
        with archive.open(member) as source, open(to, "wb") as target:
            while chunk := source.read(2**20):
                target.write(chunk)
                for digest in digests.values():
                    digest.update(chunk)
        found = {name: record_digest(name, digest.digest()) for name, digest in digests.items()}
        if expected and expected not in found.values():
            raise OtherBuildError
        os.chmod(to, 0o755 if member.external_attr >> 16 & 0o111 else 0o644)
        return Staged(to, found["sha256"])

    return dict(zip(paths, start_map(extract, range(len(paths)), core_count())(), strict=True))
