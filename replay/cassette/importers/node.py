"""A value in a stranger's file, which knows its place so that a wrong shape can be named."""

import base64
import re
from dataclasses import dataclass

from replay.errors import ReplayError
from replay.traffic import jsonvalue
from replay.traffic.jsonvalue import Json, Path
from replay.traffic.limits import MAX_SECONDS
from replay.traffic.text import one_line

_METHOD = re.compile(r"[A-Za-z_-]{1,40}")


@dataclass(frozen=True, slots=True)
class Node:
    value: Json
    file: str
    path: Path = ()

    @property
    def place(self) -> str:
        return f"{self.file}, at {one_line(jsonvalue.path_text(self.path))}"

    def error(self, problem: str) -> ReplayError:
        return ReplayError(f"{self.place}: {problem}.")

    def expected(self, kind: str) -> ReplayError:
        # The value itself is not shown, since it has not been redacted.
        found = "nothing" if self.value is None else type(self.value).__name__
        return self.error(f"expected {kind}, found {found}")

    def __bool__(self) -> bool:
        return self.value is not None

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __getitem__(self, key: str) -> "Node":
        """The member; an empty node if it, or this node, is absent."""
        if not isinstance(self.value, dict | None):
            raise self.expected("a mapping")
        return Node(jsonvalue.get(self.value, key), self.file, (*self.path, key))

    def members(self) -> list[tuple[str, "Node"]]:
        if not isinstance(self.value, dict | None):
            raise self.expected("a mapping")
        return [(key, self[key]) for key in self.value or ()]

    def items(self) -> list["Node"]:
        if not isinstance(self.value, list | None):
            raise self.expected("a list")
        return [Node(item, self.file, (*self.path, index)) for index, item in enumerate(self.value or ())]

    def row(self, length: int) -> list["Node"]:
        """The first items of a list that must have that many."""
        if len(items := self.items()) < length:
            raise self.error(f"expected a list of {length} values")
        return items[:length]

    def text(self, default: str | None = None) -> str:
        match self.value:
            case None if default is not None:
                return default
            case str(text):
                return text
            case bytes(data):
                return data.decode("utf-8", "surrogateescape")
            case int() | float():
                return jsonvalue.dump(self.value)
        raise self.expected("text")

    def data(self) -> bytes:
        if isinstance(self.value, bytes):
            return self.value
        return self.text("").encode("utf-8", "surrogatepass")

    def base64(self) -> bytes:
        try:
            return base64.b64decode(b"".join(self.data().split()), validate=True)
        except ValueError as error:
            raise self.error("this is not valid base64") from error

    def number(self, default: float | None = None) -> float:
        if self.value is None and default is not None:
            return default
        try:
            number = float(self.text())
        except ValueError:
            raise self.expected("a number") from None
        if not abs(number) <= MAX_SECONDS:
            raise self.error("the number is out of range")
        return number

    def method(self) -> str:
        if not _METHOD.fullmatch(method := self.text().strip()):
            raise self.error("this is not an HTTP method")
        return method.upper()

    def status(self) -> int:
        status = self.number()
        if status != 0 and status not in range(100, 1000):
            raise self.error("this is not an HTTP status")
        return int(status)
