"""Where packages come from, and the few things taken from the user's pip and uv settings."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from provisioner._base.errors import InputError
from provisioner._base.tables import parse_toml
from provisioner._base.text import hide_secrets, read_text, single_line

DEFAULT_INDEX = "default"


@dataclass(frozen=True)
class Indexes:
    """The user's choice of sources. What is left out comes from their pip or uv settings."""

    index_url: str | None = None
    find_links: Sequence[str] = ()
    mirrors: Mapping[str, str] = field(default_factory=dict)  # name of a vendor's index: address of its mirror

    def __repr__(self) -> str:
        return hide_secrets(f"Indexes({self.index_url!r}, {self.find_links!r}, {self.mirrors!r})")


@dataclass(frozen=True, kw_only=True)
class Connection:
    index_url: str = field(repr=False)
    ca_bundle: str | None = None
    client_certificate: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    proxy: str | None = field(default=None, repr=False)
    timeout: float = 60.0
    retries: int = 4


def mirror_variable(index: str) -> str:
    return "PROVISIONER_MIRROR_" + re.sub(r"\W", "_", index.upper())


def as_url(location: str) -> str:
    """An http(s) or file URL for what the user typed; a plain path becomes a file URL."""
    location = single_line(location.strip(), "an index address")
    if "://" not in location:
        if not os.path.exists(location):
            raise InputError(f"`{location}` is neither a URL nor an existing path")
        return Path(location).resolve().as_uri()
    try:
        parts = urlsplit(location)
        usable = parts.scheme == "file" or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0)
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"`{hide_secrets(location)}` is not a usable http, https or file URL")
    return location


def discover_connection(index_url: str | None = None) -> Connection:
    """Take the main index, certificates, proxy and credentials; never extra indexes, folders or constraints."""
    environ, pip = os.environ, _pip_settings()
    index_url = (
        index_url
        or _named_uv_index(environ.get("UV_DEFAULT_INDEX"))
        or environ.get("UV_INDEX_URL")
        or pip.get("index-url")
        or _uv_file_index()
        or _pips_default_index()
    )
    timeout = environ.get("PROVISIONER_HTTP_TIMEOUT") or pip.get("timeout") or pip.get("default-timeout") or "60"
    retries = environ.get("PROVISIONER_HTTP_RETRIES") or "4"
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", timeout) or not float(timeout):
        raise InputError(f"the network time limit must be a number of seconds above 0, not `{timeout}`")
    if not re.fullmatch(r"[0-9]{1,2}", retries):
        raise InputError(f"PROVISIONER_HTTP_RETRIES must be a number from 0 to 99, not `{retries}`")
    return Connection(
        index_url=as_url(index_url),
        ca_bundle=pip.get("cert") or environ.get("REQUESTS_CA_BUNDLE") or environ.get("SSL_CERT_FILE"),
        client_certificate=pip.get("client-cert") or environ.get("SSL_CLIENT_CERT"),
        trusted_hosts=tuple(f"{pip.get('trusted-host', '')} {environ.get('UV_INSECURE_HOST', '')}".split()),
        proxy=pip.get("proxy"),
        timeout=float(timeout),
        retries=int(retries),
    )


def _pips_default_index() -> str:
    """pip owns this address, and a distribution may have patched it. Its module is read, since it is private."""
    from importlib.util import find_spec

    spec = find_spec("pip")
    if spec and spec.origin:
        source = Path(spec.origin).parent / "_internal" / "models" / "index.py"
        if source.is_file() and (match := re.search(r'PyPI = PackageIndex\(\s*"([^"]+)"', source.read_text())):
            return match[1].rstrip("/") + "/simple"
    raise InputError("cannot tell which index to use", hint="Pass `--index-url`.")


def _config_folders() -> Iterator[Path]:
    """From the weakest to the strongest."""
    if sys.platform == "win32":
        yield from (Path(os.environ[name]) for name in ("PROGRAMDATA", "APPDATA") if name in os.environ)
        return
    home = Path(os.path.expanduser("~"))
    yield from map(Path, (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep))
    yield Path("/etc")
    if sys.platform == "darwin":
        yield home / "Library" / "Application Support"
    yield Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")


def _pip_settings() -> dict[str, str]:
    from configparser import Error, RawConfigParser

    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    chosen = os.environ.get("PIP_CONFIG_FILE")
    *system, user = [folder / "pip" / name for folder in _config_folders()] or [Path(name)]
    files = [*system, Path("/etc", name), Path(os.path.expanduser("~/.pip"), name), user, Path(sys.prefix, name)]
    if chosen:
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for file in filter(os.path.isfile, files):
        parser = RawConfigParser(strict=False)
        try:
            parser.read_string(read_text(file))
        except Error as error:
            raise InputError(f"pip's settings in `{file}` cannot be read ({type(error).__name__})") from error
        for section in filter(parser.has_section, sections):
            sections[section].update((key.replace("_", "-"), value) for key, value in parser.items(section))
    variables = {
        key[4:].lower().replace("_", "-"): value for key, value in os.environ.items() if key[:4] == "PIP_" and value
    }
    return sections["global"] | sections["install"] | variables


def _uv_file_index() -> str | None:
    chosen = os.environ.get("UV_CONFIG_FILE")
    if os.environ.get("UV_NO_CONFIG") and not chosen:
        return None
    files = [Path(chosen)] if chosen else [*(f / "uv" / "uv.toml" for f in _config_folders()), Path("uv.toml")]
    for file in filter(os.path.isfile, reversed(files)):
        settings = parse_toml(read_text(file), str(file))
        indexes = settings.get("index")
        for index in indexes if isinstance(indexes, list) else ():
            if isinstance(index, dict) and index.get("default") and "url" in index:
                return _with_uv_credentials(str(index.get("name", "")), str(index["url"]))
        for table in (settings.get("pip"), settings):
            if isinstance(table, dict) and "index-url" in table:
                return str(table["index-url"])
    return None


def _named_uv_index(value: str | None) -> str | None:
    match = re.fullmatch(r"([\w.-]+)=(.+)", value or "")
    return _with_uv_credentials(match[1], match[2]) if match else value


def _with_uv_credentials(name: str, url: str) -> str:
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", name.upper())
    user, password = os.environ.get(f"{prefix}_USERNAME", ""), os.environ.get(f"{prefix}_PASSWORD", "")
    if not (user or password) or "@" in url:
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)
