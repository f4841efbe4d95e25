"""The texts of a run, held to be searched. A conversation that each request repeats is held once."""

from bisect import bisect_right
from collections.abc import Iterable

from replay.cassette.redact.search import Search
from replay.traffic.rope import common_length

_SHORTEST_CONVERSATION = 1024
_BETWEEN_MESSAGES = (b'},{"', b'}, {"')
_MOST_FOLLOWED = 4
_HEAD = 48


class Conversations[T]:
    """Tells how much of a request an earlier one held, and what was noted about that one."""

    def __init__(self) -> None:
        self._latest: dict[bytes, tuple[bytes, T]] = {}

    def repeated(self, text: bytes) -> tuple[int, T] | None:
        """The offset lies between two messages, so that no secret spans it."""
        if (known := self._latest.get(text[:_HEAD])) is None:
            return None
        shared = common_length(known[0], 0, text, 0)
        end = max(text.rfind(cut, 0, shared) for cut in _BETWEEN_MESSAGES) + 1
        # Unless a name follows, the quote may as well end a string.
        name = text.find(b'"', end) + 1
        return (end, known[1]) if end and text[name : name + 1].isalpha() else None

    def note(self, text: bytes, about: T) -> None:
        if len(text) >= _SHORTEST_CONVERSATION and text.startswith(b"{") and b'"role"' in text:
            self._latest.pop(text[:_HEAD], None)
            self._latest[text[:_HEAD]] = text, about
            if len(self._latest) > _MOST_FOLLOWED:
                del self._latest[next(iter(self._latest))]


class Texts:
    def __init__(self, most_bytes: int | None = None) -> None:
        """Past `most_bytes`, the older half is forgotten."""
        self.data = bytearray()
        """Each text ends with a zero byte."""
        self._most = most_bytes
        self._conversations = Conversations[None]()
        self._forgotten = 0
        self._ends: list[int] = []

    def end_part(self) -> None:
        self._ends.append(self._forgotten + len(self.data))

    @property
    def is_whole(self) -> bool:
        return not self._forgotten

    def add(self, text: bytes) -> int:
        """Returns the offset from which the text is new."""
        start, _ = self._conversations.repeated(text) or (0, None)
        self._conversations.note(text, None)
        self.data += memoryview(text)[start : self._most and start + self._most]
        self.data.append(0)
        if self._most and len(self.data) > self._most:
            self._forgotten += (dropped := len(self.data) - self._most // 2)
            del self.data[:dropped]
            self._conversations = Conversations()
        return start

    def first_part_with(self, spellings: Iterable[bytes]) -> int | None:
        """Counted from 0. Once some are forgotten, any of those may have held it too."""
        if (at := min((at for at, _ in Search(spellings).places(self.data)), default=None)) is None:
            return None
        return 0 if self._forgotten else bisect_right(self._ends, at)
