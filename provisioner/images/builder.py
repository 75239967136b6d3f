"""One build on a Docker engine: live progress, the failing step's log, and nothing left running."""

from __future__ import annotations

import json
import re
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provisioner._base.errors import OutsideError, ProvisionerError
from provisioner._base.events import Event, Reporter
from provisioner._base.text import decode, hide_secrets
from provisioner.images.build_context import TarStream

if TYPE_CHECKING:
    from docker import DockerClient

_LOG_LINES = 60
_CLEAN_UP_SECONDS = 10
_STEP = re.compile(r"step (\d+)/(\d+) ?: (.*)", re.IGNORECASE)
_CONTAINER = re.compile(r" ---> Running in ([0-9a-f]+)")
_BOOKKEEPING = re.compile(r" ?--?-> |Removing intermediate container|Successfully (built|tagged)")
_CHECK_BASE = "installer check-base"


class BaseMisfitError(ProvisionerError):
    """The base image does not fit the lock."""

    def __init__(self, message: str) -> None:
        super().__init__(message, hint="Name another base with --base-image, or lock for this one.")


def run_build(client: DockerClient, files: Mapping[str, Path], report: Reporter, **options: Any) -> str:
    """Build `files`, by their paths in the context, and return the image's id. `options` are the SDK's."""
    responses: list[Any] = []
    client.api.hooks["response"] = [lambda response, **_: responses.append(response)]
    log: deque[str] = deque(maxlen=_LOG_LINES)
    step, container, image = "its start", None, None
    try:
        for message in _start(client, files, report, options):
            image = (message.get("aux") or {}).get("ID", image)
            if "error" in message:
                raise _failure(step, [*log, message["error"]])
            for line in decode(message.get("stream", "").replace("\0", "").encode(errors="replace"), "").splitlines():
                if match := _STEP.match(line):
                    step = match[3]
                    log.clear()
                    report(Event("status", step[:100], task="build", done=int(match[1]) - 1, total=int(match[2])))
                elif match := _CONTAINER.match(line):
                    container = match[1]
                elif line.strip() and not _BOOKKEEPING.match(line):
                    log.append(line)
                    report(Event("log", hide_secrets(line)))
    except BaseException:
        for response in responses:
            response.close()  # The engine cancels a build when its connection closes.
        if container:
            _remove(client, container)
        raise
    finally:
        client.api.hooks["response"] = []
    if image is None:
        raise _failure(step, [*log, "The engine ended the build without an image."])
    return str(image)


def _start(client: DockerClient, files: Mapping[str, Path], report: Reporter, options: Any) -> Iterator[dict[str, Any]]:
    from docker.errors import DockerException

    def start() -> Iterator[dict[str, Any]]:
        context: Any = TarStream(files, report)
        return client.api.build(fileobj=context, custom_context=True, decode=True, rm=True, forcerm=True, **options)

    try:
        return start()
    except DockerException as error:
        if "Credentials store error" not in str(error):
            raise
        report(Event("warning", f"building without registry credentials, since a helper is broken: {error}"))
    # The SDK asks every credential helper, needed or not, and reads the settings again if it is given none.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps({"auths": {"none": {}}}))
        client.api.reload_config(str(Path(folder, "config.json")))
    try:
        return start()
    finally:
        client.api.reload_config()


def _failure(step: str, log: list[str]) -> ProvisionerError:
    text = hide_secrets("\n  ".join([f"the build failed at `{step}`:", *log]))
    if step.endswith(_CHECK_BASE):
        return BaseMisfitError(text)
    offline = any(sign in text for sign in ("Temporary failure", "Could not resolve", "network bridge not found"))
    return OutsideError(text, hint="The build has no network. Try `--network host`." if offline else None)


def _remove(client: DockerClient, container: str) -> None:
    """Wait until the step's container is gone; the engine may be removing it too."""
    from docker.errors import APIError, NotFound
    from requests import RequestException

    deadline = time.monotonic() + _CLEAN_UP_SECONDS
    with suppress(NotFound, RequestException):
        while time.monotonic() < deadline:
            try:
                client.api.remove_container(container, force=True)
            except APIError as error:
                if error.status_code != 409:
                    return
                time.sleep(0.1)
