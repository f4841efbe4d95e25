"""A session on a shared server: faults come and go, answers may be paced, and a miss ends nothing."""

from collections import deque
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import cast
from zlib import crc32

from replay.comparison.change import difference_text
from replay.model.edit import Edit
from replay.model.exchange import Exchange, Label, Served
from replay.model.failure import Failure
from replay.model.http import Response
from replay.model.text import one_line
from replay.mutation.trigger import Trigger
from replay.playback.origins import Bindings, Origins
from replay.playback.session import Session
from replay.playback.standing import Standing
from replay.redact.redactor import Redactor
from replay.staging.serving.recordings import Recording
from replay.trace.steps import Step

_MOST_DIFFERENCES = 3
_KEPT_OF_A_CROWD = 100


class ServedSession(Session):
    def __init__(
        self, recording: Recording, name: str, created: float, redactor: Redactor, paced: bool
    ) -> None:
        super().__init__(recording.baseline, (), created, redactor)
        self.served = Served(Label.STUB)
        """How the latest request was answered."""
        self._recording, self._name, self._paced = recording, name, paced
        self._groups: dict[Hashable, range] = {}
        self._fired: set[int] = set()
        self._allowed: tuple[Hashable, ...] = ()

    def allow[K: Hashable](self, groups: Mapping[K, Sequence[Edit]]) -> None:
        """Only these edits may fire from now on. A group keeps its counts for the length of the run."""
        if tuple(groups) == self._allowed:
            return
        self._allowed = tuple(groups)
        self._edits_at.clear()
        for key, edits in groups.items():
            if key not in self._groups:
                self._add(key, edits)
            for index in self._groups[key]:
                self._edits_at[self.edits[index].exchange].append(index)
        allowed = {index for key in groups for index in self._groups[key]}
        self._standing = Standing(self.edits)
        for index in sorted(self._fired & allowed):
            self._standing.fired(index)

    def origin(self, index: int) -> tuple[Hashable, int]:
        """The group of an edit, and its position there."""
        return next((key, index - span.start) for key, span in self._groups.items() if index in span)

    def _add(self, key: Hashable, edits: Sequence[Edit]) -> None:
        if not self.edits:
            self._trigger = Trigger(edits)
        self._groups[key] = range(len(self.edits), len(self.edits) + len(edits))
        rules = max((edit.rule + 1 for edit in self.edits), default=0)
        # With one seed, a fault that fires by chance would strike every run alike.
        own = crc32(self._name.encode("utf-8", "replace"))
        self.edits += tuple(replace(edit, rule=edit.rule + rules, seed=edit.seed ^ own) for edit in edits)

    def _answer(self, asked: Step, now: float) -> tuple[Response, Served]:
        response, served = super()._answer(asked, now)
        self.served = served
        if served.edit is not None:
            self._fired.add(served.edit)
        if served.label is Label.MISS:
            failure = Failure(400, message=self._explain_miss(asked, served))
            return asked.decoded.codec.error(asked.request, failure), served
        return (_as_recorded(response) if self._paced else response), served

    def _explain_miss(self, asked: Step, served: Served) -> str:
        message = (
            f"Replay has no recorded response for {asked.request.method} {one_line(asked.request.path)}."
        )
        if served.source is None:
            return f"{message} Nothing in {self._recording.name} is like it."
        nearest = f"exchange {served.source} ({self.baseline.trace.step(served.source).title})"
        shown = "; ".join(
            one_line(difference_text(each), 300) for each in served.differences[:_MOST_DIFFERENCES]
        )
        where = shown and f", which differs at {shown}"
        return f"{message} The nearest is {nearest} of {self._recording.name}{where}."


class CrowdSession(ServedSession):
    """For unnamed clients, who share one cursor. Its memory does not grow with their requests."""

    def __init__(
        self, recording: Recording, name: str, created: float, redactor: Redactor, paced: bool
    ) -> None:
        super().__init__(recording, name, created, redactor, paced)
        self._log = cast(list[Exchange], _Latest(maxlen=_KEPT_OF_A_CROWD))
        self._inputs = self.baseline.inputs(self.baseline.cassette)

    def forget(self, redactor: Redactor) -> None:
        """A redactor remembers every secret that it has met."""
        self._redactor = redactor
        self._dialogues.clear()

    def _answer(self, asked: Step, now: float) -> tuple[Response, Served]:
        # The ids that one client made up must neither bind nor reach another.
        self._matcher.bindings = Bindings(self.baseline.origins, Origins(self.created + now, self._inputs))
        return super()._answer(asked, now)

    def _as_run(self, number: int, exchange: Exchange) -> Exchange:
        # The log no longer starts at exchange 1, so no WebSocket's messages can be found by number.
        return super()._as_run(0, exchange)


class _Latest(deque[Exchange]):
    """Keeps the latest exchanges and counts them all, since open streams are known by their number."""

    _count = 0

    def append(self, exchange: Exchange, /) -> None:
        self._count += 1
        super().append(exchange)

    def __len__(self) -> int:
        return self._count


def _as_recorded(response: Response) -> Response:
    """With the recorded waits added to those of a fault."""
    chunks, latest = [], response.at
    for chunk in response.chunks:
        chunks.append(replace(chunk, delay=chunk.delay + max(0.0, chunk.at - latest)))
        latest = max(latest, chunk.at)
    return replace(response, delay=response.delay + response.at, chunks=tuple(chunks))
