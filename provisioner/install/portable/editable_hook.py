"""`python editable_hook.py FOLDER`: builds the editable wheel (PEP 660) of the project in the current folder."""

import os
import sys
from importlib import import_module
from pathlib import Path

_DEFAULT_BACKEND = "setuptools.build_meta:__legacy__"


def main(wheels: str) -> None:
    """Call the project's backend. The build environment holds it, and before Python 3.11 `tomli` too."""
    toml = import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")
    pyproject = Path("pyproject.toml")
    system = toml.loads(pyproject.read_text("utf-8")).get("build-system", {}) if pyproject.is_file() else {}
    sys.path[:0] = map(os.path.abspath, system.get("backend-path", ()))
    name = system.get("build-backend", _DEFAULT_BACKEND)
    module, _, attributes = name.partition(":")
    backend = import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)
    if not hasattr(backend, "build_editable"):
        sys.exit(f"error: the build backend {name} cannot make editable installs. Lock the project without `-e`.")
    backend.build_editable(wheels)


if __name__ == "__main__":
    main(sys.argv[1])
