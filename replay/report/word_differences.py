"""Two texts with the words in which they differ marked, short enough to read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from replay.traffic.overlap import shared_ends

GAP = "..."
_TOKEN = re.compile(r"\d+(?:[.,]\d+)+|\w+|\s+|.", re.DOTALL)
# SequenceMatcher is quadratic, so a longer middle counts as changed throughout.
_MOST_TOKENS = 600
_CONTEXT, _OPENING = 40, 20
_LONGEST_CHANGE = 320
_MOST_SPANS = 25
_LONGEST_ALONE = 480


@dataclass(frozen=True, slots=True)
class Span:
    text: str
    changed: bool = False


type Spans = tuple[Span, ...]


def alone(text: str) -> Spans:
    """A text that has nothing to be held against."""
    return (Span(_shortened(text, _LONGEST_ALONE)),) if text else ()


def word_difference(before: str, after: str) -> tuple[Spans, Spans]:
    if before == after:
        return alone(before), alone(after)
    old, new = zip(*_stretches(before, after), strict=True)
    return _abridged(old), _abridged(new)


def _stretches(before: str, after: str) -> list[tuple[Span, Span]]:
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    start, end = shared_ends(old, new)
    head, tail = "".join(old[:start]), "".join(old[len(old) - end :])
    pieces = [(head, head), *_middle(old[start : len(old) - end], new[start : len(new) - end]), (tail, tail)]
    joined: list[tuple[Span, Span]] = []
    for at, (left, right) in enumerate(pieces):
        # A lone space or comma between two changes would cut one change into crumbs.
        is_crumb = 0 < at < len(pieces) - 1 and len(left) < 3 and not any(map(str.isalnum, left))
        changed = left != right or is_crumb
        if joined and joined[-1][0].changed == changed:
            earlier = joined.pop()
            left, right = earlier[0].text + left, earlier[1].text + right
        joined.append((Span(left, changed), Span(right, changed)))
    return joined


def _middle(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    if max(len(old), len(new)) > _MOST_TOKENS:
        yield "".join(old), "".join(new)
        return
    for _, a, b, c, d in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        yield "".join(old[a:b]), "".join(new[c:d])


def _abridged(spans: Sequence[Span]) -> Spans:
    kept = []
    for at, span in enumerate(spans[:_MOST_SPANS]):
        text = _shortened(span.text, _LONGEST_CHANGE if span.changed else 2 * _CONTEXT)
        if not span.changed and len(span.text) > _CONTEXT + 2 * _OPENING:
            if at == 0:
                opening = span.text[:_OPENING].rsplit(" ", 1)[0]
                text = f"{opening} {GAP} {span.text[-_CONTEXT:].split(' ', 1)[-1]}"
            elif at == len(spans) - 1:
                text = span.text[:_CONTEXT].rsplit(" ", 1)[0] + GAP
        kept += [Span(text, span.changed)] if text else []
    return (*kept, *[Span(GAP)] * (len(spans) > _MOST_SPANS))


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width + len(GAP) else text[: width * 2 // 3] + GAP + text[-(width // 3) :]
