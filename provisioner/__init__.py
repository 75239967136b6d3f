"""Lock, build and repair software stacks for AI accelerators.

The names in `__all__` are the whole public API: one function for each command, and the types that they take and
give. They are listed in `__init__.pyi`, and each is imported when first used, so that the command line starts quickly.
"""

from functools import cache
from importlib import import_module

__version__ = "0.1.0"


@cache
def _modules_by_name() -> dict[str, str]:
    import ast
    from pathlib import Path

    stub = ast.parse(Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8"))
    imports = [statement for statement in stub.body if isinstance(statement, ast.ImportFrom)]
    return {alias.name: statement.module for statement in imports for alias in statement.names}


def __getattr__(name: str) -> object:
    if name == "__all__":
        return sorted(_modules_by_name())
    if name not in _modules_by_name():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_modules_by_name()[name]), name)


def __dir__() -> list[str]:
    return [*_modules_by_name(), "__version__"]
