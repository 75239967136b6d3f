"""Where provisioner's own files live, and how a file is replaced whole or not at all."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path


def data_folder(name: str) -> Path:
    """`profiles` or `templates`: inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parents[1]
    shipped = package / "_data" / name
    return shipped if shipped.is_dir() else package.parent / name


def cache_folder(name: str) -> Path:
    """A folder that may be deleted at any time. It is not created here."""
    root = os.environ.get("PROVISIONER_CACHE_DIR")
    if not root:
        from platformdirs import user_cache_dir

        root = user_cache_dir("provisioner")
    return Path(root) / name


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with scratch.open("xb") as stream:
            stream.write(data)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
