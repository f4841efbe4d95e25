"""Model values as plain data and back. Field names in the file are the dataclasses' own.

A field that has its default is not written, and one that is unknown is not read, so a new
optional field needs no new format version.
"""

import math
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from replay.model.http import Chunk, Headers

type _Reader = Callable[[Any], Any]


def to_data(value: Any) -> Any:
    match value:
        case Headers():
            return [list(field) for field in value]
        case Chunk():
            # Microseconds: a cassette has many chunks, and whole numbers pack far smaller.
            return [value.data, round(value.at * 1e6), round(value.delay * 1e6)]
        case Enum():
            return value.value
        case tuple():
            return [to_data(item) for item in value]
    if is_dataclass(value):
        members = ((field, getattr(value, field.name)) for field in fields(value))
        return {field.name: to_data(member) for field, member in members if member != field.default}
    return value


def from_data[T](kind: type[T], data: Any) -> T:
    """Raises ValueError, naming the field, where the data has another shape."""
    key: Any = kind
    value: T = _reader(key)(data)
    return value


@cache
def _reader(kind: Any) -> _Reader:
    if kind in _SPECIAL_READERS:
        return _SPECIAL_READERS[kind]
    if isinstance(kind, UnionType):
        read = _reader(next(member for member in get_args(kind) if member is not NoneType))
        return lambda data: None if data is None else read(data)
    if get_origin(kind) is tuple:
        read_item = _reader(get_args(kind)[0])
        return lambda data: tuple(map(read_item, _expect(list, data)))
    if is_dataclass(kind):
        return _dataclass_reader(kind)
    if issubclass(kind, Enum):
        return lambda data: kind(_expect(str, data))
    return lambda data: _expect(kind, data)


def _dataclass_reader(kind: Any) -> _Reader:
    hints = get_type_hints(kind)
    readers = {field.name: _reader(hints[field.name]) for field in fields(kind)}
    required = [field.name for field in fields(kind) if field.default is MISSING]

    def read(data: Any) -> Any:
        members = {}
        for name, member in _expect(dict, data).items():
            if name in readers:
                try:
                    members[name] = readers[name](member)
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None
        for name in required:
            if name not in members:
                raise ValueError(f"{name} is missing")
        return kind(**members)

    return read


def _expect(kind: type, data: Any) -> Any:
    if type(data) is not kind:
        raise ValueError(f"expected {kind.__name__}, found {type(data).__name__}")
    return data


def _read_float(data: Any) -> float:
    if type(data) not in (int, float) or not math.isfinite(data):
        raise ValueError("expected a finite number")
    return float(data)


def _read_chunk(data: Any) -> Chunk:
    match data:
        case [bytes(content), int(at), int(delay)]:
            return Chunk(content, at / 1e6, delay / 1e6)
    raise ValueError("expected [bytes, microseconds, microseconds]")


def _read_headers(data: Any) -> Headers:
    pairs = (_expect(list, pair) for pair in _expect(list, data))
    return Headers(tuple((_expect(str, name), _expect(str, value)) for name, value in pairs))


_SPECIAL_READERS: dict[Any, _Reader] = {float: _read_float, Chunk: _read_chunk, Headers: _read_headers}
