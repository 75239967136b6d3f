"""Pages, metadata, directories and hashes, fetched once for all the targets of a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import asdict

from provisioner._base.events import Reporter, ignore
from provisioner._base.parallel import Once, Pool
from provisioner._base.typed_json import from_json
from provisioner.catalog.known_issues import BuildLabel
from provisioner.distributions.archive import Directory, WheelArchive
from provisioner.distributions.candidates import Choice, choose_files
from provisioner.distributions.choice_cache import choose_from_page
from provisioner.distributions.libraries import LibraryReader
from provisioner.distributions.metadata import Metadata, wheel_metadata
from provisioner.distributions.sdist import sdist_metadata
from provisioner.distributions.store import Download, Store, fact
from provisioner.index.client import IndexClient
from provisioner.index.pages import IndexFile
from provisioner.model.platform import Platform

LINKS = "--find-links"
_MOST_PREFETCHES = 32


class Sources:
    """Answers a lock's questions about projects and their files. It is safe to share between threads."""

    def __init__(self, client: IndexClient, report: Reporter = ignore, labels: Iterable[BuildLabel] = ()) -> None:
        self.client = client
        self.report = report
        self.store = Store(lambda: client, report)
        self.libraries = LibraryReader(self.store, labels)
        self._choices: Once[Choice] = Once()
        self._metadata: Once[Metadata] = Once()
        self._directories: Once[Directory] = Once()
        self.from_backends: Once[Metadata] = Once()
        self._prefetches = Pool(_MOST_PREFETCHES)

    def choice(self, name: str, index: str, platform: Platform) -> Choice:
        """Return the file of each version that the platform would install from this index."""

        def choose() -> Choice:
            if index == LINKS:
                return choose_files(self.client.linked_files(name), platform, name)
            return choose_from_page(self.client.page(name, index), platform, name)

        return self._choices.get((name, index, platform), choose)

    def metadata(self, file: IndexFile) -> Metadata:
        """Return what a wheel or a source package requires."""
        read = wheel_metadata if file.name.endswith(".whl") else sdist_metadata

        def cached() -> Metadata:
            return fact(
                file.sha256,
                "metadata-1" if read is wheel_metadata else "source-metadata-1",
                lambda: read(self.store, file),
                to_json=asdict,
                from_json=lambda data: from_json(Metadata, data, file.name),
            )

        return self._metadata.get(file.url, cached)

    def directory(self, file: IndexFile) -> Directory:
        """Return a wheel's paths, with the size and CRC of each. It is free if the metadata came from the wheel."""
        return self._directories.get(file.url, lambda: WheelArchive(self.store, Download.from_index(file)).directory())

    def sha256(self, file: IndexFile) -> str:
        """Return the file's hash. Where the index lists none, the file is downloaded into the store."""
        return self.store.sha256(Download.from_index(file))

    def prefetch(self, work: Callable[[], object]) -> None:
        """Start work that will probably be asked for. If it fails, whoever asks for it gets the error."""
        self._prefetches.submit(work)
