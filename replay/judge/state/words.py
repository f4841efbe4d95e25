"""What a run's conversation tells about a place: who named it, and whether it is a copy."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property

from replay.trace.steps import Step, Trace
from replay.traffic.footprint import Place
from replay.traffic.jsonvalue import leaves

WORD = re.compile(r"\d+(?:\.\d+)+|\w+")
# Text that reads the same in JSON, in a Python literal and in Markdown.
_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ,.-]{11,60}")
_MOST_PIECES = 12
_FIRST_REQUESTS = 3
_SHORTEST_ID = 6


class Words:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._numbers = [step.number for step in trace.model_steps]

    @cached_property
    def said(self) -> str:
        """All that the model wrote, as text or as arguments."""
        return "\n".join([*(step.decoded.turn.text for step in self.trace.model_steps), *self.arguments])

    @cached_property
    def arguments(self) -> list[str]:
        calls = (call for step in self.trace.model_steps for call in step.decoded.turn.calls)
        return [str(value) for call in calls for _, value in leaves(call.arguments)]

    @cached_property
    def tokens(self) -> frozenset[str]:
        return frozenset(WORD.findall(self.said))

    def names(self, place: Place) -> bool:
        return mentions(self.said, place.path)

    def calls_among(self, requests: int) -> int:
        """How many of a run's first requests were model calls."""
        return bisect_right(self._numbers, requests)

    def step_before(self, requests: int) -> Step | None:
        """The last of those."""
        at = self.calls_among(requests)
        return self.trace.model_steps[at - 1] if at else None

    def is_copied_in(self, text: str) -> bool:
        """Both sides must be there: the question alone is input, and the answer alone is work."""
        return all(any(piece in text for piece in side) for side in self._sides)

    @cached_property
    def _sides(self) -> tuple[list[str], list[str]]:
        asked: list[str] = []
        instructed: list[str] = []
        for step in self.trace.model_steps[:_FIRST_REQUESTS]:
            texts = [item for item in step.decoded.prompt().items if item.kind == "text"]
            asked += _pieces([str(item.value) for item in texts if item.role == "user"][-1:])
            instructed += _pieces(str(item.value) for item in texts if item.role == "system")
        turns = [step.decoded.turn for step in self.trace.model_steps]
        ids = [call.id for turn in turns for call in turn.calls if len(call.id) >= _SHORTEST_ID]
        answered = [*instructed, *_pieces(turn.text for turn in turns), *ids[:_MOST_PIECES]]
        return asked, [piece for piece in answered if not any(piece in other for other in asked)]


def _pieces(texts: Iterable[str]) -> list[str]:
    found = dict.fromkeys(piece.strip() for text in texts for piece in _PLAIN.findall(text[:4000])[:4])
    return list(found)[:_MOST_PIECES]


def mentions(text: str, path: str) -> bool:
    """A name with no dot may be any word of a sentence, so it must stand as a path does."""
    name = path.rstrip("/").rpartition("/")[2]
    if name not in text:
        return False
    before = r"(?<![\w.-])" if "." in name else r"""(?:^|[/'"`>]|> )"""
    return bool(re.search(rf"{before}{re.escape(name)}(?![\w-]|\.\w)", text, re.MULTILINE))
