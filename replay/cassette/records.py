"""Model values as plain data and back. Field names in a file are the dataclasses' own.

A field that has its default is not written, and a cassette's reader skips one that it does not
know, so a new optional field needs no new format version.
"""

from array import array
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass, replace
from enum import Enum
from io import BytesIO
from itertools import accumulate, pairwise, repeat
from operator import truediv
from types import GenericAlias, NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from replay.errors import did_you_mean
from replay.traffic.cassette import Cassette
from replay.traffic.http import Chunk, Headers
from replay.traffic.limits import MAX_SECONDS
from replay.traffic.rope import Rope

type _Convert = Callable[[Any], Any]

_WORDS = {
    dict: "an object",
    list: "a list",
    str: "text",
    int: "a whole number",
    float: "a decimal number",
    bool: "true or false",
    NoneType: "null",
}


class Dialect:
    """One format's spelling of the model."""

    def __init__(self, kind: Any, write: _Convert, read: _Convert) -> None:
        """`kind` is the one type that the format spells in a way of its own."""
        self._writers: dict[Any, _Convert] = {Headers: lambda headers: list(map(list, headers)), kind: write}
        self._readers: dict[Any, _Convert] = {
            Headers: _read_headers,
            float: _read_float,
            int: _read_int,
            kind: read,
        }

    def write(self, value: Any) -> Any:
        kind: Any = type(value)
        if kind is tuple and value:
            kind = GenericAlias(tuple, (type(value[0]), ...))
        if write := self._writers.get(kind):
            return write(value)
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, tuple):
            return [self.write(item) for item in value]
        if is_dataclass(value):
            members = ((field, getattr(value, field.name)) for field in stored_fields(value))
            return {field.name: self.write(member) for field, member in members if member != field.default}
        return value

    def header(self, cassette: Cassette) -> dict[str, Any]:
        """The fields of a cassette that have no records of their own."""
        data: dict[str, Any] = self.write(replace(cassette, exchanges=(), inbound=(), edits=(), outcome=None))
        del data["exchanges"]
        return data

    def read[T](self, kind: type[T], data: Any) -> T:
        """Raises ValueError, naming the field, where the data has another shape."""
        value: T = self._reader(kind)(data)
        return value

    def field_named(self, key: Any, known: Mapping[str, object]) -> str | None:
        """The field meant by a key that is not exactly a field's name; None to skip the key."""
        return None

    def _reader(self, kind: Any) -> _Convert:
        if kind not in self._readers:
            self._readers[kind] = self._new_reader(kind)
        return self._readers[kind]

    def _new_reader(self, kind: Any) -> _Convert:
        if isinstance(kind, UnionType):
            read = self._reader(next(member for member in get_args(kind) if member is not NoneType))
            return lambda data: None if data is None else read(data)
        if get_origin(kind) is tuple:
            read_item = self._reader(get_args(kind)[0])
            return lambda data: tuple(map(read_item, expect(list, data)))
        if is_dataclass(kind):
            return self._dataclass_reader(kind)
        if issubclass(kind, Enum):
            return lambda data: _read_choice(kind, data)
        # A request's body comes here as a rope, once its spans are looked up.
        sound = (bytes, Rope) if kind is bytes else (kind,)
        return lambda data: data if type(data) in sound else expect(kind, data)

    def _dataclass_reader(self, kind: Any) -> _Convert:
        hints = get_type_hints(kind)
        readers = {field.name: self._reader(hints[field.name]) for field in stored_fields(kind)}
        required = [field.name for field in fields(kind) if field.default is field.default_factory is MISSING]

        def read(data: Any) -> Any:
            members = {}
            for key, member in expect(dict, data).items():
                if name := key if key in readers else self.field_named(key, readers):
                    try:
                        members[name] = readers[name](member)
                    except ValueError as error:
                        raise ValueError(f"{name}: {error}") from None
            for name in required:
                if name not in members:
                    raise ValueError(f"{name} is missing")
            return kind(**members)

        return read


def stored_fields(kind: Any) -> list[Field[Any]]:
    """One that takes no part in comparisons lives in memory alone."""
    return [field for field in fields(kind) if field.compare]


def expect[T](kind: type[T], data: Any) -> T:
    if type(data) is not kind:
        wanted, found = (_WORDS.get(each, each.__name__) for each in (kind, type(data)))
        raise ValueError(f"expected {wanted}, found {found}")
    return data


def _read_choice(kind: type[Enum], data: Any) -> Enum:
    word = expect(str, data).lower()
    choices = {member.value: member for member in kind}
    if word not in choices:
        hint = did_you_mean(word[:100], choices)
        raise ValueError(f"expected one of {', '.join(choices)}{f'.{hint}' if hint else ''}")
    return choices[word]


def _read_int(data: Any) -> int:
    if type(data) is float and data.is_integer():
        data = int(data)
    if not -(2**63) <= (number := expect(int, data)) < 2**64:
        raise ValueError("the number is out of range")
    return number


def _read_float(data: Any) -> float:
    if not abs(data if type(data) is int else expect(float, data)) <= MAX_SECONDS:
        raise ValueError("the number is out of range")
    return float(data)


def _read_headers(data: Any) -> Headers:
    for pair in expect(list, data):
        if type(pair) is not list or len(pair) != 2:
            raise ValueError("expected [name, value] pairs")
        expect(str, pair[0])
        expect(str, pair[1])
    return Headers(tuple(map(tuple, data)))


def _write_chunks(chunks: tuple[Chunk, ...]) -> dict[str, Any]:
    """As columns of whole numbers: a cassette has many chunks, and so they pack smaller and load faster."""
    times = [round(chunk.at * 1e6) for chunk in chunks]
    delays = [round(chunk.delay * 1e6) for chunk in chunks]
    return {
        "data": b"".join(chunk.data for chunk in chunks),
        "sizes": [len(chunk.data) for chunk in chunks],
        "gaps": [later - earlier for earlier, later in pairwise([0, *times])],
        **({"delays": delays} if any(delays) else {}),
    }


def _read_chunks(data: Any) -> tuple[Chunk, ...]:
    body = expect(bytes, expect(dict, data).get("data"))
    sizes, gaps, delays = [expect(list, data.get(column, [])) for column in ("sizes", "gaps", "delays")]
    try:
        # The quickest check of each member's type and range.
        array("I", sizes), array("q", gaps), array("q", delays)
    except (TypeError, OverflowError):
        raise ValueError("expected lists of whole numbers") from None
    if sum(sizes) != len(body) or len(gaps) != len(sizes) or len(delays) not in (0, len(sizes)):
        raise ValueError("the columns do not fit the data")
    if sum(map(abs, gaps + delays)) > MAX_SECONDS * 1e6:
        raise ValueError("a time is out of range")
    times = map(truediv, accumulate(gaps), repeat(1e6))
    waits = [delay / 1e6 for delay in delays] or repeat(0.0)
    return _chunks(len(sizes), data=map(BytesIO(body).read, sizes), at=times, delay=waits)


def _chunks(count: int, **columns: Iterable[Any]) -> tuple[Chunk, ...]:
    """Fills one slot of every chunk at a time, in half the time that a frozen class's `__init__` takes."""
    chunks = tuple(map(object.__new__, repeat(Chunk, count)))
    for name, values in columns.items():
        deque(map(getattr(Chunk, name).__set__, chunks, values), maxlen=0)
    return chunks


BINARY = Dialect(tuple[Chunk, ...], _write_chunks, _read_chunks)
