"""Replacements in bytes that leave everything around them alone."""

from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from replay.traffic.overlap import shared_start


class Kind(IntEnum):
    """What a secret is, and so what takes its place. Of two that are found in one place, the later wins."""

    WRAPPING = auto()
    """No secret, but text in base64 that may hold some."""
    CARD = auto()
    CARD_CODE = auto()
    CREDENTIAL = auto()
    """It says who calls, so a dummy will do at replay."""
    VALUE = auto()
    """It may be what a write is about, as a card's token is, so its placeholder depends on it."""
    TOKEN = auto()
    """The same if a response gave it; otherwise it may be the agent's credential."""
    NUMBER = auto()
    """A JSON number, which has to stay one."""
    IN_BASE64 = auto()
    """It stands in base64, which the agent will decode."""


class Finding(NamedTuple):
    """A secret and where it sits. One with no extent was found by decoding, and is only learned."""

    start: int
    end: int
    secret: bytes
    """The value with its escapes undone."""
    hunt: bool = True
    """Whether to look for the value elsewhere, provided that it is distinctive."""
    kind: Kind = Kind.CREDENTIAL
    is_sure: bool = True
    """If not, as for a number that may be a card's, it counts only where something else bears it out."""

    def moved(self, offset: int) -> "Finding":
        return self._replace(start=self.start + offset, end=self.end + offset)


class Span(NamedTuple):
    start: int
    end: int
    new: bytes


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    try:
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return data.decode("utf-8", "replace")


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """In order and without overlaps. Secrets that overlap become one, so that no part of either is left."""
    kept: list[Finding] = []
    for found in sorted(findings, key=lambda each: (each.start, -each.end, -each.kind)):
        if kept and found.start < kept[-1].end:
            if found.end > kept[-1].end:
                kept[-1] = kept[-1]._replace(end=found.end, hunt=False, kind=Kind.CREDENTIAL)
        elif found.start < found.end:
            kept.append(found)
    return kept


def apart(spans: Iterable[Span]) -> list[Span]:
    """In order, without any that overlaps an earlier one."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda each: (each.start, -each.end)):
        if not kept or span.start >= kept[-1].end:
            kept.append(span)
    return kept


def spliced(data: bytes, spans: Sequence[Span]) -> bytes:
    return spliced_pieces([data], spans)[0] if spans else data


def spliced_pieces(pieces: Sequence[bytes], spans: Sequence[Span]) -> list[bytes]:
    """The pieces of one text, with ordered spans applied. Each goes whole into the piece where it starts."""
    whole, result = b"".join(pieces), []
    position = end = index = 0
    for piece in pieces:
        end += len(piece)
        parts: list[bytes] = []
        while index < len(spans) and spans[index].start < end:
            parts += whole[position : spans[index].start], spans[index].new
            position = spans[index].end
            index += 1
        result.append(b"".join([*parts, whole[position:end]]))
        position = max(position, end)
    return result


def difference(old: bytes, new: bytes, offset: int) -> list[Span]:
    """The span, if any, that turns `old`, which sits at `offset`, into `new`. It is never empty."""
    if old == new:
        return []
    head = min(shared_start(old, new), len(old) - 1)
    tail = min(shared_start(old[head:][::-1], new[head:][::-1]), len(old) - head - 1)
    return [Span(offset + head, offset + len(old) - tail, new[head : len(new) - tail])]
