"""The part of `lock` that needs the network and the templates, which a current lock never loads."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from provisioner._base.errors import InputError
from provisioner._base.events import Reporter
from provisioner.catalog.model import Catalog
from provisioner.index.client import IndexClient
from provisioner.lockfile.files import render_lock
from provisioner.lockfile.folder import write_folder
from provisioner.locking.engines import USE_UV, Engine, running_platform
from provisioner.locking.job import Job, Outcome
from provisioner.locking.locker import Locker
from provisioner.locking.sources import Sources
from provisioner.locking.view_server import ViewServer
from provisioner.project.model import Project
from provisioner.solver.request import Request

_TARGETS_AT_ONCE = 8


def on_this_machine(request: Request) -> Request:
    here, target = running_platform(), request.target
    for name in ("python", "arch", "glibc"):
        if getattr(target, name) not in (None, getattr(here, name)):
            asked = f"{name} {getattr(target, name)}"
            raise InputError(f"pip-tools locks only for the running machine ({here}), not for {asked}", hint=USE_UV)
    return replace(request, target=replace(target, python=here.python, arch=here.arch, glibc=here.glibc))


def resolve_all(pending: Sequence[tuple[Catalog, Job, Project]], engine: str, report: Reporter) -> list[Outcome]:
    """Targets with the same indexes share every page and every file's metadata."""
    shared: dict[object, Sources] = {}
    slots = threading.Semaphore(_TARGETS_AT_ONCE)

    def sources_for(catalog: Catalog, project: Project) -> Sources:
        indexes = project.indexes
        key = (indexes.index_url, *indexes.find_links, *indexes.mirrors.items(), catalog.digest)
        if key not in shared:
            shared[key] = Sources(IndexClient(indexes, catalog.indexes))
        return shared[key]

    def run(locker: Locker, result: Future[Outcome]) -> None:
        try:
            with slots:
                result.set_result(locker.lock())
        except BaseException as error:
            result.set_exception(error)

    with ViewServer() as server:
        lockers = [
            Locker(catalog, job, sources_for(catalog, project), Engine(engine, server), report)
            for catalog, job, project in pending
        ]
        results: list[Future[Outcome]] = [Future() for _ in lockers]
        try:
            for locker, result in zip(lockers, results, strict=True):
                threading.Thread(target=run, args=(locker, result), daemon=True).start()
            import provisioner.images.context  # noqa: F401  (loads while the index answers)

            return [result.result() for result in results]
        finally:
            for sources in shared.values():
                sources.client.http.cancel()


def write_locks(locks: Sequence[tuple[Catalog, Path, Outcome]]) -> None:
    from provisioner.images.context import render_context

    rendered = [
        (folder, render_lock(outcome.lock) | render_context(outcome.lock, catalog), outcome.local_files)
        for catalog, folder, outcome in locks
        if outcome.lock
    ]
    for folder, texts, copies in rendered:
        write_folder(folder, texts, copies)
