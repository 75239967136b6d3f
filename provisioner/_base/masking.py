"""Keeps passwords and tokens out of what is shown and what is written.

Each lock's installer holds a copy of this module, so it uses only the standard library of Python 3.8.
"""

from __future__ import annotations

import hashlib
import os
import re
from urllib.parse import urlsplit

MASK = "****"

_WORD = re.compile(r"\S+")
_SCHEME = re.compile(r"(?<![A-Za-z0-9+.-])([A-Za-z0-9+.-]*)://")
_HOST = r"(?:[\w-]+(?:\.[\w-]+)+|localhost|\[[0-9A-Fa-f:.]+\])(?::\d+)?"
_HOST_AND_PATH = re.compile(rf"{_HOST}(?:/[^@]*)?")
_REPOSITORY = re.compile(rf"{_HOST}/.*|[\w-]+(?::\d+)?/.*\.git/?")
_BARE_LOGIN = re.compile(r"""([`'"(\[]*(?:[\w-]+=)?)(.+)@(?!sha\d+:)([\w\[][^@]*)""")
_BARE_QUERY = re.compile(r"\?[\w.-]+=")
_END_OF_QUERY = re.compile(r"""(?:#(?:sha256|subdirectory|egg)=[\w./=&-]*)?[`'")\]>,.:;]{0,8}$""")
# Values that choose a form or a revision of a file, as in GitHub's `?raw=true` and GitLab's `?job=build`.
_PUBLIC_PARAMETER = re.compile(r"[a-z_]{1,16}=(?:true|false|0|1)|(?:ref|ref_type|job|api-version)=[\w./%-]+")
# A word of a name such as `pypi-remote`, `MLTeam`, `cu128`, `s3` or `2024`.
_PLAIN_WORD = re.compile(r"(?:[a-z]{0,19}|[A-Z]{1,4}|[A-Za-z]{0,3}(?:[A-Z][a-z]{2,12}){1,4})\d{0,4}|\d{1,9}|\w{1,5}")
_SAYS_SECRET = re.compile(r"secret|token|passw|glpat|^gh[pousr]_", re.IGNORECASE)
_FOLDERS_BEFORE_A_TOKEN = ("t", "token", "priv", "key", "auth")
_FINGERPRINT_ROUNDS = 200_000

_path_tokens: set[str] = set()


def note_index_url(url: str) -> None:
    """Treat each folder in this address that does not read like a name as a token, from now on.

    Only the addresses of indexes are judged so. The address of a file often holds a hash, which is no secret.
    """
    address = _without_login(url).partition("?")[0]
    if re.match(rf"{_HOST}/", address) and not os.path.exists(address):  # The scheme was forgotten.
        address = f"https://{address}"
    if not address.lower().startswith(("http://", "https://")):
        return
    folders = address.split("/")[3:]
    if folders and re.search(r"\.(?:whl|gz|zip|html?)(?:#|$)", folders[-1]):
        folders.pop()
    before = ""
    for folder in filter(None, folders):
        words = re.split(r"[-_.+@~]|%20", folder)
        is_name = all(map(_PLAIN_WORD.fullmatch, words)) and not _SAYS_SECRET.search(folder)
        if folder not in (*_FOLDERS_BEFORE_A_TOKEN, "simple") and (not is_name or before in _FOLDERS_BEFORE_A_TOKEN):
            _path_tokens.add(folder)
        before = folder


def hide_secrets(text: str) -> str:
    """Mask the login, the query and the known tokens of every address in `text`."""
    if "@" in text or "?" in text:
        text = _WORD.sub(lambda word: _mask_word(word[0]), text)
    return _mask_path_tokens(text)


def hide_url(url: str) -> str:
    """Mask text that is known to be one address, even if it is malformed or holds spaces."""
    if "://" in url:
        return _mask_path_tokens(_mask_word(url))
    return hide_secrets(f"{MASK}@{url.rpartition('@')[2]}" if "@" in url else url)


def recordable_url(url: str) -> str:
    """Return the address that may be written to a file: no login, no token and no secret query."""
    address, mark, fragment = _without_login(url).partition("#")
    path, _, query = address.partition("?")
    parameters = query.split("&")
    # Part of a signed query is of no use, so it is kept whole or not at all.
    kept = f"?{query}" if all(map(_PUBLIC_PARAMETER.fullmatch, parameters)) else ""
    return _mask_path_tokens(path) + kept + mark + fragment


def needs_secret(url: str) -> bool:
    """Say whether `recordable_url` leaves out more than a login, which `~/.netrc` could supply."""
    return recordable_url(url) != _without_login(url)


def fingerprinted_url(url: str) -> str:
    """Mask an address so that the result still changes with its query or token, but not with its login.

    The fingerprint is slow to compute, and too short to tell the secret from the many other values that give it.
    """
    public = recordable_url(url)
    if not needs_secret(url):
        address, mark, rest = url.partition("?")
        return hide_url(address) + mark + rest
    fingerprint = hashlib.pbkdf2_hmac("sha256", _without_login(url).encode(), public.encode(), _FINGERPRINT_ROUNDS, 3)
    address, mark, fragment = public.partition("#")
    return f"{address.partition('?')[0]}?hidden={fingerprint.hex()}{mark}{fragment}"


def _without_login(url: str) -> str:
    """The user of an ssh address is part of the address, and stays."""
    scheme, mark, rest = url.partition("://")
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:  # Perhaps a password with a `/`, which then ends the host too early.
        return scheme + mark + rest.rpartition("@")[2]
    if not re.fullmatch(_HOST, parts.netloc.rpartition("@")[2]) and re.search(rf"@{_HOST}/", parts.path):
        return scheme + mark + re.split(rf"@(?={_HOST}/)", rest)[-1]  # The same, with a token for a login.
    if "@" not in parts.netloc or (scheme.endswith("ssh") and parts.password is None):
        return url
    return scheme + mark + rest[parts.netloc.rindex("@") + 1 :]


def _mask_path_tokens(text: str) -> str:
    for token in tuple(_path_tokens):
        if token in text:
            text = re.sub(rf"(?<=/){re.escape(token)}(?![\w-])", MASK, text)
    return text


def _mask_word(word: str) -> str:
    if "@" not in word and "?" not in word:
        return word
    scheme = _SCHEME.search(word)
    if not scheme:
        return _mask_bare_address(word)
    start, rest = word[: scheme.end()], word[scheme.end() :]
    if scheme[1] == "file" and "://" not in rest:
        return word
    address, mark, query = rest.partition("?")
    if "@" in query and not _HOST_AND_PATH.fullmatch(address):
        return start + MASK  # Either the password holds a `?` or the query an `@`.
    return start + _mask_login(address, scheme[1]) + mark + _mask_query(query)


def _mask_login(address: str, scheme: str) -> str:
    """A password may hold any character, so all before the last `@` goes, unless a git revision follows that."""
    pieces = address.split("@")
    if len(pieces) == 1:
        return address
    in_git = "+" in scheme or scheme in ("git", "ssh") or pieces[-2].endswith(".git")
    kept = 2 if in_git and _REPOSITORY.fullmatch(pieces[-2]) else 1
    return address if kept == len(pieces) else "@".join([MASK, *pieces[-kept:]])


def _mask_query(query: str) -> str:
    end = _END_OF_QUERY.search(query)
    length = end.start() if end else len(query)
    return MASK + query[length:] if length else query


def _mask_bare_address(word: str) -> str:
    """Mask `user:password@host`, `token@host/path` and `path?name=value`, but no e-mail address or image digest."""
    if query := _BARE_QUERY.search(word):
        word = word[: query.start() + 1] + _mask_query(word[query.start() + 1 :])
    login = _BARE_LOGIN.fullmatch(word) if len(word) < 8192 else None
    if login and (":" in login[2] or re.match(rf"{_HOST}/", login[3])):
        return f"{login[1]}{MASK}@{login[3]}"
    return word
