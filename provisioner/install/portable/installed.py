"""What this interpreter has installed, and whether that is what the lock asked for."""

from __future__ import annotations

import base64
import csv
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from .steps import Failure, canonical, digest_of, say

_SPELLINGS = {"alpha": "a", "beta": "b", "c": "rc", "pre": "rc", "preview": "rc", "r": "post", "rev": "post"}


def distributions(path: Sequence[str] | None = None) -> dict[str, metadata.Distribution]:
    """By canonical name; of two with one name, the one that an import would find."""
    found: dict[str, metadata.Distribution] = {}
    for distribution in metadata.distributions(path=list(sys.path if path is None else path)):
        if distribution.read_text("METADATA") or distribution.read_text("PKG-INFO"):
            found.setdefault(canonical(distribution.metadata["Name"] or ""), distribution)
    return found


def own_names() -> set[str]:
    """What lies where pip installs. The rest belongs to the system's package manager or to another environment."""
    return set(distributions([sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]))


def recorded_files(distribution: metadata.Distribution) -> Iterator[tuple[Path, str]]:
    """Each path of its RECORD with its hash, which may be empty."""
    for row in csv.reader((distribution.read_text("RECORD") or "").splitlines()):
        if len(row) > 1:
            yield Path(os.path.normpath(str(distribution.locate_file(row[0])))), row[1]


def record_origin(name: str, origin: Mapping[str, Any]) -> None:
    """Write a package's `direct_url.json`. pip writes none for a file at hand, and may write a token for another."""
    paths = (path for path, _ in recorded_files(distributions()[name]))
    record = min((path for path in paths if path.match("*.dist-info/RECORD")), key=lambda path: len(path.parts))
    data = json.dumps(origin).encode()
    record.with_name("direct_url.json").write_bytes(data)
    listed = f"{record.parent.name}/direct_url.json"
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    rows = [row for row in record.read_text("utf-8").splitlines() if not row.startswith(f"{listed},")]
    record.write_text("\n".join([*rows, f"{listed},sha256={digest},{len(data)}", ""]), "utf-8")


def has_file_list(name: str) -> bool:
    """Say whether pip can tell which files belong to this package."""
    distribution = distributions()[name]
    return bool(distribution.read_text("RECORD") or distribution.read_text("PKG-INFO"))


def _claims() -> dict[Path, dict[str, str]]:
    """The paths that have several owners, with the hash that each recorded."""
    claims: dict[Path, dict[str, str]] = {}
    for name, distribution in distributions().items():
        for path, recorded in recorded_files(distribution):
            if recorded:
                claims.setdefault(path, {})[name] = recorded
    return {path: owners for path, owners in claims.items() if len(owners) > 1 and path.is_file()}


def shared_with_others(names: Collection[str]) -> list[Path]:
    """Return the files that one of these packages shares with some other package."""
    return [path for path, owners in _claims().items() if 0 < len(owners.keys() & names) < len(owners)]


def files_won(order: Sequence[str]) -> dict[str, dict[Path, str]]:
    """For each of these packages, return the shared files that it is the last to write, with their hashes."""
    won: dict[str, dict[Path, str]] = {}
    for path, owners in _claims().items():
        writers = [name for name in order if name in owners]
        if len({owners[name] for name in writers}) > 1:
            won.setdefault(writers[-1], {})[path] = owners[writers[-1]]
    return won


def version_problems(wanted: Mapping[str, str | None], role: str) -> Iterator[str]:
    """None stands for any version. A version without a `+label` matches any label."""
    present = distributions()
    for name, version in wanted.items():
        if name not in present:
            yield f"{name} is {role}, but is not installed"
            continue
        found, place = present[name].version.lower(), present[name].locate_file("")
        if version and _parts(version) not in (_parts(found), _parts(found.partition("+")[0])):
            yield f"{name} {version} is {role}, but Python finds {found}, in {place}"


def _parts(version: str) -> list[str]:
    """Equal for the spellings of one version: metadata may say `2024.01-beta1` where a lock says `2024.1b1`."""
    words = re.findall(r"[0-9]+|[a-z]+|[+!]", version.lower().lstrip("v"))
    return [str(int(word)) if word.isdigit() else _SPELLINGS.get(word, word) for word in words]


def verify(manifest: Mapping[str, Any], scratch: Path) -> None:
    """Fail unless the locked versions are installed, with the right files, and the lock's modules import."""
    problems = [*version_problems(manifest["installs"], "locked"), *version_problems(manifest["provided"], "provided")]
    if problems:
        raise Failure("\n".join(problems))
    _verify_files(list(manifest["installs"]), manifest["overwrites"])
    for module in manifest["imports"]:
        command, environment = import_check(sys.executable, module, manifest["variables"])
        if subprocess.run(command, cwd=scratch, env=environment).returncode:
            raise Failure(f"everything is installed, but `import {module}` fails; its error is above.")
        say(f"import {module}: ok")


def import_check(python: str, module: str, variables: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """Return the command that imports a module, and its environment.

    The lock's run-time variables are left out: one may switch on code that asks for the device while it is imported.
    """
    command = [python, "-B", "-c", "import importlib, sys; importlib.import_module(sys.argv[1])", module]
    return command, {name: value for name, value in os.environ.items() if name not in variables}


def _verify_files(order: Sequence[str], overwrites: Mapping[str, Sequence[str]]) -> None:
    """Every file must be there. The bytes are compared for shared files, and for a package that overwrites others."""
    present, claims, won = distributions(), _claims(), files_won(order)
    for place, name in enumerate(order):
        files = {path: recorded for path, recorded in recorded_files(present[name]) if recorded}
        compared = set(won.get(name, ()))
        if name in overwrites:
            may_win = set(order[place + 1 :]) - set(overwrites[name])
            compared |= {path for path in files if may_win.isdisjoint(claims.get(path, ()))}
        wrong = [path for path in files if not path.is_file()]
        wrong += [path for path in sorted(compared - set(wrong)) if not has_recorded_bytes(path, files[path])]
        if wrong:
            raise Failure(f"{len(wrong)} files of {name} are missing or differ from its RECORD, such as {wrong[0]}")
        if name in overwrites:
            say(f"{name}: all {len(compared)} files match its RECORD")
        code = [path for path in won.get(name, ()) if _is_code(path)]
        losers = {other for path in code for other, recorded in claims[path].items() if recorded != files[path]}
        for loser in sorted(losers - set(overwrites.get(name, ()))):
            say(f"warning: {name} has overwritten code of {loser}; `provisioner doctor` shows the files")


def _is_code(path: Path) -> bool:
    if path.name == "__init__.py" and re.search(rb"extend_path|declare_namespace", path.read_bytes()):
        return False
    return bool(re.search(r"\.(py|so(\.\d+)*)$", path.name))


def has_recorded_bytes(path: Path, recorded: str) -> bool:
    """Say whether a file has the hash that a RECORD gives for it."""
    algorithm, _, value = recorded.partition("=")
    digest = digest_of(path, algorithm)
    return value.rstrip("=") in (base64.urlsafe_b64encode(digest).decode().rstrip("="), digest.hex())


def export(names: Iterable[str], to: Path) -> None:
    """Copy these packages' files under `to`, at their full paths: the content of one image layer."""
    present = distributions()
    to.mkdir(parents=True, exist_ok=True)
    for name in names:
        for path, _ in recorded_files(present[name]):
            if path.is_file():
                copy = to / path.parent.resolve().relative_to("/") / path.name
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, copy)
