"""Answers that unnamed clients will get from now on, found again without parsing or matching."""

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache

from replay.staging.serving.recordings import Recording
from replay.staging.serving.run import ServedRun
from replay.traffic.exchange import Label
from replay.traffic.http import Ending, Request, Response

_MOST_KEPT, _LARGEST_BODY = 256, 64 * 1024
_MADE_UP = re.compile(
    rb"([0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
    rb"|20\d\d-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d{3,6})?)"
)


class Repeats:
    """Past the end of its cursor, a request gets its last recorded answer for good.

    An id or a time that no recording holds was made up by the client, and the matcher treats all such values
    alike. So requests that differ only in those share an answer, unless that answer echoes one of them.
    """

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recorded = {
            value for each in recordings for text in _texts(each) for value in _MADE_UP.findall(text)
        }
        self._shape = lru_cache(maxsize=16)(self._read_shape)
        self.answers: dict[Hashable, tuple[ServedRun, Response]] = {}

    def key(self, request: Request) -> Hashable:
        """None for a request that is too large to keep."""
        if len(body := request.body) > _LARGEST_BODY:
            return None
        return request.method, request.url, request.headers.get("content-type"), self._shape(body)

    def _read_shape(self, body: bytes) -> tuple[bytes, ...]:
        pieces = _MADE_UP.split(body)
        made_up: dict[bytes, int] = {}
        for at in range(1, len(pieces), 2):
            if (value := pieces[at]) not in self._recorded:
                pieces[at] = b"%d %d" % (made_up.setdefault(value, at), len(value))
        return tuple(pieces)

    def note(self, key: Hashable, run: ServedRun, answer: Response) -> None:
        served, recording = run.session.served, run.recording
        masks = recording.baseline.settings.masks
        is_final = (
            served.label is Label.EXACT
            and served.beyond
            and served.source is not None
            and answer is recording.baseline.trace.step(served.source).decoded.response
            and answer.accepted
            and answer.ending is Ending.COMPLETE
            and not recording.own_edits
            # A user's own masks may cut a value in two, and compare the rest.
            and not (masks.patterns or masks.ids)
        )
        if key is not None and is_final:
            if len(self.answers) >= _MOST_KEPT:
                self.answers.clear()
            self.answers[key] = run, answer


def _texts(recording: Recording) -> Iterator[bytes]:
    baseline = recording.baseline
    yield "\n".join([*baseline.origins.given, *baseline.origins.made_in]).encode("utf-8", "replace")
    yield from (exchange.request.body for exchange in baseline.cassette.exchanges)
