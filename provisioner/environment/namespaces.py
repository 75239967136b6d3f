"""The `__init__.py` that several packages may share. The collector embeds this, so it runs on Python 3.8."""

import re

MAX_STUB_BYTES = 1024  # with a licence in its comments
_STUB_WORDS = frozenset(
    {"from", "import", "__import__", "try", "except", "ImportError", "ModuleNotFoundError", "pass", "__path__"}
    | {"__name__", "pkgutil", "extend_path", "pkg_resources", "declare_namespace"}
)


def is_namespace_code(text: str) -> bool:
    """Say whether this `__init__.py` does nothing but join a namespace package."""
    code = re.sub(r"(?s)#[^\n]*|\"{3}.*?\"{3}|'{3}.*?'{3}", "", text)
    words = set(re.findall(r"\w+", code))
    return words <= _STUB_WORDS and bool(words & {"extend_path", "declare_namespace"})
