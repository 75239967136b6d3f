"""JSON into frozen dataclasses, by their annotations. Unknown keys are passed over, so that fields can be added."""

from __future__ import annotations

import dataclasses
import types
import typing
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, Literal, TypeVar, Union

from provisioner._base.errors import InputError, NewerFormatError

T = TypeVar("T")
_Reader = Callable[[Any], Any]
_KIND_NAMES = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}


class _ShapeError(Exception):
    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.place: list[str] = []


def from_json(kind: type[T], data: Any, origin: str) -> T:
    try:
        value: T = _reader(kind)(data)  # type: ignore[arg-type]
    except _ShapeError as error:
        place = ".".join(reversed(error.place))
        raise InputError(f"{origin}: {f'`{place[:200]}`' if place else 'the content'} {error.problem}") from None
    return value


def check_format(version: Any, newest: int, origin: str) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"{origin}: the format version is missing or not a number from 1")
    if version > newest:
        raise NewerFormatError(f"{origin} has format {version}, and this provisioner reads up to {newest}")


def _expect(kind: type[T], value: Any) -> T:
    if type(value) is not kind:
        raise _ShapeError(f"must be {_KIND_NAMES[kind]}")
    return value


def _within(key: object, read: _Reader, value: Any) -> Any:
    try:
        return read(value)
    except _ShapeError as error:
        error.place.append(str(key))
        raise


@cache
def _reader(kind: Any) -> _Reader:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:

        def choice(value: Any) -> Any:
            if value not in arguments:
                raise _ShapeError(f"must be one of {', '.join(arguments)}")
            return value

        return choice
    if origin in (Union, types.UnionType):
        present = _reader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        item = _reader(arguments[0])
        return lambda value: tuple(_within(n, item, entry) for n, entry in enumerate(_expect(list, value)))
    if origin is Mapping:
        entry = _reader(arguments[1])
        return lambda value: {key: _within(key, entry, item) for key, item in _expect(dict, value).items()}
    if hasattr(kind, "from_json"):
        return partial(_read_by_itself, kind)
    return _record_reader(kind) if dataclasses.is_dataclass(kind) else lambda value: _expect(kind, value)


def _read_by_itself(kind: Any, value: Any) -> Any:
    try:
        return kind.from_json(value)
    except ValueError as error:
        raise _ShapeError(f"is not valid: {error}") from None


def _record_reader(kind: Any) -> _Reader:
    readers = {name: _reader(hint) for name, hint in typing.get_type_hints(kind).items()}
    required = {f.name for f in dataclasses.fields(kind) if f.default is f.default_factory is dataclasses.MISSING}

    def read(value: Any) -> Any:
        if absent := required - _expect(dict, value).keys():
            raise _ShapeError(f"lacks `{min(absent)}`")
        return kind(**{key: _within(key, readers[key], item) for key, item in value.items() if key in readers})

    return read
