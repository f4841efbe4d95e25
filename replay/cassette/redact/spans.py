"""Replacements in bytes that leave everything around them alone."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from replay.traffic.overlap import shared_start


class Finding(NamedTuple):
    """A secret and where it sits. One with no extent was found by decoding, and is only learned."""

    start: int
    end: int
    secret: bytes
    """The value with its escapes undone."""
    hunt: bool = True
    """Whether to look for the value elsewhere, provided that it is distinctive."""
    is_number: bool = False
    """A JSON number, which has to stay one."""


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
    for found in sorted(findings, key=lambda each: (each.start, -each.end)):
        if kept and found.start < kept[-1].end:
            kept[-1] = kept[-1]._replace(end=max(kept[-1].end, found.end))
        elif found.start < found.end:
            kept.append(found)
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
