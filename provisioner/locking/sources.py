"""Pages, metadata and hashes, fetched once for all the targets and tries of a run."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from provisioner._base.errors import ProvisionerError
from provisioner._base.parallel import Once
from provisioner._base.storage import sha256_of
from provisioner.distributions.candidates import Choice, choose_files
from provisioner.distributions.metadata import Metadata, cached_by_hash, wheel_metadata
from provisioner.distributions.sdist import sdist_metadata
from provisioner.index.client import IndexClient
from provisioner.index.http import local_path
from provisioner.index.pages import IndexFile
from provisioner.model.platform import Platform

LINKS = "--find-links"
_MOST_PREFETCHES = 32


class Sources:
    def __init__(self, client: IndexClient) -> None:
        self.client = client
        self._choices: Once[Choice] = Once()
        self._metadata: Once[Metadata] = Once()
        self._hashes: Once[str] = Once()
        self._slots = threading.Semaphore(_MOST_PREFETCHES)

    def choice(self, name: str, index: str, platform: Platform) -> Choice:
        def choose() -> Choice:
            files = self.client.linked_files(name) if index == LINKS else self.client.files(name, index)
            return choose_files(files, platform)

        return self._choices.get((name, index, platform), choose)

    def metadata(self, file: IndexFile) -> Metadata:
        read = wheel_metadata if file.name.endswith(".whl") else sdist_metadata
        return self._metadata.get(file.url, lambda: cached_by_hash(file.sha256, lambda: read(self.client.http, file)))

    def sha256(self, file: IndexFile) -> str:
        """Where the index lists no hash, the file is downloaded once to take it."""

        def compute() -> str:
            if path := local_path(file.url):
                return sha256_of(path)
            with tempfile.TemporaryDirectory(prefix="provisioner-") as folder:
                return self.client.http.download(file.url, Path(folder, file.name), None)

        return file.sha256 or self._hashes.get(file.url, compute)

    def prefetch(self, work: Callable[[], object]) -> None:
        """Start work that will probably be asked for. If it fails, whoever asks for it gets the error."""

        def run() -> None:
            with self._slots, suppress(ProvisionerError, OSError):
                work()

        threading.Thread(target=run, daemon=True).start()
