"""Request bodies as spans of earlier ones, since each model request repeats the whole conversation."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from itertools import accumulate

from replay.traffic.limits import MAX_BODY_BYTES, MAX_SPANS_PER_BODY, MIB
from replay.traffic.rope import Piece, Rope, common_length

type Span = bytes | list[int]
"""Literal bytes, or `[body, start, length]`: part of an earlier body, counted from 0 in file order."""

# Between two JSON objects, so that a message is the same piece in every request that repeats it.
_CUT = b"},"
_SHORTEST_SPAN = 24
_SMALLEST_MEAN_PIECE = 32
_SHORTEST_CONTINUED = 32 * 1024
_BODIES_KEPT = 32
_LARGEST_INDEXED = 16 * MIB


class SpanWriter:
    def __init__(self, earlier: int = 0) -> None:
        self._count = earlier
        self._recent: deque[tuple[int, bytes, dict[int, int]]] = deque(maxlen=_BODIES_KEPT)

    def spans(self, body: bytes) -> list[Span]:
        number, self._count = self._count, self._count + 1
        if not _SHORTEST_SPAN <= len(body) <= _LARGEST_INDEXED:
            return [body] if body else []
        spans, done, known = self._continued(body)
        if body.count(_CUT, done) > MAX_SPANS_PER_BODY // 4:
            return [*spans, body[done:]]
        # The shared start ends within a piece, which the next request will hold whole.
        first = cut + len(_CUT) if (cut := body.rfind(_CUT, 0, done)) >= 0 else 0
        pieces = body[first:].split(_CUT)
        hashes = list(map(hash, pieces))
        starts = list(accumulate((len(piece) + len(_CUT) for piece in pieces), initial=first))
        index = bisect_left(starts, done)
        while index < len(pieces):
            start = starts[index]
            span = self._find(body, start, hashes[index]) if len(pieces[index]) >= _SHORTEST_SPAN else None
            if span is None:
                index += 1
                continue
            if start > done:
                spans.append(body[done:start])
            spans.append(span)
            done = start + span[2]
            index = bisect_left(starts, done)
        if done < len(body):
            spans.append(body[done:])
        # Reversed, so that a piece that repeats keeps its first place, from which a match runs longest.
        offsets = dict(zip(hashes[::-1], starts[-2::-1], strict=True))
        self._recent.appendleft((number, body, known | offsets))
        return spans

    def _continued(self, body: bytes) -> tuple[list[Span], int, dict[int, int]]:
        """If it begins with most of a long recent body: that span, its end, and that body's pieces."""
        for number, source, offsets in self._recent:
            if len(source) >= _SHORTEST_CONTINUED:
                end = common_length(source, 0, body, 0)
                if 2 * end > len(source):
                    # Pieces that have left the conversation would pile up.
                    return [[number, 0, end]], end, offsets if len(offsets) < MAX_SPANS_PER_BODY else {}
        return [], 0, {}

    def _find(self, body: bytes, start: int, piece: int) -> list[int] | None:
        for number, source, offsets in self._recent:
            if (offset := offsets.get(piece)) is not None:
                length = common_length(source, offset, body, start)
                return [number, offset, length] if length >= _SHORTEST_SPAN else None
        return None


def measure_spans(spans: Sequence[Span], earlier: Sequence[int]) -> int:
    """The body's length, given those of the earlier ones. Raises ValueError for unsound spans."""
    if len(spans) > MAX_SPANS_PER_BODY:
        raise ValueError(f"a body has more than {MAX_SPANS_PER_BODY:,} spans")
    total = 0
    for span in spans:
        if isinstance(span, bytes):
            total += len(span)
            continue
        body, start, length = span if type(span) is list and len(span) == 3 else (-1, 0, 0)
        is_known = type(body) is type(start) is type(length) is int and 0 <= body < len(earlier)
        if not (is_known and 0 <= start <= start + length <= earlier[body]):
            raise ValueError("a span points outside the earlier bodies")
        total += length
    if total > MAX_BODY_BYTES:
        raise ValueError(f"a body is larger than the limit of {MAX_BODY_BYTES // MIB} MiB")
    return total


def join_spans(spans: Sequence[Span], earlier: Sequence[Rope]) -> Rope:
    """The body, from spans that `measure_spans` accepted."""
    length = sum(len(span) if isinstance(span, bytes) else span[2] for span in spans)
    pieces: list[Piece] = []
    joined: list[Piece] = []
    for span in spans:
        pieces += [span] if isinstance(span, bytes) else earlier[span[0]].between(span[1], span[1] + span[2])
        # Pieces this small would take more memory than the bytes that they share.
        if len(pieces) > 1 + length // _SMALLEST_MEAN_PIECE:
            joined.append(b"".join(pieces))
            pieces.clear()
    return Rope([b"".join(joined + pieces)] if joined else pieces)
