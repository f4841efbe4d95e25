"""What a recording shows of its own redaction. A replay follows that, whatever today's rules would say.

So requests still match a cassette that was made under other rules, or that learned a secret late.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import cast

from replay.cassette.redact.placeholders import IN_BYTES, STEM, VALUE_STEM, holds_placeholder, is_placeholder
from replay.cassette.redact.scanning import Context
from replay.cassette.redact.search import Search
from replay.cassette.redact.spans import Finding, Kind, Span, merged
from replay.cassette.redact.texts import Texts
from replay.cassette.redact.values import is_distinctive, looks_generated
from replay.traffic.rope import common_length

_NAME_BEFORE = re.compile(rb"(?:[A-Za-z_][\w-]{0,30})?\W{0,16}\Z")
_BEFORE_PLACE = re.compile(rb"(?s).*(?:\0|:[0-9]{4,5}|REDACTED-[\w-]++)")
_LEAD, _SHORTEST_LEAD, _FOLLOWING = 32, 4, 3
_MOST_PLACES = 64
_MOST_ANSWERS = 200_000
_LONG = 1024
_PROBE, _MARGIN, _MOST_PROBES = 4096, 16_384, 32
_WORD_END = re.compile(rb"[ ,]|\Z")


class Recorded:
    def __init__(self, issued: Collection[str] = ()) -> None:
        """`issued` are the placeholders that responses gave. All others stand for the agent's own secrets."""
        self.issued = issued
        self._texts = Texts()
        self._requests_end = 0
        self._long_parts: set[int] = set()
        self._answers: dict[bytes, bool] = {}

    def add(self, text: bytes, context: Context) -> list[Span]:
        """A pass over what the agent sent or printed."""
        if len(part := text[self._texts.add(text) :]) >= _LONG:
            self._long_parts.add(hash(part))
        return []

    def has_sent(self, part: bytes) -> bool:
        """Whether it is a long text of the recording, or the messages that one added. Those need no look."""
        return len(part) >= _LONG and hash(part) in self._long_parts

    def changed_stretches(self, text: bytes) -> Iterator[tuple[int, int]]:
        """Of a very long text, all but what is far inside a run of bytes that the recording has too."""
        data, start, position, step = cast(bytes, self._texts.data), 0, 0, _PROBE
        # Each probe may read the whole recording, which has to be quicker than reading the text.
        for _ in range(_MOST_PROBES if len(text) > max(4 * _MARGIN, len(data) // _MOST_PROBES) else 0):
            if position + _PROBE > len(text):
                break
            if (at := data.find(text[position : position + _PROBE])) < 0:
                position, step = position + step, 2 * step
                continue
            end = position + common_length(data, at, text, position)
            # Between words, so that no key or base64 is cut.
            stop = word.end() if (word := _WORD_END.search(text, position + _MARGIN, end)) else end
            resume = max(text.rfind(mark, stop, max(stop, end - _MARGIN)) for mark in b" ,") + 1
            if resume > stop:
                yield start, stop
                start = resume
            position, step = end + 1, _PROBE
        yield start, len(text)

    def end_of_requests(self) -> None:
        self._requests_end = len(self._texts.data)

    def not_in_clear(self, text: bytes, findings: Sequence[Finding]) -> list[Finding]:
        """Without those that the recording holds as they are."""
        written = [_in_its_place(text, found) for found in findings]
        held = self.held(written)
        left = [found for found, each in zip(findings, written, strict=True) if each not in held]
        outer = merged(left)
        if len(outer) == len({found[:2] for found in left}):
            return left
        # Of `p&ss`, it may have lost only the `p`.
        kept: list[Finding] = []
        waiting = sorted(left, key=lambda found: -found.start)
        for whole in outer:
            group = []
            while waiting and waiting[-1].start < whole.end:
                group.append(waiting.pop())
            parts = merged(found for found in group if found[:2] != whole[:2])
            kept += parts if parts and self._holds_around_placeholders(_around(text, whole, parts)) else group
        return kept

    def held(self, pieces: Iterable[bytes]) -> set[bytes]:
        """Those that stand in the recording."""
        if len(self._answers) > _MOST_ANSWERS:
            self._answers = {}
        answers, asked = self._answers, set(pieces)
        if new := [piece for piece in asked if piece not in answers]:
            found = {piece for _, piece in Search(new).places(self._texts.data)}
            answers.update({piece: piece in found for piece in new})
        return {piece for piece in asked if answers[piece]}

    def secrets_in_known_places(self, text: bytes) -> Iterator[Finding]:
        """What stands where the agent first sent one of its own secrets. Nothing there may give it away."""
        for lead, pattern, kind in self._places:
            for found in pattern.finditer(text) if lead in text else ():
                is_replaced = holds_placeholder(found[1]) or is_placeholder(found[1])
                if not is_replaced and (looks_generated(found[1]) or b"hook" in lead):
                    yield Finding(*found.span(1), found[1], kind=kind)

    @cached_property
    def _places(self) -> list[tuple[bytes, re.Pattern[bytes], Kind]]:
        data, seen, places = self._texts.data, set(), []
        for found in IN_BYTES.finditer(data, 0, self._requests_end):
            if (placeholder := found[0].decode()) in seen or placeholder in self.issued:
                continue
            seen.add(placeholder)
            lead = _BEFORE_PLACE.sub(b"", bytes(data[max(0, found.start() - _LEAD) : found.start()]), count=1)
            if len(lead) >= _SHORTEST_LEAD and data.count(lead) == data.count(lead + STEM):
                after, ends, _ = bytes(data[found.end() : found.end() + _FOLLOWING]).partition(b"\0")
                value = rb"""([^\s"'\\]{1,512}?)%s%s""" % (re.escape(after), ends and rb"\Z")
                kind = Kind.VALUE if placeholder.startswith(VALUE_STEM) else Kind.CREDENTIAL
                places.append((lead, re.compile(re.escape(lead) + value), kind))
            if len(seen) >= _MOST_PLACES:
                break
        return places

    def _holds_around_placeholders(self, pieces: Sequence[bytes]) -> bool:
        """With a placeholder between each two."""
        ends = {piece + STEM for piece in pieces[:-1]} | {pieces[-1]} - {b""}
        pattern = IN_BYTES.pattern.join(map(re.escape, pieces))
        return self.held(ends) == ends and bool(re.search(pattern, self._texts.data))


def _name_before(text: bytes, start: int) -> bytes:
    name = _NAME_BEFORE.search(text, max(0, start - 48), start)
    return name[0] if name else b""


def _in_its_place(text: bytes, found: Finding) -> bytes:
    """A short value turns up anywhere by chance, so it counts only with its name."""
    written = text[found.start : found.end]
    if found.kind in (Kind.CARD, Kind.WRAPPING) or (found.hunt and is_distinctive(written)):
        return written
    return _name_before(text, found.start) + written + (text[found.end : found.end + 1] or b"\0")


def _around(text: bytes, whole: Finding, parts: Sequence[Finding]) -> list[bytes]:
    starts, ends = [whole.start, *(part.end for part in parts)], [*(part.start for part in parts), whole.end]
    pieces = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    return [_name_before(text, whole.start) + pieces[0], *pieces[1:]]
