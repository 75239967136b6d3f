"""Plain data as readable TOML."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

_LINE = 100


def toml_text(data: Mapping[str, Any], *, sections: Collection[str]) -> str:
    """Keys in `sections` become `[key]` or `[[key]]`; all other tables are inline. None is left out."""
    plain = {key: value for key, value in data.items() if key not in sections or value == []}
    blocks = [_pairs(plain)] if plain else []
    for key, value in data.items():
        if key not in plain:
            tables = [(f"[[{key}]]", item) for item in value] if isinstance(value, list) else [(f"[{key}]", value)]
            blocks += [f"{title}\n{_pairs(table)}" for title, table in tables]
    return "\n".join(blocks)


def _pairs(table: Mapping[str, Any]) -> str:
    return "".join(f"{_pair(key, value, fold=True)}\n" for key, value in table.items() if value is not None)


def _pair(key: str, value: Any, *, fold: bool = False) -> str:
    import tomlkit

    text = _value(value)
    if fold and isinstance(value, (list, tuple)) and len(value) > 1 and len(text) > _LINE:
        text = "[\n" + "".join(f"  {_value(item)},\n" for item in value) + "]"
    return f"{tomlkit.key(key).as_string()} = {text}"


def _value(value: Any) -> str:
    import tomlkit

    if isinstance(value, Mapping):
        pairs = ", ".join(_pair(key, item) for key, item in value.items() if item is not None)
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_value, value))}]"
    return str(tomlkit.item(value).as_string())
