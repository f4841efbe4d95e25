"""How a body divides into events."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from replay.traffic import jsonvalue
from replay.traffic.jsonvalue import Json


@dataclass(frozen=True, slots=True)
class Frame:
    """One event of a stream, or the whole of a plain body."""

    raw: bytes
    """Exactly as sent, delimiters included."""
    data: str | None = None
    """The payload; None where there is none, as in a comment or an unfinished event."""
    value: Json = None
    """The payload parsed; None if it is not JSON."""
    name: str = ""
    at: float = 0.0
    delay: float = 0.0


class Framing(ABC):
    """Joining what `split` returns gives the same bytes again, whatever they were."""

    media_type: ClassVar[str]
    streamed: ClassVar[bool] = True

    @abstractmethod
    def split(self, body: bytes) -> list[Frame]: ...

    @abstractmethod
    def wrap(self, data: str, name: str, like: Frame | None) -> bytes:
        """The bytes of an event with this payload, in the style of `like` if that is given."""

    def join(self, frames: Sequence[Frame]) -> list[bytes]:
        """The bytes to send for each frame."""
        return [frame.raw for frame in frames]

    def frame(self, value: Json, name: str = "") -> Frame:
        data = jsonvalue.dump(value)
        return Frame(self.wrap(data, name, None), data, value, name)

    def rewrite(self, frame: Frame, data: str) -> Frame:
        """The same event with another payload, which need not be JSON."""
        return replace(frame, raw=self.wrap(data, frame.name, frame), data=data, value=jsonvalue.parse(data))


class Whole(Framing):
    """A body that is one document."""

    media_type = "application/json"
    streamed = False

    def split(self, body: bytes) -> list[Frame]:
        return [Frame(body, body.decode("utf-8", "replace"), jsonvalue.parse(body))] if body else []

    def wrap(self, data: str, name: str, like: Frame | None) -> bytes:
        return data.encode()


WHOLE = Whole()
