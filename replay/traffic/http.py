"""Requests and responses.

Bodies are held decoded. Headers that only describe the transfer (`Content-Length`,
`Transfer-Encoding`, a `Content-Encoding` that was undone) are left out, and worked out again on
sending. Where one is present all the same, it is sent as it stands, true or not.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self
from urllib.parse import SplitResult, urlsplit

from replay.traffic import jsonvalue
from replay.traffic.jsonvalue import Json
from replay.traffic.rope import JoinedOnReading

TRANSFER_HEADERS = ("content-length", "transfer-encoding", "connection", "keep-alive", "proxy-connection")


@dataclass(frozen=True, slots=True)
class Headers:
    """Header fields in order, with repeats. Names compare in any letter case."""

    fields: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, fields: Iterable[tuple[str, str]]) -> Self:
        return cls(tuple((name, value) for name, value in fields))

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self.fields)

    def get(self, name: str) -> str:
        """The field's values joined by commas; empty if it is absent."""
        wanted = name.lower()
        return ", ".join([value for key, value in self.fields if key.lower() == wanted])

    def without(self, *names: str) -> "Headers":
        unwanted = {name.lower() for name in names}
        return Headers(tuple(field for field in self.fields if field[0].lower() not in unwanted))

    def with_value(self, name: str, value: str) -> "Headers":
        return Headers((*self.without(name).fields, (name, value)))

    @property
    def media_type(self) -> str:
        return self.get("content-type").partition(";")[0].strip().lower()

    @property
    def coding(self) -> str:
        return self.get("content-encoding").strip().lower().removeprefix("x-")


@dataclass(frozen=True, init=False)
class Request:
    method: str
    url: str
    headers: Headers = Headers()
    body: bytes = b""

    def __init__(self, method: str, url: str, headers: Headers = Headers(), body: bytes = b"") -> None:
        """The body may be a Rope. It always reads as bytes."""
        fields = self.__dict__
        fields["method"], fields["url"], fields["headers"] = method, url, headers
        fields["body" if isinstance(body, bytes) else "rope"] = body

    @cached_property
    def address(self) -> SplitResult:
        try:
            return urlsplit(self.url)
        except ValueError:
            return SplitResult("", "", self.url, "", "")

    @property
    def path(self) -> str:
        return self.address.path or "/"

    @cached_property
    def body_digest(self) -> bytes:
        return hashlib.sha256(self.body).digest()

    def json(self) -> Json:
        """The parsed body, or None. Not kept: a long conversation would be held many times over."""
        return jsonvalue.parse(self.body)


setattr(Request, "body", JoinedOnReading())  # noqa: B010


class Ending(StrEnum):
    COMPLETE = "complete"
    RESET = "reset"
    """The connection broke after the last chunk."""
    STALL = "stall"
    """The connection stayed open and silent after the last chunk."""


@dataclass(frozen=True, slots=True)
class Chunk:
    data: bytes
    at: float = 0.0
    """When it arrived, in seconds after the request."""
    delay: float = 0.0
    """A wait that a fault put before it. Unlike `at`, every replay honours it."""


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    """0 if not even the head arrived; `ending` then says what happened instead."""
    headers: Headers = Headers()
    chunks: tuple[Chunk, ...] = ()
    ending: Ending = Ending.COMPLETE
    at: float = 0.0
    delay: float = 0.0
    coding: str = ""
    """The compression that was taken off the chunks, such as `gzip`."""

    @classmethod
    def of_json(cls, status: int, value: Json, headers: Iterable[tuple[str, str]] = ()) -> Self:
        fields = Headers.of([("content-type", "application/json"), *headers])
        return cls(status, fields, (Chunk(jsonvalue.dump(value).encode()),))

    @property
    def body(self) -> bytes:
        return b"".join([chunk.data for chunk in self.chunks])

    @property
    def accepted(self) -> bool:
        """Whether the upstream took the request, whatever became of the body."""
        return 0 < self.status < 400

    @property
    def duration(self) -> float:
        return max(self.at, self.chunks[-1].at) if self.chunks else self.at

    def delayed(self, seconds: float) -> "Response":
        return replace(self, delay=self.delay + seconds)

    def with_body(self, body: bytes) -> "Response":
        delay = sum(chunk.delay for chunk in self.chunks)
        return replace(self, chunks=(Chunk(body, self.duration, delay),) if body else ())
